"""Arrays in, figures out. Rows become a small state per group; every metric is a function of that state."""
