"""Puts coverage into words, for `hwgate merge` and --hw-fleet."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from ..text import counted
from .coverage import Coverage, History, Job, Row, Standing
from .layout import ListedTest, Look, Reason, Report, Section, Table, reason_lines, section, tally
from .machines import hardware_summary
from .record import Result

_NO_GATE = "(no gate of its own)"
_LOOKS: dict[Standing, Look] = {"nowhere": "failing", "allowed": "allowed", "unjudged": "neutral"}


def coverage_report(coverage: Coverage, notes: Sequence[str] = ()) -> Report:
    verb = "would run" if coverage.planned else "ran"
    titles: dict[Standing, str] = {
        "nowhere": f"{verb.capitalize()} on no machine",
        "allowed": "Known gaps, allowed by --allow",
        "unjudged": "Not judged",
    }
    listed = {status: _entries(coverage, status) for status in titles}
    return Report(
        _verdict(coverage, listed, verb),
        coverage.is_green,
        [*_notes(coverage), *notes, *_no_gaps(coverage)],
        [section(titles[status], own, _LOOKS[status]) for status, own in listed.items() if own],
        [table for table in (_grid(coverage, verb), _machines(coverage)) if table.rows],
    )


def covered_section(coverage: Coverage) -> list[Section]:
    """The tests that `coverage_report` only counts."""
    entries = _entries(coverage, "ran", "stood in for")
    return [section("Covered", entries, "passing")] if entries else []


def _verdict(coverage: Coverage, listed: dict[Standing, list[ListedTest]], verb: str) -> str:
    tests = [row for row in coverage.rows if not row.test.result.collector]
    all_gated = all(row.history.requirement for row in tests)
    total = counted(len(tests), "gated test" if all_gated else "checked test")
    modules = sum(entry.test.result.collector for entry in listed["nowhere"])
    missed = len(listed["nowhere"]) - modules
    gaps = [f"{missed:,} of {total}"] * bool(missed) + [counted(modules, "module")] * bool(modules)
    parts = []
    if flawed := sum(bool(job.flaw) for job in coverage.jobs):
        parts.append(f"{flawed:,} of {counted(len(coverage.jobs), 'record')} cannot be relied on")
    if gaps:
        parts.append(f"{' and '.join(gaps)} {verb} on no machine")
    elif not flawed:
        new = "other " if listed["allowed"] else ""
        parts.append(f"{total}, and no {new}gap" if coverage.rows else "no test is gated")
    if listed["allowed"]:
        parts.append(f"{tally(listed['allowed'])} allowed to run nowhere")
    if coverage.ungated:
        parts.append(f"{counted(len(coverage.ungated), 'ungated test')} {verb} on no machine")
    if listed["unjudged"]:
        parts.append(f"{tally(listed['unjudged'])} not judged")
    return f"{'OK' if coverage.is_green else 'FAILED'}: {'; '.join(parts)}"


def _notes(coverage: Coverage) -> Iterator[str]:
    for job in coverage.jobs:
        if job.flaw:
            yield f"{job.record.name} may be missing tests: {job.flaw}"
    for option in coverage.unused_options:
        yield f"{option} matches no gap"
    count = sum(not (row.history.requirement or row.test.result.collector) for row in coverage.rows)
    if count and not coverage.policy.every_test:
        cause = "left out by --hw-covered-by, in a skipped module, or never started"
        yield f"besides the gated tests, this checks {count:,} more: those {cause}"
    if count := len(coverage.with_status("stood in for")):
        yield f"{counted(count, 'case')} covered by the same test on another device"


def _no_gaps(coverage: Coverage) -> Iterator[str]:
    if count := coverage.always_skipped:
        yield f"not a gap: {counted(count, 'test')} with pytest.mark.skip, which no machine runs"
    if coverage.ungated:
        yield f"not a gap without --all: {counted(len(coverage.ungated), 'ungated test')}"
        reasons: Counter[Reason] = Counter()
        for history, count in Counter(history for _, history in coverage.ungated).items():
            for job, result in zip(coverage.jobs, history.results, strict=True):
                reasons[_reason(coverage, history, job, result, False)] += count
        yield from (f"  {line}" for line in reason_lines(reasons))


def _entries(coverage: Coverage, *statuses: Standing) -> list[ListedTest]:
    @cache
    def reasons(history: History, is_collector: bool) -> tuple[Reason, ...]:
        results = zip(coverage.jobs, history.results, strict=True)
        return tuple(_reason(coverage, history, *own, is_collector) for own in results)

    @cache
    def ran(history: History) -> tuple[bool | None, ...]:
        return tuple(_ran(coverage, history, own) if own else None for own in history.results)

    return [
        ListedTest(test, _subject(history), reasons(history, test.result.collector), ran(history))
        for test, history, _ in coverage.with_status(*statuses)
    ]


def _ran(coverage: Coverage, history: History, result: Result) -> bool:
    if result.collector or result.outcome not in coverage.ran:
        return False
    return not history.ran_under_another or result.requirement == history.requirement


def _subject(test: History | Result) -> str:
    return test.requirement or _NO_GATE


def _reason(
    coverage: Coverage, history: History, job: Job, result: Result | None, is_collector: bool
) -> Reason:
    name = job.record.name
    if result is None or (result.collector and result.outcome == "passed"):
        return Reason("not collected", name)
    if result.covered_by:
        return Reason("left out", name, f"--hw-covered-by found a pass in {result.covered_by}")
    if result.collector and not is_collector:
        return Reason(f"{result.fate} with the whole module", name, result.reason)
    if result.is_waiting:
        return Reason("not started", name, "the run ended early")
    if result.outcome in coverage.ran and not job.counts:
        return Reason(result.fate, name, "only a simulation")
    if result.outcome in coverage.ran and history.ran_under_another:
        return Reason(result.fate, name, f"under another requirement: {_subject(result)}")
    if result.outcome in coverage.ran and result.reason:
        return Reason("ran only in part", name, result.reason)
    return Reason(result.fate, name, result.reason)


def _grid(coverage: Coverage, verb: str) -> Table:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in coverage.rows:
        groups[_subject(row.history)].append(row)
    gaps = Counter(_subject(row.history) for row in coverage.with_status("nowhere", "allowed"))
    lines = []
    for subject in sorted(groups, key=lambda text: (-gaps[text], -len(groups[text]), text)):
        histories = Counter(row.history for row in groups[subject])
        cells = [_cell(coverage, column, histories) for column in range(len(coverage.jobs))]
        lines.append([subject, *cells, str(gaps[subject])])
    names = [job.record.name + ("" if job.counts else " (simulated)") for job in coverage.jobs]
    title = f"Tests that {verb}, by requirement and machine"
    return Table(title, ["requirement", *names, "nowhere"], lines, has_figures=True)


def _cell(coverage: Coverage, column: int, histories: Counter[History]) -> str:
    outcomes, ran = set(), 0
    for history, count in histories.items():
        if result := history.results[column]:
            outcomes.add(result.outcome)
            ran += count * _ran(coverage, history, result)
    if outcomes <= {"unjudged"}:
        return "?" if outcomes else "-"
    return f"{ran}/{histories.total()}"


def _machines(coverage: Coverage) -> Table:
    rows = []
    for job in coverage.jobs:
        record = job.record
        caveats = (
            not job.counts and f"simulated as {record.simulated}, so not coverage",
            not record.complete and "interrupted",
            record.version == 1 and "format 1, which omits modules that pytest itself skipped",
        )
        caveat = "; ".join(text for text in caveats if text)
        rows.append([record.name, hardware_summary(record.machines), caveat])
    width = 3 if any(row[2] for row in rows) else 2
    return Table("Machines", ["machine", "hardware", "note"][:width], [row[:width] for row in rows])
