"""Decides which workers may run which tests. It knows nothing of xdist's machinery."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

# A test's id, and which of its repeats it is: --keep-duplicates collects an id twice.
type Key = tuple[str, int]


class WorkerTests:
    """One worker's tests, and how far each would get there."""

    def __init__(self, ids: Sequence[str], forecast: WorkerForecast, dist: str) -> None:
        self.ids, self.forecast, self._dist = ids, forecast, dist
        seen: Counter[str] = Counter()
        self.index: dict[Key, int] = {}
        for index, nodeid in enumerate(ids):
            self.index[nodeid, seen[nodeid]] = index
            seen[nodeid] += 1

    def level(self, key: Key) -> int:
        if key not in self.index:
            return SKIPS - 1
        if self.forecast.levels is None:  # It met no gate, or has no hwgate to judge one with.
            return RUNS if self.forecast.has_plugin else SKIPS
        return self.forecast.levels[self.index[key]]

    def ancestors_of(self, key: Key) -> tuple[str, ...]:
        parents = self.forecast.parents
        return tuple(self.forecast.ancestors[parents[self.index[key]]]) if parents else ()

    def file_of(self, key: Key) -> str:
        parents = self.forecast.parents
        return self.forecast.files[parents[self.index[key]]] if parents else ""

    def scope(self, key: Key) -> object:
        """What --dist keeps together on one worker."""
        if self._dist == "loadfile":
            return self.file_of(key) or key
        if self._dist == "loadscope":
            return self.ancestors_of(key)[-1:] or key
        return (self.forecast.groups and self.forecast.groups[self.index[key]]) or key


def unexplained_difference(collections: Sequence[WorkerTests]) -> str | None:
    """An id that some worker lacks for no reason that its hardware or software gives."""
    everything = {nodeid: one for one in collections for nodeid in one.ids}
    by_target = {one.ids[index] for one in collections for index in one.forecast.device_cases}
    for collection in collections:
        explained = {*collection.ids, *collection.forecast.deselected, *by_target}
        explained.update(collection.forecast.left_out)
        uncollected = set(collection.forecast.uncollected)
        for nodeid, owner in everything.items():
            if nodeid not in explained and uncollected.isdisjoint(owner.ancestors_of((nodeid, 0))):
                return nodeid
    return None


class Routes:
    """The tests that are not yet handed out, queued by the seats that may take them."""

    def __init__(self, collections: Mapping[int, WorkerTests]) -> None:
        self.stranded: list[Key] = []
        self._queues: dict[frozenset[int], deque[list[Key]]] = {}
        self._waiting: Counter[frozenset[int]] = Counter()
        self._needed: dict[Key, int] = {}
        self._scopes: dict[Key, object] = {}
        self.files: dict[Key, str] = {}
        for collection in collections.values():
            for key in collection.index:
                self._needed[key] = max(self._needed.get(key, SKIPS), collection.level(key))
                self._scopes[key], self.files[key] = collection.scope(key), collection.file_of(key)
        self._order = {key: place for place, key in enumerate(self._needed)}
        self.total = len(self._needed)
        self.reroute(collections, self._needed)

    def waiting(self) -> list[Key]:
        return [key for queue in self._queues.values() for unit in queue for key in unit]

    def count(self, seat: int | None = None) -> int:
        return sum(count for seats, count in self._waiting.items() if seat is None or seat in seats)

    def reroute(self, collections: Mapping[int, WorkerTests], returned: Iterable[Key] = ()) -> None:
        """Queues all that is left anew, for the seats that are still open."""
        scopes: dict[object, dict[Key, frozenset[int]]] = {}
        keys = sorted([*self.waiting(), *self.stranded, *returned], key=self._order.__getitem__)
        self._queues, self._waiting, self.stranded = {}, Counter(), []
        for key in keys:
            seats = frozenset(
                s for s, one in collections.items() if one.level(key) >= self._needed[key]
            )
            if seats:
                scopes.setdefault(self._scopes[key], {})[key] = seats
            else:
                self.stranded.append(key)
        for tests in scopes.values():
            for seats, unit in _split(tests):
                self._queues.setdefault(seats, deque()).append(unit)
                self._waiting[seats] += len(unit)
        # A worker starts on what the fewest others could take off its hands.
        self._queues = dict(sorted(self._queues.items(), key=lambda entry: len(entry[0])))

    def take(self, seat: int) -> list[Key]:
        for seats, queue in self._queues.items():
            if queue and seat in seats:
                self._waiting[seats] -= len(queue[0])
                return queue.popleft()
        return []


def _split(tests: Mapping[Key, frozenset[int]]) -> Iterable[tuple[frozenset[int], list[Key]]]:
    """Divides a scope among workers, only if no one of them can run all of it."""
    parts: list[frozenset[int]] = []
    for seats in sorted(dict.fromkeys(tests.values()), key=len):
        shared = next((place for place, part in enumerate(parts) if part & seats), None)
        if shared is None:
            parts.append(seats)
        else:
            parts[shared] &= seats
    units: dict[frozenset[int], list[Key]] = {}
    for key, seats in tests.items():
        units.setdefault(next(part for part in parts if part <= seats), []).append(key)
    return units.items()


# A test goes where it gets furthest. An error outranks a skip, lest a skip hide a fault.
# It MAY_RUN where the devices would do, and the modules or facts that it needs were not judged.
SKIPS, ERRS, MAY_RUN, RUNS = range(4)


class WorkerForecast(NamedTuple):
    """What a worker tells the controller, as JSON. Lists follow the order of its collection."""

    has_plugin: bool = False
    uses_gates: bool = False
    levels: list[int] | None = None  # Whether each test would run, error or skip there.
    # For each test, its place in `ancestors`: the ids of its folders, its file and its classes.
    parents: Sequence[int] = ()
    ancestors: Sequence[list[str]] = ()
    files: Sequence[str] = ()  # The file among each of `ancestors`.
    groups: list[str | None] | None = None
    # Why this collection may differ from another worker's.
    device_cases: Sequence[int] = ()
    deselected: Sequence[str] = ()
    left_out: Mapping[str, str] = {}
    uncollected: Sequence[str] = ()
    # For the controller's guard, summary and record.
    usage_error: str | None = None
    checks: Sequence[tuple[bool, Sequence[str]]] = ()
    faults: Sequence[str] = ()
    devices: Mapping[str, str] = {}
    notices: Sequence[str] = ()
    record: dict[str, Any] | None = None
    recorded_ids: Mapping[str, str] = {}  # Where they differ from those that xdist reports.
