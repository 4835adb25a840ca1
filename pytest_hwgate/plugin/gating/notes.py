"""Who asked what: each call of `hw.meets` and `hw.require`, and the tests that may depend on it."""

import contextlib
import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from ..pytest_internals import fixtures_used

if TYPE_CHECKING:
    from ...requirements.logic import Requirement
    from ...requirements.verdict import Verdict
    from .needs import Needs

NOTES: pytest.StashKey[Notes] = pytest.StashKey()


class Query(NamedTuple):
    """A call of `hw.meets` or `hw.require`, and its answer."""

    requirement: Requirement | None  # None where the code looked at the devices itself.
    is_met: bool = False
    required: bool = False
    device: str = ""  # The device of the test's case, if it was about that and not the machine.


class SharedQuery(NamedTuple):
    """A query by code that may keep the answer for other tests."""

    query: Query
    file: str  # Where the call is written; empty for a child process.
    on_import: bool = False


class Notes:
    """What belongs to one test, collector or wider fixture."""

    def __init__(self, item: pytest.Item | None = None) -> None:
        self.item = item
        self.queries: list[Query] = []
        self.unreported: list[Query] = []  # The `hw.require` calls since the last report.
        self.fault = ""  # The latest GateError, which unittest.expectedFailure would swallow.
        # Of a test, from set-up on:
        self.fixtures: list[object] = []  # The functions of its function-scoped fixtures.
        self.is_judged = self.has_xfail = False
        self.needs: Needs | None = None
        self.verdict: Verdict | None = None  # The one that admitted it, which holds its device.
        self.variables: tuple[Query, ...] = ()  # The answer to each `env` in its gates.

    def add(self, query: Query) -> None:
        if query not in self.queries:
            self.queries.append(query)
        if query.required and query not in self.unreported:
            self.unreported.append(query)

    def is_own_code(self, code: CodeType) -> bool:
        """Whether it is written in the test itself, or in one of its function-scoped fixtures."""
        if self.item is None:
            return False
        functions = (getattr(self.item, "function", None), *self.fixtures)
        return any(id(code) in _code_within(id(own), own) for own in map(written_code, functions))


class Notebook:
    """The session's notes, and the pointer to those of the node that is running."""

    def __init__(self) -> None:
        self.idle = Notes()  # While no test, fixture or collector runs.
        self.current = self.idle
        # The wider fixtures that are set up now. Several may have one name.
        self.by_fixture: dict[str, list[Notes]] = defaultdict(list)
        # By file, what `hw.require` found met while that file was imported.
        self.required_on_import: dict[str, list[Requirement]] = defaultdict(list)
        self.test_files: dict[Path, str] = {}  # With each one's id.
        self.child_queries: Callable[[], Iterable[Query]] = tuple
        self._lines: dict[SharedQuery, int] = {}
        self._calls: Counter[SharedQuery] = Counter()

    @contextlib.contextmanager
    def turned_to(self, notes: Notes) -> Iterator[None]:
        before, self.current = self.current, notes
        try:
            yield
        finally:
            self.current = before

    def write(self, query: Query, caller: FrameType | None) -> SharedQuery | None:
        """Notes a query for the running test, or as shared, by where its caller is written."""
        notes = self.current
        is_own = caller is None or notes.is_own_code(caller.f_code)
        if is_own or query.required:
            notes.add(query)
        if is_own or caller is None:
            return None
        importing = _file_being_imported(caller) if query.required and not notes.item else None
        if importing and query.is_met and query.requirement is not None:
            self.required_on_import[importing].append(query.requirement)
        shared = SharedQuery(query, caller.f_code.co_filename, bool(importing))
        self.share(shared, caller.f_lineno)
        return shared

    def share(self, shared: SharedQuery, line: int = 0) -> None:
        self._lines.setdefault(shared, line)
        self._calls[shared] += 1

    def skip_was_reported(self, skip: BaseException) -> None:
        """Withdraws the shared query behind a skip that no code caught, and so none could keep."""
        if shared := vars(skip).pop("hwgate_shared", None):
            self._calls[shared] -= 1

    def take_shared(self) -> dict[SharedQuery, int]:
        """The shared queries since the last call, each with its line."""
        if not self._calls:
            return {}
        taken = {shared: self._lines[shared] for shared in +self._calls}
        self._calls.clear()
        return taken

    def hear_children(self) -> None:
        """Notes child processes' queries for the running test, or else as shared."""
        for query in self.child_queries():
            if self.current.item:
                self.current.add(query)
            else:
                self.share(SharedQuery(query, ""))

    def within(self, item: pytest.Item) -> list[Query]:
        """What the test has asked, and what its wider fixtures have required."""
        queries = []
        for name in fixtures_used(item) if self.by_fixture else ():
            for notes in self.by_fixture.get(name, ()):
                queries += notes.queries
        return queries + item.stash[NOTES].queries if NOTES in item.stash else queries


def variable_queries(requirement: Requirement) -> tuple[Query, ...]:
    """The present answer to each `env` in the requirement."""
    from ...requirements.software import Env

    variables = (atom for atom, _ in requirement.atoms() if isinstance(atom, Env))
    return tuple(Query(variable, variable.holds()) for variable in variables)


def written_code(function: Any) -> CodeType | None:
    """The code of the function under its decorators; None if it is under a cache."""
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function):
        return None
    # parameterized.expand names the original as pytest reads it, in `place_as`.
    inner = vars(function).get("__wrapped__") or vars(function).get("place_as")
    return written_code(inner) if inner else function.__code__


@lru_cache(maxsize=256)
def _code_within(_identity: int, code: CodeType | None) -> frozenset[int]:
    """The ids of this code and of the code nested in it. Equal code may stand in two files."""
    if code is None:
        return frozenset()
    nested = (one for one in code.co_consts if isinstance(one, CodeType))
    return frozenset([id(code)]).union(*(_code_within(id(one), one) for one in nested))


def _file_being_imported(caller: FrameType | None) -> str | None:
    while caller and caller.f_code.co_name != "<module>":
        caller = caller.f_back
    is_program = not caller or caller.f_globals.get("__name__") in ("__main__", "__channelexec__")
    return caller.f_globals.get("__file__") if caller and not is_program else None
