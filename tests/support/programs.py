"""Finding, and waiting for, the real programs that tests start on loopback."""

import os
import shutil
import socket
import time

import pytest


def require_program(name, *extra_dirs):
    """The program's path. Without it the test skips on a user's machine and fails in CI."""
    folders = [os.environ.get("PATH", os.defpath), *map(str, extra_dirs)]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
    return stop(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what="the condition", timeout=60, interval=0.05, ignoring=(OSError,)):
    """The first true result of `condition()`. The errors in `ignoring` mean "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if outcome := condition():
                return outcome
        except ignoring as error:
            outcome = error
        if time.monotonic() > deadline:
            pytest.fail(f"Waited {timeout} s for {what}; the last outcome was {outcome!r}")
        time.sleep(interval)
