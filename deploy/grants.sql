-- The least that evalcore needs on PostgreSQL. Run it as an administrator, in the warehouse's database.
-- Then give the role a password with psql's \password evalcore, which keeps it out of the server's log.

CREATE ROLE evalcore LOGIN;

-- The sources are only read. Put your own tables here.
GRANT USAGE ON SCHEMA scoring, ops TO evalcore;
GRANT SELECT ON scoring.payments, ops.chargebacks TO evalcore;

-- The results have a schema of their own, in which evalcore creates and upgrades its tables.
CREATE SCHEMA monitoring;
GRANT USAGE, CREATE ON SCHEMA monitoring TO evalcore;
ALTER ROLE evalcore SET search_path = monitoring;

-- For dashboards and people: GRANT evalcore_reader TO their roles.
CREATE ROLE evalcore_reader;
GRANT USAGE ON SCHEMA monitoring TO evalcore_reader;
ALTER DEFAULT PRIVILEGES FOR ROLE evalcore IN SCHEMA monitoring GRANT SELECT ON TABLES TO evalcore_reader;
