"""MariaDB, under its own name."""

from evalcore.warehouse.dialects.mysql import MySQL

DIALECT = MySQL()
