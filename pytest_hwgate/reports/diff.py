"""Compares two records, test by test."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..text import counted
from .layout import ListedTest, Reason, Report, section, tally
from .record import Record, Result, Test

_ABSENT = "absent"


def diff_report(before: Record, after: Record) -> Report:
    old, new = _by_id(before), _by_id(after)
    version = min(before.version, after.version)
    changed: list[ListedTest] = []
    went: list[ListedTest] = []
    came: list[ListedTest] = []
    for nodeid in {**old, **new}:
        runs = old.get(nodeid, []), new.get(nodeid, [])
        was, now = (_fates(own, version) for own in runs)
        if was != now:
            reasons = (*_reasons(before, runs[0]), *_reasons(after, runs[1]))
            entry = ListedTest((runs[0] or runs[1])[0], f"{was} -> {now}", reasons)
            (changed if all(runs) else went if runs[0] else came).append(entry)
    titles = ("Changed outcome", f"Only in {before.name}", f"Only in {after.name}")
    groups = list(zip(titles, ("changed", "went", "came"), (changed, went, came), strict=True))
    doubts = [doubt for record in (before, after) if (doubt := _doubt(record))]
    if parts := [f"{tally(entries)} {verb}" for _, verb, entries in groups if entries]:
        verdict = f"DIFFERENT: {', '.join(parts)}"
    elif doubts:
        verdict = "UNKNOWN: no difference was seen, but not every test was compared"
    else:
        count = sum(not runs[0].result.collector for runs in old.values())
        verdict = f"SAME: {counted(count, 'test')}, with the same ids and outcomes"
    simulations = [
        f"{r.name} is simulated as {r.simulated}" for r in (before, after) if r.simulated
    ]
    sections = [section(title, entries) for title, _, entries in groups if entries]
    return Report(verdict, not parts and not doubts, doubts + simulations, sections)


def _by_id(record: Record) -> dict[str, list[Test]]:
    """An id has an entry for each shard, each rank, and each worker under --dist each."""
    tests = defaultdict(list)
    for test in record.tests:
        if not (test.result.collector and test.result.outcome == "passed"):
            tests[test.id].append(test)
    return tests


def _fates(runs: Sequence[Test], version: int) -> str:
    """Each shard deselects the other shards' tests."""
    fates = {_fate_in_full(test.result, version) for test in runs}
    return " and ".join(sorted(fates - {"deselected"} or fates)) or _ABSENT


def _fate_in_full(result: Result, version: int) -> str:
    """As much of it as this version of the format holds."""
    teardown = ", with an error in teardown" if result.teardown_failed and version >= 2 else ""
    subtests = f" (subtests: {result.subtests})" if result.subtests and version >= 3 else ""
    return result.fate + subtests + teardown


def _reasons(record: Record, runs: Sequence[Test]) -> Iterator[Reason]:
    for result in dict.fromkeys(test.result for test in runs):
        if result.reason:
            yield Reason(f"{result.fate} in {record.name}", why=result.reason)


def _doubt(record: Record) -> str:
    flaw = record.flaw() or ("" if record.complete else "its run was interrupted")
    return flaw and f"{record.name} may be missing outcomes: {flaw}"
