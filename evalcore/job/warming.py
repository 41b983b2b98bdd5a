"""Great Expectations takes seconds to import, so that is done while the warehouse works."""

import importlib
import threading
from functools import cache


@cache
def _loader() -> threading.Thread:
    # The other steps' libraries first, here: two threads that import one package can each see it half made.
    importlib.import_module("evalcore.job.batching")
    importlib.import_module("pandas")
    importlib.import_module("scipy.optimize")
    thread = threading.Thread(target=importlib.import_module, args=["evalcore.quality.suite"], name="evalcore-import")
    thread.start()
    return thread


def warm_up() -> None:
    _loader()


def wait_until_warm() -> None:
    _loader().join()
