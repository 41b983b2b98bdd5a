"""The stretches of windows in which checks failed, whether or not a run raised them."""

from dataclasses import dataclass

from evalcore.alerts.incident import CLEAR_WINDOWS_AFTER_RELAPSE, RUN, SOURCES, IncidentKind
from evalcore.report.history import History
from evalcore.verdict import Finding


@dataclass
class Episode:
    kind: IncidentKind
    first: int
    last: int
    """The first and last failing windows, as indexes."""
    finding: Finding
    """The earliest of its gravest findings."""
    is_current: bool
    """Whether it was judged under today's settings and baseline."""


def find_episodes(history: History) -> list[Episode]:
    """The latest first."""
    found = [episode for kind in SOURCES for episode in _of_kind(history, kind)]
    return sorted(found, key=lambda episode: -episode.last)


def _of_kind(history: History, kind: IncidentKind) -> list[Episode]:
    episodes: list[Episode] = []
    good_windows, failed = 0, set[str]()
    for at, window in enumerate(history.windows):
        if window.verdict is None:
            failed = set()
            continue
        opinions = {name: getattr(window.verdict, name) for name in SOURCES[kind] if name != RUN}
        breaches = {name: each.findings[0] for name, each in opinions.items() if each.status == "breach"}
        if not breaches:
            # As for an incident, only the checks that failed can say that it is over.
            good_windows += all(opinions[name].status == "ok" for name in failed)
            continue
        is_current = window.state != "outdated" and window.baseline_id == history.status.baseline_id
        worst = max(breaches.values(), key=_is_critical)
        if not failed or good_windows >= CLEAR_WINDOWS_AFTER_RELAPSE or episodes[-1].is_current != is_current:
            episodes.append(Episode(kind, at, at, worst, is_current))
            failed = set()
        episodes[-1].last, episodes[-1].finding = at, max(episodes[-1].finding, worst, key=_is_critical)
        good_windows, failed = 0, failed | set(breaches)
    return episodes


def _is_critical(finding: Finding) -> bool:
    return finding.severity == "critical"
