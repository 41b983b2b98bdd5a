"""All the checks of a run of windows, as rows to store and a verdict for each window."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from evalcore.checks import fixed
from evalcore.checks.comparison import Comparer, Comparison
from evalcore.checks.data import LABEL_CHECKS, Outcome
from evalcore.checks.explanation import Breach
from evalcore.checks.rolling import carried_forward
from evalcore.checks.rule import BALANCE, MIX, Rule, Watch
from evalcore.checks.summary import Baseline, Summary, aligned
from evalcore.config.base import Severity
from evalcore.metrics.arrays import Array, Mask
from evalcore.names import ALL, WHOLE, CheckStatus, Segment, WindowStatus
from evalcore.verdict import Finding, Held, Opinion, Verdict
from evalcore.wording import place

_MOST_FINDINGS = 5
_LEAST_BASELINE_COVERAGE = 0.9
_STATUS = np.array(["unknown", "ok", "breach"], object)
_PASSED: dict[bool | None, CheckStatus] = {None: "unknown", True: "ok", False: "breach"}

CheckRow = tuple[int, str, str, str, CheckStatus, float | None, str | None]
"""A window's index, a segment and its value, a check's name, its status, p-value and detail."""


@dataclass(frozen=True)
class Judgement:
    rows: list[CheckRow]
    verdicts: list[Verdict]
    statuses: list[WindowStatus]


@dataclass
class _Notes:
    """One window's opinion, as it is gathered."""

    decided: bool = False
    breaches: list[tuple[bool, float, Finding, Callable[[], list[tuple[str, str]]]]] = field(default_factory=list)
    lingering: list[str] = field(default_factory=list)

    def add(self, finding: Finding, margin: float, facts: Callable[[], list[tuple[str, str]]] = list) -> None:
        self.breaches.append((finding.severity == "critical", margin, finding, facts))

    def opinion(self, most: int = _MOST_FINDINGS) -> Opinion:
        if not self.breaches:
            return Opinion("ok" if self.decided else "unknown", lingering=self.lingering)
        (*_, worst, facts), *others = sorted(self.breaches, key=lambda breach: breach[:2], reverse=True)[:most]
        return Opinion(
            "breach", [replace(worst, facts=facts()), *[each[2] for each in others]], len(self.breaches), self.lingering
        )


@np.errstate(all="ignore")
def judge(
    rule: Rule,
    baseline: Baseline | None,
    summaries: Sequence[Summary | None],
    earlier: Sequence[Verdict | None],
    data: Sequence[Sequence[Outcome]],
    labels_in: Mask,
) -> Judgement:
    """Judge the windows after the first `len(earlier)`, whose data checks found `data`."""
    return _Judge(rule, baseline, summaries, earlier, data, labels_in).judgement()


class _Judge:
    def __init__(
        self,
        rule: Rule,
        baseline: Baseline | None,
        summaries: Sequence[Summary | None],
        earlier: Sequence[Verdict | None],
        data: Sequence[Sequence[Outcome]],
        labels_in: Mask,
    ) -> None:
        self._rule, self._baseline, self._data, self._first = rule, baseline, data, len(earlier)
        self._windows = [summary for summary in summaries[self._first :] if summary]
        held = [verdict.held if verdict else Held.NONE for verdict in earlier]
        self._held = np.array(held + [max(outcome.holds for outcome in found) for found in data])
        self._labels_in = labels_in
        self._comparer = Comparer(rule, baseline, summaries) if baseline else None
        self._rows: list[CheckRow] = []
        self._notes: dict[tuple[int, bool], _Notes] = defaultdict(_Notes)
        self._mix_moved: list[bool | None] = [None] * len(self._windows)
        known = {segment: index for index, segment in enumerate(self._comparer.segments if self._comparer else [WHOLE])}
        groups = [
            (at, *segment, known.get(segment, -1)) for at, each in enumerate(self._windows) for segment in each.segments
        ]
        self._at, self._columns, self._values, self._known = map(list, zip(*groups, strict=True))

    def judgement(self) -> Judgement:
        for watch in self._rule.watches:
            self._watch(watch)
        scores_vary, verdicts, statuses = fixed.varies(self._baseline), [], []
        for at, summary in enumerate(self._windows):
            self._fixed(at, summary, scores_vary)
            rows, labelled = summary.profile["n_predictions"], summary.profile["n_labelled"] or 0
            opinions = *self._data_opinions(at), self._notes[at, True].opinion(), self._notes[at, False].opinion()
            verdicts.append(Verdict(*opinions, Held(self._held[self._first + at]), labelled / rows if rows else None))
            blocked = any(outcome.blocks for outcome in self._data[at])
            status: WindowStatus = "blocked" if blocked else "final" if summary.complete else "provisional"
            statuses.append(status if rows else "no_data")
        return Judgement(self._rows, verdicts, statuses)

    def _data_opinions(self, at: int) -> tuple[Opinion, Opinion]:
        window, found = self._windows[at], self._data[at]
        labels_in = bool(self._labels_in[self._first + at] and window.profile["n_predictions"])
        of_predictions, of_labels = _Notes(decided=any(outcome.passed for outcome in found)), _Notes(decided=labels_in)
        for outcome in found:
            self._rows.append((at, ALL, ALL, outcome.name, _PASSED[outcome.passed], None, outcome.detail))
            if outcome.passed is False:
                finding = Finding(
                    outcome.name, "critical" if outcome.holds else "warning", str(outcome.detail), window.start
                )
                (of_labels if outcome.name in LABEL_CHECKS else of_predictions).add(finding, outcome.holds)
        return of_predictions.opinion(len(found)), of_labels.opinion(len(found))

    def _excuses(self, needs_labels: bool) -> Array:
        """Per window, the earlier ones too, why such checks cannot speak; None where they can."""
        waiting = np.where(self._labels_in | (not needs_labels), np.array(None), "the labels are not in yet")
        return np.where(
            self._held >= (Held.LABELLED if needs_labels else Held.ALL), "held back by a failed data check", waiting
        )

    def _baseline_excuse(self, needs_labels: bool) -> str | None:
        if self._baseline is None:
            return "no baseline"
        profile = self._baseline.pooled.profile
        coverage = 1 - (profile["n_unlabelled"] or 0) / (profile["n_predictions"] or 1)
        ready = self._baseline.frozen or not needs_labels or coverage >= _LEAST_BASELINE_COVERAGE
        return None if ready else "the baseline's labels are not in yet"

    def _watch(self, watch: Watch) -> None:
        excuses = self._excuses(watch.needs_labels)
        usable = ~excuses.astype(bool)
        no_baseline = self._baseline_excuse(watch.needs_labels or watch.name in self._rule.trust)
        # The last column stands for the segments that the baseline lacks.
        shape = len(self._windows), len(self._comparer.segments if self._comparer else [WHOLE]) + 1
        status, p = np.zeros(shape, int), np.full(shape, np.nan)
        detail = np.full(shape, no_baseline or "the baseline lacks this segment", object)
        if self._comparer and not no_baseline:
            comparison = self._comparer.compare(watch, usable, self._first)
            silent = np.broadcast_to(excuses[self._first :, None], (shape[0], shape[1] - 1))
            if watch.name in self._rule.trust:
                silent = np.where(silent.astype(bool), silent, self._estimate_excuses(watch))
            decided = comparison.evidence.decided.any(2) & ~silent.astype(bool)
            lacking = "errors" if watch.name == BALANCE else "labels" if watch.needs_labels else "rows"
            few = f"too few {lacking} here or in the baseline"
            status[:, :-1] = decided
            detail[:, :-1] = np.where(decided, np.array(None), np.where(silent.astype(bool), silent, few))
            p[:, :-1] = np.where(decided, np.minimum(np.fmin.reduce(comparison.p, axis=2) * len(watch.keys), 1), np.nan)
            self._breaches(self._comparer, comparison, usable, status, detail)
            for at in np.flatnonzero(status[:, 0]).tolist():
                self._notes[at, watch.needs_labels].decided = True
                if watch.name == MIX:
                    self._mix_moved[at] = bool(status[at, 0] == 2)
        if watch.name == "roc_auc":
            self._suggest_other_class(detail)
        groups = self._at, self._known
        p_values = np.where(np.isnan(p[groups]), np.array(None), _significant_digits(p[groups]))
        names = [watch.name] * len(self._at)
        self._rows += zip(
            self._at, self._columns, self._values, names, _STATUS[status[groups]], p_values, detail[groups], strict=True
        )

    def _breaches(self, comparer: Comparer, comparison: Comparison, usable: Mask, status: Array, detail: Array) -> None:
        watch, speaking = comparison.watch, status[:, :-1] > 0
        for at, segment in np.argwhere(comparison.lingering.any(2) & speaking).tolist():
            self._notes[at, watch.needs_labels].lingering.append(_key(watch.name, comparer.segments[segment]))
        worst = np.where(comparison.breach, comparison.margin, -np.inf).argmax(2)
        for at, segment in np.argwhere(comparison.breach.any(2) & speaking).tolist():
            where = at, segment, int(worst[at, segment])
            breach, window = Breach(comparer, comparison, usable, self._first + at, where), self._windows[at]
            if breach.cause and breach.cause.is_prevalence and not (window.complete and comparer.baseline.frozen):
                status[at, segment], detail[at, segment] = 0, "prevalence moved, which late labels can explain"
                continue
            text = breach.text()
            confused = window.notes.get("confused") if watch.needs_labels and not segment else None
            status[at, segment], detail[at, segment] = 2, f"{text}; confused: {confused}" if confused else text
            severity: Severity = "critical" if watch.pages and (not breach.cause or breach.cause.is_harm) else "warning"
            inside = place(comparer.segments[segment])
            key = _key(watch.name, comparer.segments[segment])
            finding = Finding(key, severity, f"in {inside}, {text}" if inside else text, breach.since)
            # The heaviest watch leads the message, and the whole window before its parts.
            rank = watch.weight * 1e6 + (not segment) * 1e3 + comparison.margin[where]
            self._notes[at, watch.needs_labels].add(finding, rank, partial(breach.facts))

    def _estimate_excuses(self, watch: Watch) -> Array:
        """An estimate speaks only until the labels do, and only while its record is good."""
        assert self._comparer is not None
        labelled, start = ~self._excuses(True).astype(bool), max(self._first - self._rule.delay_windows - 1, 0)
        record = self._comparer.compare(self._rule.trust[watch.name], labelled, start)
        wrong = np.where(record.evidence.decided, record.breach, np.nan)[:, :, 0]
        wrong = carried_forward(wrong, self._rule.delay_windows + 1)[self._first - start :] == 1
        spoken = labelled[self._first :, None] & record.evidence.decided[self._first - start :, :, 0]
        distrust = "distrusted: recent labels show that a score no longer means what it did in the baseline"
        return np.where(
            wrong | wrong[:, :1], distrust, np.where(spoken, "the labels are in, and speak instead", np.array(None))
        )

    def _suggest_other_class(self, detail: Array) -> None:
        for at, summary in enumerate(self._windows):
            if hint := summary.notes.get("reversed"):
                detail[at, 0] = f"{detail[at, 0]}; {hint}" if detail[at, 0] else hint

    def _fixed(self, at: int, summary: Summary, scores_vary: bool) -> None:
        rule = self._rule
        results = [
            fixed.constant_output(
                summary, scores_vary, self._mix_moved[at] if self._baseline is None else bool(self._mix_moved[at])
            )
        ]
        if rule.limited or rule.monitor.predictions.challenger:
            value, size = (
                dict(zip(rule.keys, aligned(summary, part, rule.keys)[0], strict=True))
                for part in (summary.value, summary.size)
            )
            results += fixed.limits(rule, value, size, summary.profile["n_labelled"] or 0)
            results += filter(None, [fixed.challenger_verdict(value)])
        held, labels_in = self._held[self._first + at], self._labels_in[self._first + at]
        for result in results:
            if held >= (Held.LABELLED if result.needs_labels else Held.ALL):
                result = fixed.Result(result.name, "unknown", "held back by a failed data check")
            elif result.needs_labels and not labels_in:
                result = fixed.Result(result.name, "unknown", "the labels are not in yet")
            self._rows.append((at, ALL, ALL, result.name, result.status, result.p, result.detail))
            notes = self._notes[at, result.needs_labels]
            notes.decided |= result.status != "unknown" and result.name != "challenger"
            if result.status == "breach":
                notes.add(
                    Finding(result.name, "critical", str(result.detail), summary.start),
                    1e9 * (result.name == fixed.CONSTANT),
                )


def _key(check: str, segment: Segment) -> str:
    return f"{check} {place(segment)}".strip()


def _significant_digits(values: Array, digits: int = 6) -> Array:
    """Rounds away the last bits, which depend on where a batch began."""
    scale = 10.0 ** np.minimum(digits - 1 - np.floor(np.log10(np.maximum(values, 1e-290))), 300)
    rounded: Array = np.round(values * scale) / scale
    return rounded
