"""What every type of channel must do. A new type is tested here with no change, if `url` is all that it needs."""

import logging
import pickle
import traceback

import pytest

from evalcore.alerts import http
from evalcore.alerts.channels import CHANNEL_TYPES, apprise
from evalcore.core import masking
from evalcore.core.errors import DeliveryError
from support.programs import free_port
from support.receiver import Receiver, Reply
from support.trickle import Trickle
from support.vendors import ROUTING_KEY, PagerDuty, Slack, Teams, Vendor, channel, message, texts

TOKEN = "Xq7Lm2Vb9Rt4Zk8Wp3Nc6Hd1"
PASSWORD = "hunter2pw"
SERVERS = {"slack": Slack, "teams": Teams, "pagerduty": PagerDuty}
CARRIES_DATA = {"webhook"}
SHOWS_NO_MARKUP = {"pagerduty"}


@pytest.fixture(params=CHANNEL_TYPES)
def name(request):
    return request.param


@pytest.fixture
def server(name):
    with SERVERS.get(name, Vendor)() as running:
        yield running


def aimed_at(address, name):
    url = f"{address.replace('://', f'://monitor:{PASSWORD}@')}/hook/{TOKEN}"
    particular = {
        "pagerduty": {"routing_key": ROUTING_KEY},
        "apprise": {"url": url.replace("http", "json", 1) + "?wait=0"},
    }
    return channel(**{"type": name, "url": url} | particular.get(name, {}))


@pytest.fixture
def sender(name, server):
    return aimed_at(server.url, name)


def shown(server):
    return "\n".join(texts(server.received))


def assert_no_secret(text):
    assert not [secret for secret in (TOKEN, PASSWORD, ROUTING_KEY) if secret in text]


def test_one_request_carries_the_summary_facts_owner_and_runbook(sender, server):
    sender.send(message())
    assert len(server.requests) == 1
    for part in ("recall fell from 0.90 to 0.71", "Cost", "140 more missed", "risk-ml", "https://wiki.example.com/"):
        assert part in shown(server)


@pytest.mark.parametrize("reason", ["escalated", "reminder", "refresh", "resolved", "test"])
def test_a_bare_message_is_accepted_for_every_reason(sender, server, reason):
    sender.send(message(reason=reason, facts=[], owner=None, runbook=None))
    assert len(server.received) == 1
    assert "None" not in shown(server)


@pytest.mark.parametrize("letter", ["x", "&", "😀", '"', "@a"])
def test_a_huge_message_is_cut_to_fit_and_says_so(name, sender, server, letter):
    long = letter * 5_000
    sender.send(message(monitor=long, summary=long, facts=[(f"{n}{long}", long) for n in range(60)]))
    assert ("cut to fit" in shown(server)) == (name not in CARRIES_DATA)
    assert "risk-ml" in shown(server)
    assert "https://wiki.example.com/" in shown(server)


def test_a_flood_of_facts_is_counted(name, sender, server):
    sender.send(message(facts=[(f"Segment {n}", "worse") for n in range(500)]))
    assert ("Segment 499" if name in CARRIES_DATA else "480 not shown") in shown(server)


@pytest.mark.parametrize("markup", ["<!channel>", "<script>", "<@U123>", "<https://evil.example|bank>", "<at>x</at>"])
def test_markup_in_values_is_inert(name, sender, server, markup):
    sender.send(message(summary=f"fell in {markup}", facts=[(markup, markup)], owner=markup))
    assert (markup in shown(server)) == (name in CARRIES_DATA | SHOWS_NO_MARKUP)


def test_a_passing_fault_is_retried(sender, server):
    server.replies = [Reply(503)]
    sender.send(message())
    assert (len(server.requests), len(server.received)) == (2, 1)


@pytest.mark.parametrize("status", [400, 404, 429, 500])
def test_a_refusal_is_an_error_that_names_the_status(sender, server, status):
    server.status = status
    with pytest.raises(DeliveryError, match=str(status)):
        sender.send(message())


@pytest.mark.parametrize(("status", "is_final"), [(400, True), (413, True), (401, False), (404, False), (500, False)])
def test_only_a_refusal_of_the_message_itself_is_final(sender, server, status, is_final):
    server.status = status
    with pytest.raises(DeliveryError) as failure:
        sender.send(message(reason="resolved"))  # PagerDuty's trigger is never given up
    assert isinstance(failure.value, http.MessageRefused) == is_final


@pytest.mark.parametrize(("severity", "waited"), [("critical", 30), ("warning", 0.25)])
def test_only_a_critical_message_waits_out_a_rate_limit(name, sender, server, pauses, severity, waited):
    server.replies = [Reply(429)]
    sender.send(message(severity=severity))
    assert (len(server.received), pauses) == (1, [] if name == "apprise" else [waited])


def test_a_slow_answer_meets_a_deadline(name, monkeypatch):
    monkeypatch.setattr(http, "DEADLINE", 0.2)
    monkeypatch.setattr(apprise, "DEADLINE", 0.2)
    with Trickle() as slow, pytest.raises(DeliveryError, match="complete answer"):
        aimed_at(slow.url, name).send(message())


def test_a_redirect_is_neither_followed_nor_a_success(sender, server):
    with Receiver() as elsewhere:
        server.replies = [Reply(302, headers={"Location": elsewhere.url})] * 3
        with pytest.raises(DeliveryError, match="302"):
            sender.send(message())
        assert not elsewhere.requests


@pytest.mark.parametrize("fault", ["echo", "hang up", "nobody listens"])
def test_no_secret_reaches_an_error_or_a_log(name, server, caplog, fault):
    caplog.set_level(1)
    sender = aimed_at(f"http://127.0.0.1:{free_port()}" if fault == "nobody listens" else server.url, name)
    echo = Reply(500, f"Cannot POST /hook/{TOKEN} as {PASSWORD}", {"Content-Location": f"/hook/{TOKEN}"})
    server.replies = [echo if fault == "echo" else None] * 3
    with pytest.raises(DeliveryError) as failure:
        sender.send(message())
    assert_no_secret("".join(traceback.format_exception(failure.value)) + caplog.text)


def test_a_send_logs_no_secret_and_leaves_other_logging_alone(sender, caplog):
    caplog.set_level(1)
    sender.send(message())
    logging.getLogger("httpx").info("the user's own request")
    assert_no_secret(caplog.text)
    assert "the user's own request" in caplog.text


def test_settings_show_no_secret(sender):
    assert_no_secret(f"{sender} {sender!r} {sender.model_dump()} {sender.model_dump_json()}")


def test_a_pickled_channel_sends_and_makes_its_secrets_known_again(sender, server, monkeypatch):
    pickled = pickle.dumps(sender)
    monkeypatch.setattr(masking, "_secrets", set())
    restored = pickle.loads(pickled)
    restored.send(message())
    assert restored == sender
    assert server.received
    assert_no_secret(masking.redact(f"{TOKEN} {PASSWORD}"))
