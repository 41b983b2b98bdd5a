"""A real PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import sqlalchemy as sa

from support.programs import free_port


@contextmanager
def postgres_server(programs, *settings):
    """Yields the URL of its first database. `programs` is the folder that holds initdb."""
    port, user = free_port(), "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(programs, program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        call("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        options = " ".join(f"-c {each}" for each in (f"port={port}", "listen_addresses=127.0.0.1", *settings))
        call("pg_ctl", "start", "--wait", f"--log={folder}/log", f"--options={options} -k {folder}")
        try:
            yield f"postgresql+psycopg://postgres@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


def new_database(server_url):
    name = f"test_{uuid4().hex}"
    with sa.create_engine(server_url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return server_url.rpartition("/")[0] + f"/{name}"


def debian_folders():
    return sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
