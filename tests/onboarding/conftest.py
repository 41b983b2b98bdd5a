import pytest

from evalcore_flows.cli import call


@pytest.fixture
def evalcore(tmp_path, monkeypatch, capsys):
    """Calls a command in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, expect=0):
        status = call(arguments)
        said = "".join(capsys.readouterr())
        assert status == expect, said
        return said

    return command
