import pytest

from evalcore.alerts import http


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that the HTTP sender would have slept. Its clock moves only by them."""
    slept = []

    class Clock:
        sleep = slept.append

        @staticmethod
        def monotonic():
            return sum(slept)

    monkeypatch.setattr(http, "time", Clock)
    return slept
