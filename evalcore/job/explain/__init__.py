"""Explaining a range: its rows and the baseline's are sampled and searched, and what is found is confirmed."""
