"""Writes the record. Each text, question and result is saved once, and referred to by number."""

import contextlib
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from json.encoder import encode_basestring_ascii as _quoted
from pathlib import Path
from typing import Any, BinaryIO

from ..files import anonymous, header, is_stream, runtimes_to_data, write_atomically
from .record import Question, Record, RecordedMachine, Result, SharedQuestion, Test

SHARED_TEXTS = ("requirement", "reason", "declared", "doubt", "covered_by", "model", "subtests")
TABLES = ("texts", "questions", "results", "shared")
_END = b"\n]}\n"


def rank_path(path: Path, rank: int) -> Path:
    return path.with_name(f"{path.stem}.rank{rank}{path.suffix}") if rank else path


def record_text(record: Record) -> str:
    return _one_entry_to_a_line(record_to_data(record))


def record_to_data(record: Record) -> dict[str, Any]:
    return _Tables().data_of(record)


class RecordFile:
    """While tests run, updates are added to its end. It is whole JSON after each of them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._tables = _Tables()
        self._file: BinaryIO | None = None
        self._end = 0

    def begin(self, record: Record) -> None:
        self.close()
        if is_stream(self._path):
            return
        self._tables = _Tables()
        data = {**self._tables.data_of(record), "updates": [{"running": []}]}
        write_atomically(self._path, _one_entry_to_a_line(data))
        self._file = self._path.open("r+b", buffering=0)
        self._end = self._file.seek(-len(_END), 2)

    def update(
        self,
        running: Iterable[str],
        finished: tuple[int, Test] | None = None,
        shared: Iterable[SharedQuestion] = (),
    ) -> None:
        """`finished` is a test, after its place among the record's tests."""
        if self._file is None:
            return
        update = f'"running": [{", ".join(map(_quoted, running))}]'
        if finished:
            test = _test_text(self._tables.test_data(finished[1]))
            update += f', "place": {finished[0]}, "test": {test}'
            self._tables.add_shared(shared)
            if self._tables.has_new:
                update += f", {json.dumps(self._tables.take_new())[1:-1]}"
        line = f",\n{{{update}}}".encode()
        with contextlib.suppress(OSError):  # If the disk stays full, `finish` says so.
            self._file.seek(self._end)
            self._file.write(line + _END)  # One write, which a kill cannot cut in two.
            self._end += len(line)

    def finish(self, record: Record) -> None:
        self.close()
        write_atomically(self._path, record_text(record))

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


class _Tables:
    """Numbers the texts, questions and results."""

    def __init__(self) -> None:
        self._new: dict[str, list[Any]] = {name: [] for name in TABLES}
        self.has_new = False
        self._taken = dict.fromkeys(TABLES, 0)
        self._text = cache(lambda text: self._add("texts", text))
        self._question = cache(lambda one: self._add("questions", _without_defaults(one)))
        self._result = cache(self._add_result)
        self._anonymous = cache(anonymous)

    def data_of(self, record: Record) -> dict[str, Any]:
        tests = list(map(self.test_data, record.tests))
        self.add_shared(record.shared)
        return {
            **header("record"),
            "collected": record.collected,
            "complete": record.complete,
            "simulated": record.simulated,
            **({"ranks": record.ranks} if record.ranks > 1 else {}),
            "machines": [
                {**_without_defaults(machine), "runtimes": runtimes_to_data(machine.runtimes)}
                for machine in record.machines
            ],
            **self.take_new(),
            "tests": tests,
        }

    def test_data(self, test: Test) -> list[Any]:
        nodeid, function, result, family = test
        data = [function, nodeid[len(function) :], self._result(result)]
        return [*data, family] if family else data

    def add_shared(self, questions: Iterable[SharedQuestion]) -> None:
        for one in questions:
            self._add("shared", {**_without_defaults(one), "question": self._question(one[0])})

    def take_new(self) -> dict[str, list[Any]]:
        new, self._new = self._new, {name: [] for name in TABLES}
        self.has_new = False
        for name, entries in new.items():
            self._taken[name] += len(entries)
        return new

    def _add(self, table: str, entry: object) -> int:
        self._new[table].append(entry)
        self.has_new = True
        return self._taken[table] + len(self._new[table]) - 1

    def _add_result(self, result: Result) -> int:
        data = _without_defaults(result._replace(reason=self._anonymous(result.reason)))
        data |= {key: self._text(data[key]) for key in SHARED_TEXTS if key in data}
        if result.questions:
            data["questions"] = list(map(self._question, sorted(result.questions)))
        return self._add("results", data)


def _without_defaults(
    entry: Question | Result | SharedQuestion | RecordedMachine,
) -> dict[str, Any]:
    defaults = entry._field_defaults
    return {key: value for key, value in entry._asdict().items() if value != defaults.get(key)}


def _test_text(entry: Sequence[Any]) -> str:
    """As `json.dumps` gives it, in a fifth of the time. Each test is written three times."""
    family = f", {_quoted(entry[3])}" if len(entry) > 3 else ""
    return f"[{_quoted(entry[0])}, {_quoted(entry[1])}, {entry[2]}{family}]"


def _one_entry_to_a_line(data: Mapping[str, Any]) -> str:
    """For grep and diff."""

    def text(key: str, value: object) -> str:
        if value and isinstance(value, list):
            lines = map(_test_text if key == "tests" else json.dumps, value)
            return "[\n" + ",\n".join(lines) + "\n]"
        return json.dumps(value)

    return "{" + ", ".join(f'"{key}": {text(key, value)}' for key, value in data.items()) + "}\n"
