"""The user's tables and files, only ever read: one canonical SELECT, and from it counts and scores per window."""
