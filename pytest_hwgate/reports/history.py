"""What several jobs' results say of one test."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

from .record import Result

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[()]| [&|] """)


class History:
    """A test's result in each job. Tests with the same results share one."""

    def __init__(
        self,
        results: Sequence[Result | None],
        module: Result | None,
        runs: Sequence[tuple[Result, frozenset[str]]],
    ) -> None:
        """`module` is the result of a job that skipped the test's module.

        `runs` are the results whose body ran on real hardware, each with what else its job found
        met on the test's behalf.
        """
        known = [result for result in (*results, module) if result]
        own = [result for result in known if not result.collector]
        self.results = results
        self.left_out = any(result.covered_by for result in known)
        if self.left_out:
            runs = [(run, met) for run, met in runs if run.outcome == "passed"]
        proven = [conjuncts(run.requirement) | met for run, met in runs]
        unproven = [
            result.requirement
            for result in (own if runs else ())
            if not any(conjuncts(result.requirement) <= parts for parts in proven)
        ]
        self.ran_under_another = bool(unproven)
        self.runs = [] if unproven else [run for run, _ in runs]
        # A body's second hw.require is reached only where its first is met.
        self.requirement = max(unproven or [result.requirement for result in known], key=len)
        # Nobody knows whether a test that never started would call hw.require.
        cut_short = [result.is_waiting or result.outcome == "running" for result in known]
        never_started = any(cut_short) and all(
            is_cut or result.outcome == "deselected"
            for is_cut, result in zip(cut_short, known, strict=True)
        )
        self.must_run = bool(self.requirement or module or self.left_out or never_started)
        self.unjudged = any(result.outcome == "unjudged" for result in known)
        self.impossible = bool(own) and all(result.impossible for result in own)
        self.always_skipped = bool(own) and all(result.always_skipped for result in own)
        self.build_lacks = any(result.build_lacks and result.by_gate for result in own)
        self.named_targets = {result.target for result in own if result.named}
        required = [one for run in self.runs for one in run.questions if one.required]
        self.met = {question.text for question in required if question.answer}
        self.unmet: set[str] = set()
        if any(run.reason for run in self.runs):  # A subtest was skipped.
            self.unmet = {question.text for question in required if not question.answer}

    def skip_reasons(self) -> set[str]:
        """Those that are not a gate's own."""
        skips = (one for one in self.results if one and one.outcome == "skipped")
        return {one.reason for one in skips if not one.by_gate}


@cache
def conjuncts(requirement: str) -> frozenset[str]:
    """The parts that `&` joins. The text cannot be parsed, as only its run knew all its names."""
    depth, start, parts = 0, 0, []
    for token in _TOKEN.finditer(requirement):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0 and token[0] == " | ":
            return frozenset([f"({requirement})"])  # As it is written beside other parts.
        if depth == 0 and token[0] == " & ":
            parts.append(requirement[start : token.start()])
            start = token.end()
    return frozenset(filter(None, [*parts, requirement[start:]]))
