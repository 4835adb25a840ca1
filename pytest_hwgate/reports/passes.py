"""What the records of other runners say of each test, for --hw-covered-by."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .record import VERSION, Record, Result, Test

_DID_NOT_START = ("skipped", "deselected", "would_run", "would_skip", "would_error")


class Witness:
    """A record whose passes may count, with what the rules ask of it as a whole."""

    def __init__(self, record: Record) -> None:
        self.name, self.machines, self.shared = record.name, record.machines, record.shared
        self.functions: dict[str, list[Test]] = defaultdict(list)
        for test in record.tests:
            self.functions[test.function].append(test)


class Pass(NamedTuple):
    """A test's passing result, and the record that has it."""

    witness: Witness
    result: Result


class Passes:
    """Each test's passes, and the tests that no pass is enough for."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.by_id: dict[str, tuple[Pass, ...]] = {}
        self.doubts: dict[str, str] = {}
        self.notices: list[str] = []
        for record in records:
            self._add(record)

    def _add(self, record: Record) -> None:
        if problem := _why_no_witness(record):
            self.notices.append(f"{record.name} {problem}, so its passes do not count")
        witness = None if problem else Witness(record)
        passes: dict[Result, tuple[Pass]] = {}
        for nodeid, _, result, _ in record.tests:
            if result.outcome != "passed":
                if result.outcome not in _DID_NOT_START and not result.is_waiting:
                    self.doubts[nodeid] = "it failed or xfailed in a record"
            elif result.doubt:
                self.doubts.setdefault(nodeid, result.doubt)
            if result.outcome == "passed" and witness:
                own = passes.get(result) or passes.setdefault(result, (Pass(witness, result),))
                self.by_id[nodeid] = self.by_id.get(nodeid, ()) + own


def _why_no_witness(record: Record) -> str:
    if record.simulated is not None:
        return "is simulated"
    if record.version < VERSION:
        return f"has format {record.version}"
    if record.missing_part:
        return "lacks the results of a rank"
    return "" if record.machines else "describes no machine"
