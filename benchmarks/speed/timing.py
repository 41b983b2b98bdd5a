"""Wall time and peak memory of a process."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false", NML_DISABLE_USAGE_LOGGING="1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str

    @property
    def started(self):
        """The seconds that the process printed last: its own time, once its libraries were loaded."""
        return float(self.output.split()[-1])


def timed(command, **environment):
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{output}")
    return Timing(time.perf_counter() - began, usage.ru_maxrss / 1024, output)


def best(measure, repeats):
    """The quickest of several, which is the least disturbed."""
    return min((measure() for _ in range(repeats)), key=lambda timing: timing.seconds)
