"""A reporting database that is down or refuses writes is one incident, which ends when it is back."""

import shutil
from dataclasses import replace

import pytest
import sqlalchemy as sa

from evalcore.job.loading import load_jobs
from evalcore.job.order import Runner
from support import simulation
from support.operations import FORTNIGHT, states
from support.vendors import ROUTING_KEY, PagerDuty
from support.workspace import Workspace


@pytest.fixture
def running(workspace, rng, hook):
    workspace.add(simulation.binary(rng, [200] * 20), baseline=FORTNIGHT, notify=["hook"])
    return workspace


def take_down(workspace):
    """Returns the function that brings the store back."""
    file = workspace.folder / "results.db"
    away = file.rename(file.with_name("away"))
    file.mkdir()
    return lambda: (file.rmdir(), away.rename(file))


def execute(url, *statements):
    with sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_a_store_that_is_down_for_days_is_one_incident(running, hook):
    running.run(15)
    bring_back = take_down(running)
    running.run(16, expect=1)
    assert "STILL OPEN" in running.run(17, expect=1)
    bring_back()
    assert "can be used again" in running.run(18)
    running.run(19)
    assert states(hook) == ["firing", "resolved"] and hook.received[0]["key"] == hook.received[1]["key"]


def test_a_new_checkout_for_each_run_remembers_the_outage(running, hook, tmp_path):
    def run(today, expect):
        checkout = Workspace(tmp_path / f"checkout{today}")
        checkout.config = running.config
        checkout.run(today, expect=expect)

    run(15, 0)
    bring_back = take_down(running)
    run(16, 1)
    run(17, 1)
    bring_back()
    run(18, 0)
    assert states(hook) == ["firing", "resolved"]


def test_mending_the_url_of_the_store_ends_the_outage(running, hook, postgres_url):
    running.config["reporting"] = postgres_url + "_missing"
    running.run(15, expect=1)
    running.config["reporting"] = postgres_url
    running.run(15)
    assert states(hook) == ["firing", "resolved"]


def test_a_channel_that_is_down_too_gets_the_alert_and_its_end_later(running, hook):
    running.run(15)
    bring_back, hook.status = take_down(running), 503
    assert "not delivered to hook" in running.run(16, expect=1)
    hook.status = 200
    running.run(16, expect=1)
    bring_back()
    hook.status = 503
    running.run(16, expect=1)
    hook.status = 200
    running.run(16)
    assert states(hook) == ["firing", "resolved"]


@pytest.mark.parametrize("today", [15, 16], ids=["nothing due", "a window due"])
def test_a_store_that_only_reads_is_one_incident(running, hook, postgres_url, today):
    running.config["reporting"], database = postgres_url, sa.make_url(postgres_url).database
    running.run(15)
    execute(postgres_url, f"ALTER DATABASE {database} SET default_transaction_read_only = on")
    for _ in range(3):
        running.run(today, expect=1)
    assert states(hook) == ["firing"]
    execute(postgres_url, "SET default_transaction_read_only = off", f"ALTER DATABASE {database} RESET ALL")
    running.run(today)
    assert states(hook) == ["firing", "resolved"]


def test_a_table_that_refuses_results_is_one_incident(running, hook):
    running.run(15)
    url = running.config["reporting"]
    execute(url, "CREATE TRIGGER full BEFORE INSERT ON evalcore_metrics BEGIN SELECT RAISE(ABORT, 'no room'); END")
    for today in (16, 16, 17):
        running.run(today, expect=1)
    execute(url, "DROP TRIGGER full")
    assert "STILL OPEN" not in running.run(17)
    assert states(hook) == ["firing", "resolved"]


def test_workers_with_throwaway_disks_page_once_and_resolve(running, tmp_path):
    def run(today, expect):
        shutil.rmtree(tmp_path / "state", ignore_errors=True)
        running.run(today, expect=expect)

    with PagerDuty() as pager:
        running.config["channels"]["hook"] = {"type": "pagerduty", "routing_key": ROUTING_KEY, "url": pager.url}
        run(15, 0)
        bring_back = take_down(running)
        run(16, 1)
        run(17, 1)
        assert (len(pager.pages), len(pager.open)) == (1, 1)
        bring_back()
        run(18, 0)
        assert (len(pager.pages), pager.open) == (1, set())


def test_a_worker_that_keeps_its_disk_sends_a_healthy_pager_nothing(running):
    with PagerDuty() as pager:
        running.config["channels"]["hook"] = {"type": "pagerduty", "routing_key": ROUTING_KEY, "url": pager.url}
        running.run(15)
        running.run(16)
    assert pager.requests == []


def test_a_missing_folder_is_a_mistake_at_first_and_an_outage_later(running, hook):
    volume = running.folder / "volume"
    running.config["reporting"] = f"sqlite:///{volume}/results.db"
    for _ in range(2):
        assert "folder that exists" in running.run(2, expect=2)
    assert hook.received == []
    volume.mkdir()
    running.run(2)
    away = volume.rename(running.folder / "away")
    for _ in range(2):
        running.run(2, expect=1)
    away.rename(volume)
    running.run(2)
    assert states(hook) == ["firing", "resolved"]


class Variables(dict):
    set = dict.__setitem__


def run_with(variables, workspace):
    [job] = load_jobs(workspace.write_config(), now="2026-01-03")
    Runner().run(replace(job, variables=variables))


def test_a_channel_that_every_project_has_names_no_variable(running):
    [job], variables = load_jobs(running.write_config(), now="2026-01-03"), Variables()
    Runner().run(replace(job, channels={"(prefect)": job.channels["hook"]}, variables=variables))
    assert variables == {}


@pytest.mark.parametrize("differs", ["store", "channel"])
def test_two_projects_at_one_path_keep_their_outages_apart(running, hook, tmp_path, differs):
    variables, ours = Variables(), running.config
    theirs = ours | {"reporting": f"sqlite:///{tmp_path}/theirs.db"}
    if differs == "channel":
        theirs["channels"] = {"hook": {"type": "webhook", "url": f"{hook.url}/theirs"}}

    def run(*configs):
        for running.config in configs:
            shutil.rmtree(tmp_path / "state", ignore_errors=True)
            run_with(variables, running)

    run(ours, *[theirs] * (differs == "store"))
    bring_back = take_down(running)
    run(ours, theirs, ours, theirs)
    assert states(hook) == ["firing"]
    bring_back()
    run(ours)
    assert states(hook) == ["firing", "resolved"]


def test_a_stale_variable_does_not_hide_the_next_outage(running, hook):
    variables = Variables()
    run_with(variables, running)
    for ends_with in (None, variables):
        bring_back = take_down(running)
        run_with(variables, running)
        bring_back()
        run_with(ends_with, running)
    assert states(hook) == ["firing", "resolved"] * 2
