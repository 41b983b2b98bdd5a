"""A file that is no longer valid YAML still tells the channels that can be read from it. The data is simulated."""

from pathlib import Path

import pytest

from evalcore.config.loading import read_project
from evalcore.core.errors import InputError
from evalcore_flows.schedules import load_timings
from support import simulation
from support.operations import states

TEXT = """\
# Two models.
channels:
  hook: {type: webhook, url: "URL"}
  other:
    type: webhook
    url: URL/other
reporting: sqlite:///results.db
monitors:
  m:
    predictions: &source {file: m.parquet, time: ts, predicted: pred, actual: label}
    window: day
    notify: [hook]
  n:
    predictions: *source
    notify:
    - other
"""
SLIPS = [
    ("window: day", "window: [day", "m"),
    ("window: day", 'window: "day', "m"),
    ("window: day", "window day", "mn"),  # it joins the block above, whose anchor `n` needs
    ("window: day", "window: day\n    window: week", "m"),
    ("    window", "\twindow", "mn"),
    ("    window", " window", "mn"),
    ("    notify: [hook]", "     notify: [hook]", "m"),
    ("[hook]", "[hook", "m"),
    ("    notify:\n", "   notify:\n", "n"),
    ("label}", "label", "mn"),
    ("reporting:", "reporting", "mn"),
    ("reporting:", " reporting:", "m"),
    ("# Two", "Two", "mn"),
    ("monitors:", "defaults: {a\nmonitors:", "mn"),
    ("monitors:", "reporting: sqlite:///other.db\nmonitors:", "mn"),
]


def written(folder, url, old="", new=""):
    path = Path(folder) / "evalcore.yaml"
    path.write_text(TEXT.replace(old, new, 1).replace("URL", url))
    return str(path)


@pytest.mark.parametrize(("old", "new", "told"), SLIPS)
def test_a_slip_stops_what_it_is_in_and_leaves_its_channels_known(tmp_path, old, new, told):
    path = written(tmp_path, "http://127.0.0.1", old, new)
    loaded = read_project(path)
    assert "".join(name for name, each in loaded.monitors.items() if loaded.error_of(name) and each.notify) == told
    assert all(each.notify in ([], [{"m": "hook", "n": "other"}[name]]) for name, each in loaded.monitors.items())
    assert loaded.has_fault_in("reporting") == ("reporting" in new)
    assert list(load_timings(path)) == ["m", "n"]


@pytest.mark.parametrize(
    ("old", "new", "stopped"),
    [
        ("window: day", "window: [day", 1),
        ("reporting: sqlite:///results.db", "reporting: !Hunter2pass x", 2),
        ("reporting: sqlite:///results.db", "reporting: 5", 2),
        ("monitors:", "defaults: {}\nmonitors:", 2),
    ],
)
def test_a_broken_file_is_told_once_and_so_is_its_repair(workspace, rng, hook, monkeypatch, old, new, stopped):
    workspace.save("m", simulation.binary(rng, [200] * 5))
    for today, slip, expect in [(2, (), 0), (3, (old, new), 2), (4, (old, new), 2), (5, (), 0)]:
        monkeypatch.setattr(workspace, "write_config", lambda s=slip: written(workspace.folder, hook.url, *s))
        assert "Hunter2pass" not in workspace.run(today, expect) + str(hook.received)
    assert states(hook) == ["firing"] * stopped + ["resolved"] * stopped
    assert "evalcore.yaml, line" in hook.received[0]["summary"]
    assert not (workspace.folder / "evalcore.db").exists()


def test_a_file_with_no_monitor_left_is_refused_whole(tmp_path):
    with pytest.raises(InputError, match="not valid YAML"):
        read_project(written(tmp_path, "http://127.0.0.1", "monitors:", "monitors"))
