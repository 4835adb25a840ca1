"""Joins records, and finds the tests that should have run somewhere and did not."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Literal, NamedTuple

from .record import BODY_RAN, Record, Result, Test

# "stood in for": another case of the same test ran, on a device that will do as well.
type Standing = Literal["ran", "stood in for", "unjudged", "allowed", "nowhere"]


class Job(NamedTuple):
    """One record's part in the merge."""

    record: Record  # Without its tests.
    flaw: str
    counts: bool  # Whether what ran here is evidence.
    results: dict[str, Result]
    # What `hw.require` found met in code that several tests share: by test file, or "" for all.
    met_by_helpers: dict[str, frozenset[str]]


class Row(NamedTuple):
    """A test that must run somewhere, or a module that no job could collect."""

    test: Test
    history: History
    status: Standing


class Policy(NamedTuple):
    """What the project calls a gap."""

    every_test: bool = False
    allow: Sequence[str] = ()
    allow_reason: Sequence[str] = ()


class Coverage:
    """With `planned`, the records are a fleet's forecasts, and "would run" is what counts."""

    def __init__(self, records: Iterable[Record], policy: Policy, planned: bool = False) -> None:
        self.planned, self.policy = planned, policy
        self.ran = frozenset({"would_run"}) if planned else BODY_RAN
        self.jobs: list[Job] = []
        self._tests: dict[str, Test] = {}
        self._latest_ids: list[str] = []
        for record in records:
            self._add(record)
            del record  # Or two whole records would be in memory while the next is read.
        # The tests that ran nowhere and are no gaps.
        self.always_skipped = 0
        self.ungated: list[tuple[Test, History]] = []
        self.rows = list(self._judged(list(self._histories())))
        self.unused_options = self._allow()

    @property
    def is_green(self) -> bool:
        flawed = any(job.flaw for job in self.jobs)
        return not flawed and not self.with_status("nowhere")

    def with_status(self, *statuses: Standing) -> list[Row]:
        return [row for row in self.rows if row.status in statuses]

    def _add(self, record: Record) -> None:
        # One string serves every job. Most list the same tests, and comparing beats looking up.
        if [test.id for test in record.tests] != self._latest_ids:
            self._latest_ids = [self._tests.setdefault(test.id, test).id for test in record.tests]
        results: dict[str, Result] = {}
        for nodeid, test in zip(self._latest_ids, record.tests, strict=True):
            if results.setdefault(nodeid, test.result).outcome not in self.ran:
                results[nodeid] = test.result
        met: dict[str, frozenset[str]] = {}
        for question, _, file, _ in record.shared:
            if question.required and question.answer:
                met[file] = met.get(file, frozenset()) | conjuncts(question.text)
        flaw = "" if self.planned else record.flaw()
        counts = self.planned or record.simulated is None
        self.jobs.append(Job(record._replace(tests=()), flaw, counts, results, met))

    def _histories(self) -> Iterator[tuple[Test, History]]:
        @cache
        def history(file: str, module: Result | None, *results: Result | None) -> History:
            runs = [
                (result, frozenset().union(*(job.met_by_helpers.get(f, ()) for f in ("", file))))
                for job, result in zip(self.jobs, results, strict=True)
                if job.counts and result and result.outcome in self.ran and not result.collector
            ]
            return History(results, module, runs)

        skipped_with, reached = self._follow_collectors()
        with_helpers = {file: file for job in self.jobs for file in job.met_by_helpers}
        files = (with_helpers.get(nodeid.partition("::")[0], "") for nodeid in self._tests)
        by_job = (map(job.results.get, self._tests) for job in self.jobs)
        histories = map(history, files, map(skipped_with.get, self._tests), *by_job, strict=True)
        for test, shared in zip(self._tests.values(), histories, strict=True):
            if test.result.collector:
                yield from [(test, shared)] if shared.must_run and test.id not in reached else []
            elif self.policy.every_test or (shared.must_run and not shared.always_skipped):
                yield test, shared
            elif shared.always_skipped:
                self.always_skipped += 1
            elif not shared.runs:
                self.ungated.append((test, shared))

    def _follow_collectors(self) -> tuple[dict[str, Result], set[str]]:
        """What lies in a module or folder that a job skipped, and which of those some job read."""
        collectors = [test.id for test in self._tests.values() if test.result.collector]
        ids = sorted(self._tests) if collectors else []
        contents = {
            collector: [*_starting(ids, f"{collector}/"), *_starting(ids, f"{collector}::")]
            for collector in sorted(collectors, reverse=True)  # From the inside out.
        }
        skipped_with: dict[str, Result] = {}
        reached = set()
        for job in self.jobs:
            inherited: dict[str, Result] = {}
            for collector, inside in contents.items():
                result = job.results.get(collector)
                was_skipped = result is not None and not _is_an_empty_module(result)
                if result and was_skipped:
                    for nodeid in (collector, *inside):
                        inherited.setdefault(nodeid, result)
                # One worker may have read what another skipped. Format 2 marks no linter's item.
                may_have_read = job.counts and (not was_skipped or job.record.version > 2)
                if may_have_read and any(map(_shows_a_visit, map(job.results.get, inside))):
                    reached.add(collector)
            skipped_with |= inherited
            for nodeid, result in inherited.items():
                job.results.setdefault(nodeid, result)
        return skipped_with, reached

    def _judged(self, tests: Sequence[tuple[Test, History]]) -> Iterator[Row]:
        families: dict[tuple[str, str], list[History]] = defaultdict(list)
        for test, history in tests:
            if test.family:
                families[test.function, test.family].append(history)
        for test, history in tests:
            family = families[test.function, test.family] if test.family else [history]
            # A test that has no possible case at all is a gap like any other.
            if not history.impossible or all(case.impossible for case in family):
                yield Row(test, history, _status(history, family))

    def _allow(self) -> list[str]:
        """Gives back the options that match no gap."""
        by_name = {f"--allow '{pattern}'": _glob(pattern) for pattern in self.policy.allow}
        by_reason = {f"--allow-reason '{p}'": _glob(p.lower()) for p in self.policy.allow_reason}

        @cache
        def matching_a_reason(history: History) -> list[str]:
            return _matching(by_reason, [reason.lower() for reason in history.skip_reasons()])

        used = set()
        for place, (test, history, status) in enumerate(self.rows if by_name or by_reason else ()):
            if status == "nowhere":
                names = {test.id, test.function, history.requirement} - {""}
                if options := _matching(by_name, names) + matching_a_reason(history):
                    used.update(options)
                    self.rows[place] = Row(test, history, "allowed")
        return [option for option in (*by_name, *by_reason) if option not in used]


def _shows_a_visit(result: Result | None) -> bool:
    """A real test does, and so does a module that was skipped inside a folder."""
    return result is not None and not result.lint and not _is_an_empty_module(result)


def _is_an_empty_module(result: Result) -> bool:
    """Format 2 lists those."""
    return result.collector and result.outcome == "passed"


def _glob(pattern: str) -> str:
    return pattern.strip().replace("[", "[[]")


def _matching(globs: dict[str, str], texts: Iterable[str]) -> list[str]:
    return [name for name, glob in globs.items() if any(fnmatchcase(one, glob) for one in texts)]


def _status(history: History, family: Sequence[History]) -> Standing:
    if history.runs:
        unmet = history.unmet and history.unmet.difference(*(case.met for case in family))
        return "nowhere" if unmet else "ran"
    needs_its_own_run = history.left_out or history.build_lacks or history.ran_under_another
    targets_run = {run.target for case in family for run in case.runs}
    if targets_run and history.named_targets <= targets_run and not needs_its_own_run:
        return "stood in for"
    return "unjudged" if history.unjudged else "nowhere"


def _starting(ordered: Sequence[str], prefix: str) -> Sequence[str]:
    just_after = prefix[:-1] + chr(ord(prefix[-1]) + 1)
    return ordered[bisect_left(ordered, prefix) : bisect_left(ordered, just_after)]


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
