"""`evalcore demo`: a simulated warehouse with a story, and a configuration to learn from."""
