"""Incidents, their messages, and the channels that carry them."""
