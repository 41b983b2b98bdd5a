"""MariaDB, under its own name."""

from evalcore.reporting.backends.mysql import MySQL

BACKEND = MySQL()
