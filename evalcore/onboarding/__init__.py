"""The first five minutes: a configuration proposed from the data, and a check of one against it."""
