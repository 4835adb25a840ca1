"""The body of --hw-report: one run's hardware, and what each requirement decided."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..text import plain
from .layout import Reason, cut, reason_lines
from .machines import worker_lines
from .merged import fate
from .record import BODY_RAN, Record
from .terminal import aligned

_MOST_REASONS = 3


def run_lines(record: Record, preview: bool, verbose: bool) -> Iterator[str]:
    yield from worker_lines(record.machines)
    yield ""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: dict[str, Counter[Reason]] = defaultdict(Counter)
    for result, count in Counter(test.result for test in record.tests).items():
        if result.requirement:
            what = "ran" if result.outcome in BODY_RAN else fate(result)
            tallies[result.requirement][what] += count
            if result.reason:
                what = "ran only in part" if what == "ran" else what
                reasons[result.requirement][Reason(what, why=result.reason)] += count
    if not tallies:
        yield "no test is gated"
        return
    usual = ["would run", "would skip", "would error"] if preview else ["ran", "skipped", "errored"]
    heads = usual + sorted({what for tally in tallies.values() for what in tally} - {*usual})
    rows = [[text, *(str(tally[what]) for what in heads)] for text, tally in tallies.items()]
    head, *lines = aligned([["requirement", *heads], *rows], has_figures=True)
    yield head
    for requirement, line in zip(tallies, lines, strict=True):
        yield line
        why = reason_lines(reasons[requirement])
        for reason in why if verbose else cut(why, _MOST_REASONS, "reason"):
            yield plain(f"    {reason}")
