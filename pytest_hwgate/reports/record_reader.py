"""Reads run records, of any format."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import read_document, runtimes_from_data
from ..hardware.kind import Kinds
from .migrations import upgraded
from .record import OUTCOMES, Question, Record, RecordedMachine, Result, SharedQuestion, Test
from .record_writer import SHARED_TEXTS, TABLES, rank_path


def read_records(paths: Sequence[Path]) -> Iterator[Record]:
    """One at a time, each named after its file, and with the results of all its ranks."""
    parts: set[Path] = set()
    of_a_rank = {path for path in paths if _first_ranks_path(path) in paths}
    ordered = sorted(paths, key=of_a_rank.__contains__)
    for path, name in zip(ordered, record_names(ordered), strict=True):
        if path not in parts:
            record = read_document(path, "record", record_from_data)._replace(name=name)
            for part in (rank_path(path, rank) for rank in range(1, record.ranks)):
                parts.add(part)
                if not os.path.exists(part):
                    record = record._replace(missing_part=part.name)
                    break
                record = joined(record, read_document(part, "record", record_from_data))
            yield record
            del record  # Or two whole records would be in memory while the next is read.


def _first_ranks_path(path: Path) -> Path | None:
    stem, is_part, number = path.stem.rpartition(".rank")
    return path.with_name(stem + path.suffix) if stem and is_part and number.isdecimal() else None


def record_names(paths: Sequence[Path]) -> list[str]:
    """The files' stems, or where those repeat, the shortest part of the paths that does not."""
    parts = [(*Path(os.path.abspath(path)).parent.parts, path.stem) for path in paths]
    longest = max(map(len, parts), default=0)
    for length in range(1, longest + 1):
        for end in range(longest - length + 1):
            names = ["/".join(own[::-1][end : end + length][::-1]) for own in parts]
            if all(names) and len(set(names)) == len(names):
                return names
    return [path.name for path in paths]


def joined(record: Record, other: Record) -> Record:
    """The record of a run that was made of both."""
    machines = [*record.machines, *(m for m in other.machines if m not in record.machines)]
    numbers = [machines.index(machine) for machine in other.machines] or [0]
    moved = {
        result: result._replace(machine=numbers[result.machine])
        for result in {test.result for test in other.tests}
    }
    return record._replace(
        machines=machines,
        tests=[*record.tests, *(test._replace(result=moved[test.result]) for test in other.tests)],
        collected=record.collected and other.collected,
        complete=record.complete and other.complete,
        simulated=record.simulated or other.simulated,
        version=min(record.version, other.version),
        shared=list(dict.fromkeys([*record.shared, *other.shared])),
        killed=record.killed or other.killed,
        missing_part=record.missing_part or other.missing_part,
    )


def record_from_data(data: dict[str, Any]) -> Record:
    version, data = data["version"], upgraded(data)
    running = _apply_updates(data)
    machines = [
        RecordedMachine(
            runtimes_from_data(entry["runtimes"], Kinds()),
            _strings(entry.get("workers", ())),
            *_strings([entry.get("backend", ""), entry.get("device", "")]),
        )
        for entry in data["machines"]
    ]
    texts = _Table("texts", _strings(data["texts"]))
    questions = _Table("questions", [_typed(Question(**entry)) for entry in data["questions"]])

    def result(entry: dict[str, Any]) -> Result:
        saved = Result(**entry)
        if saved.outcome not in OUTCOMES or saved.machine not in range(len(machines) or 1):
            raise InputError(f"this result is malformed: {entry}")
        whole = saved._replace(
            devices=_strings(saved.devices),
            questions=frozenset(questions[number] for number in entry.get("questions", ())),
            **{key: texts[entry[key]] for key in SHARED_TEXTS if key in entry},
        )
        return _typed(whole)

    tests = _tests(data["tests"], _Table("results", list(map(result, data["results"]))))
    if running:
        tests = [
            test._replace(result=test.result._replace(outcome="running", reason=""))
            if test.id in running
            else test
            for test in tests
        ]
    shared = [
        _typed(SharedQuestion(**{**entry, "question": questions[entry["question"]]}))
        for entry in data["shared"]
    ]
    collected, complete, simulated = data["collected"], data["complete"], data["simulated"]
    if {type(collected), type(complete)} != {bool} or not isinstance(simulated, str | None):
        raise InputError(
            "'collected' and 'complete' must be true or false, and 'simulated' a name or null"
        )
    ranks = data.get("ranks", 1)
    if type(ranks) is not int:
        raise InputError(f"'ranks' cannot be {ranks!r}")
    record = Record(machines, tests, collected, complete, simulated)
    return record._replace(version=version, shared=shared, killed="updates" in data, ranks=ranks)


def _apply_updates(data: dict[str, Any]) -> tuple[str, ...]:
    """Adds what a killed run appended to its record. Gives the tests that were running."""
    running: object = ()
    for update in data.get("updates", ()):
        for table in TABLES:
            data[table] += dict(update).get(table, ())
        if "test" in update:
            data["tests"][update["place"] : update["place"] + 1] = [update["test"]]
        running = update["running"]
    return _strings(running)


def _tests(entries: Any, results: _Table) -> list[Test]:
    tests = []
    for entry in entries:
        match entry:
            case [str() as function, str() as parameters, number]:
                tests.append(Test(function + parameters, function, results[number]))
            case [str() as function, str() as parameters, number, str() as family]:
                tests.append(Test(function + parameters, function, results[number], family))
            case _:
                raise InputError(f"this test's entry is malformed: {entry}")
    return tests


class _Table(dict[int, Any]):
    """CollectedTests by their number. Unlike a list, it refuses a negative one."""

    def __init__(self, name: str, entries: Sequence[object]) -> None:
        super().__init__(enumerate(entries))
        self._name = name

    def __missing__(self, number: object) -> None:
        raise InputError(f"{self._name!r} has no entry {number!r}")


def _strings(values: object) -> tuple[str, ...]:
    if not isinstance(values, list | tuple) or not all(type(value) is str for value in values):
        raise InputError(f"expected a list of strings, not {values!r:.200}")
    return tuple(values)


def _typed[Fields: (Question, Result, SharedQuestion)](entry: Fields) -> Fields:
    for key, value in entry._asdict().items():
        if key != "question" and type(value) is not type(entry._field_defaults.get(key, "")):
            raise InputError(f"{key!r} cannot be {value!r}")
    return entry
