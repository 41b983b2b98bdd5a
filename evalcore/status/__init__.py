"""How each monitor stands, read from the reporting tables. Imports no array library, so that it answers at once."""

from evalcore.status.reading import read_statuses
from evalcore.status.standing import Status

__all__ = ["Status", "read_statuses"]
