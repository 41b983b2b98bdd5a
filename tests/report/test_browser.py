"""The page in Chromium. `opened` also asserts that it logs no error and makes no request."""

import numpy as np
import pytest

from support import simulation
from support.browser import chromium, opened
from support.simulation import day
from support.stories import FALLS_ON, LABELS_END, LAST_DAY, add_fraud
from support.workspace import BASELINE, Workspace

MARKUP = "</script><script>alert(1)</script><!-- {{ 7*7 }}"
CHART_MARKUP = "<b>x</b>&amp;%{y}"
DRAWN = """chart => chart.data.filter(trace => trace.opacity !== 0 && !["4px,3px", "dot"].includes(trace.line?.dash))
    .flatMap(trace => trace.x.filter((x, at) => trace.y[at] !== null))"""
"""The times at which a chart shows anything but its baseline and estimates."""
LAST_ESTIMATE = """chart => chart.data.filter(trace => trace.line?.dash === "dot")
    .flatMap(trace => trace.y.slice(-1)).find(y => y !== null)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    workspace, rng = Workspace(tmp_path_factory.mktemp("report")), np.random.default_rng(5)
    add_fraud(workspace, rng, MARKUP, owner=MARKUP)
    classes = ("plain", CHART_MARKUP, MARKUP)
    tickets = simulation.multiclass(rng, [200] * LAST_DAY, classes)
    tickets = tickets.rename(columns={f"p_{name}": f"p{at}" for at, name in enumerate(classes)})
    scores = {"scores": {name: f"p{at}" for at, name in enumerate(classes)}}
    workspace.add(tickets, scores, "tickets", kind="multiclass", baseline=BASELINE)
    hours = simulation.regression(rng, [5] * 24 * LAST_DAY, length="1h")
    workspace.add(hours, name="eta", kind="regression", window="hour", baseline=BASELINE, limits={"mae": {"max": 9}})
    workspace.run(LAST_DAY)
    workspace.add(tickets, scores, "new", kind="multiclass")
    out = workspace.folder / "report.html"
    workspace.call("report", "--out", str(out), "--now", day(LAST_DAY))
    return out


def visit(page, monitor):
    page.evaluate("location.hash = 'overview'")
    page.click(f"#overview a[href='#monitor-{monitor}']")
    page.wait_for_selector(f"#monitor-{monitor}[data-drawn]")
    return page.locator(f"#monitor-{monitor}")


def test_the_verdict_leads_and_few_labels_draw_no_recovery(browser, report):
    with opened(browser, report, "#monitor-fraud", timezone_id="Pacific/Auckland") as page:
        verdict = page.inner_text("#monitor-fraud .verdict")
        for words in ("ROC AUC fell", f"since {day(FALLS_ON)}", f"country = {MARKUP}"):
            assert words in verdict, verdict
        lead = page.locator("[data-part=lead]")
        chart = lead.locator(".js-plotly-plot")
        assert chart.bounding_box()["y"] < 600
        assert max(chart.evaluate(DRAWN)) == day(LABELS_END), "the last sound window's interval ends there"
        assert chart.evaluate(LAST_ESTIMATE) < 0.85, "the estimate has learned of the fall"
        for words in ("Waiting for labels", "Estimate, not measured", "Challenger"):
            assert words in lead.inner_text()
        lead.locator("input").check()
        lead.get_by_text("Too few labels or faulty data", exact=False).first.wait_for()
        assert max(chart.evaluate(DRAWN)) == f"{day(LAST_DAY - 1)}T12:00:00"


def test_a_window_is_chosen_by_list_or_by_click(browser, report):
    with opened(browser, report, "#monitor-fraud") as page:
        details = page.locator("[data-part=details]")
        titles = ["Confusion matrix", "ROC", "Precision and recall", "Calibration", "Lift", "Gain"]
        assert details.locator("figure h3").all_inner_texts() == titles
        assert "Do not rely" not in details.inner_text()
        details.locator("select").select_option(index=0)
        assert "Do not rely on these figures (provisional, with too few labels)" in details.inner_text()
        area = page.locator("[data-part=lead] .nsewdrag").first.bounding_box()
        spot = area["x"] + area["width"] * 2.5 / 30, area["y"] + 50
        page.mouse.move(*spot)
        page.locator("[data-part=lead] .hovertext").wait_for()
        page.mouse.click(*spot)
        page.wait_for_function("() => document.querySelector('select').value === '2'")
        assert details.locator("option:checked").inner_text() == day(32)


def test_every_kind_fits_a_phone_and_text_stays_text(browser, report):
    with opened(browser, report, width=360) as page:
        assert page.inner_text("#overview h1") == "2 of 4 models need attention"
        assert page.locator(".fleet b").all_inner_texts() == ["fraud", "new", "tickets", "eta"]
        texts = {}
        for monitor in ("fraud", "new", "eta", "tickets"):
            texts[monitor] = visit(page, monitor).inner_text()
            assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert "Nothing is stored yet" in texts["new"]
        assert "Mean of the last 24" in texts["eta"] and "Confusion matrix" not in texts["eta"]
        tickets = page.locator("#monitor-tickets")
        assert {CHART_MARKUP, MARKUP} <= set(tickets.locator(".matrix th").all_text_contents())
        labels = {text.strip() for text in tickets.locator("[data-part=heat_maps] .ytick").all_text_contents()}
        assert labels >= {"plain", CHART_MARKUP[:14] + "…", MARKUP[:14] + "…"}


def test_the_verdicts_need_no_javascript(browser, report):
    with browser.new_context(java_script_enabled=False, offline=True) as context:
        page = context.new_page()
        page.goto(report.as_uri())
        assert page.inner_text("#monitor-fraud h1").startswith("ROC AUC fell")
