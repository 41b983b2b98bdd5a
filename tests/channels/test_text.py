import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalcore.alerts.channels._text import CUT, cut, defuse, details, headline, runbook_link
from support.vendors import message


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("a&<é😀", max_size=80), st.integers(20, 120))
def test_a_cut_keeps_the_most_that_fits_once_escaped(text, limit):
    def size(part):
        return len(html.escape(part).encode())

    result = cut(text, limit, size)
    assert size(result) <= limit
    if size(text) <= limit:
        assert result == text
    else:
        kept = len(result) - len(CUT)
        assert result == text[:kept] + CUT
        assert size(text[: kept + 1] + CUT) > limit


def test_ordinary_text_is_not_defused():
    text = "recall < 0.6 (p <0.001) [0.68, 0.74]; O'Brien: =1+1!"
    assert defuse(text) == text


@pytest.mark.parametrize(
    ("changes", "start"),
    [
        ({"severity": "warning"}, "Warning: fraud"),
        ({"reason": "escalated"}, "Now critical: fraud"),
        ({"reason": "reminder"}, "Still critical: fraud"),
        ({"reason": "resolved"}, "Resolved: fraud"),
        ({"reason": "test"}, "Test: fraud"),
    ],
)
def test_the_headline_starts_with_why_it_was_sent(changes, start):
    assert headline(message(**changes)).startswith(start)


def test_a_runbook_that_is_no_web_address_is_shown_as_text():
    odd = message(runbook="javascript:alert(1)")
    assert runbook_link(odd) is None
    assert details(odd)[-1] == ("Runbook", "javascript:alert(1)")
