"""The one way that channels speak HTTP: a POST of JSON, with a deadline and a few retries."""

import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import copy_context
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from threading import Thread
from typing import NamedTuple, TypeVar

from pydantic import SecretStr

from evalcore.core.errors import DeliveryError
from evalcore.core.secrets import quiet_libraries, without_echoes

TIMEOUT, DEADLINE = 5.0, 10.0
"""The seconds that a server may be silent, and that a whole request may take."""
PAUSES, PATIENCE = (0.25, 1.0), 5.0
"""The seconds before each retry, and those from the first try after which none starts."""
RATE_LIMIT_PAUSES, RATE_LIMIT_PATIENCE = (30.0, 30.0, 30.0), 120.0
"""The same for an urgent message that is answered with 429. PagerDuty advises three retries, 30 seconds apart."""
REFUSALS = (400, 413, 422)
"""The statuses that blame the message. Others, such as 401 and 404, can be cured by mending the channel."""
_REPLY_BYTES = 4096
_REPLY_SHOWN = 200

Result = TypeVar("Result")


class MessageRefused(DeliveryError):
    """The channel works but will never take this message."""


class ChannelDown(DeliveryError):
    """The channel does not answer or is rate-limited, so no other message would get through now."""


class FailedTry(NamedTuple):
    """Why one try at sending failed, and whether and when another is worth making."""

    error: DeliveryError
    can_retry: bool
    is_rate_limit: bool = False
    retry_after: float = 0.0


def post(url: SecretStr, body: object, headers: Mapping[str, SecretStr] | None = None, urgent: bool = False) -> None:
    """Return once the server has answered 2xx; otherwise raise DeliveryError. An urgent post waits out a rate limit."""
    plain_headers = {name: value.get_secret_value() for name, value in (headers or {}).items()}
    with_retries(lambda: _try_once(url.get_secret_value(), body, plain_headers), urgent)


def with_retries(try_once: Callable[[], FailedTry | None], urgent: bool) -> None:
    """Try until there is no failure, or raise the last one's error. What is urgent waits out a rate limit."""
    started, quick_pauses, long_pauses = time.monotonic(), list(PAUSES), list(RATE_LIMIT_PAUSES)
    while failure := try_once():
        is_patient = urgent and failure.is_rate_limit
        pauses, patience = (long_pauses, RATE_LIMIT_PATIENCE) if is_patient else (quick_pauses, PATIENCE)
        if not (failure.can_retry and pauses):
            raise failure.error
        usual = pauses.pop(0)
        pause = max(failure.retry_after, PAUSES[0]) if failure.retry_after > 0 else usual
        if time.monotonic() + pause > started + patience:
            raise failure.error
        time.sleep(pause)


def within_deadline(seconds: float, call: Callable[[], Result]) -> Result:
    """Return what the call returns, or raise TimeoutError and leave the call behind in its own thread.

    The timeouts of HTTP and SMTP libraries apply to each read, so a server that sends a byte at a time never meets one.
    """
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    Thread(target=copy_context().run, args=[run], daemon=True).start()
    return future.result(seconds)


def _try_once(url: str, body: object, headers: dict[str, str]) -> FailedTry | None:
    """Make one request. Returns None if it was answered with 2xx."""
    import httpx  # a run with nothing to send never needs it

    def request() -> tuple[httpx.Response, bytes]:
        with client.stream("POST", url, json=body, headers=headers) as response:
            return response, b"" if response.is_success else next(response.iter_bytes(_REPLY_BYTES), b"")

    try:
        # Closing the client also ends a request that outlived its deadline.
        with httpx.Client(timeout=TIMEOUT, headers={"User-Agent": "evalcore"}) as client, quiet_libraries():
            response, content = within_deadline(DEADLINE, request)
    except TimeoutError:
        return FailedTry(ChannelDown(f"No complete answer from the server within {DEADLINE:g} s"), can_retry=False)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        detail = without_echoes(str(error), url, *headers.values())
        down = ChannelDown(f"No answer from the server ({type(error).__name__}: {detail})")
        return FailedTry(down, can_retry=isinstance(error, httpx.TransportError))
    if response.is_success:
        return None

    status = response.status_code
    cause = f"The server answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
    if response.is_redirect:
        return FailedTry(DeliveryError(f"{cause}. Redirects are not followed: set url to the final address."), False)
    sent = url, *headers.values(), response.request.headers.get("Authorization", "")
    if shown := " ".join(without_echoes(content.decode(errors="replace"), *sent).split())[:_REPLY_SHOWN]:
        cause += f": {shown}"
    error_type = MessageRefused if status in REFUSALS else ChannelDown if status == 429 else DeliveryError
    retry_after = _seconds(response.headers.get("Retry-After", ""))
    return FailedTry(error_type(cause), status == 429 or status >= 500, status == 429, retry_after)


def _seconds(retry_after: str) -> float:
    """The wait that a Retry-After header asks for, as seconds or as a date. 0 if it holds neither."""
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    try:
        return (parsedate_to_datetime(retry_after).replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
    except ValueError:
        return 0.0
