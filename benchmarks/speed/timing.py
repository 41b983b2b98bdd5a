"""Wall time and peak memory of a process."""

import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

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


def _watch_memory(pid, peaks):
    """Until the process ends, note its peak memory and that of each of its children."""
    while Path(f"/proc/{pid}").exists():
        with suppress(OSError, TypeError):
            children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
            for each in (pid, *children):
                peaks[each] = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{each}/status").read_text())[1])
        time.sleep(0.1)


def timed(command, **environment):
    """The memory is the sum of those peaks, even if they came at different moments."""
    began, peaks = time.perf_counter(), {}
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        threading.Thread(target=_watch_memory, args=(process.pid, peaks), daemon=True).start()
        output = process.stdout.read()
    if process.returncode:
        sys.exit(f"{command} failed:\n{output}")
    return Timing(time.perf_counter() - began, sum(peaks.values()) / 1024, output)


def best(measure, repeats):
    """The quickest of several, which is the least disturbed."""
    return min((measure() for _ in range(repeats)), key=lambda timing: timing.seconds)
