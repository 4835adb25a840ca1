"""The scheduler that xdist gets through `pytest_xdist_make_scheduler`."""

import contextlib
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import pytest

from .internals import Restarts, is_stopping
from .routing import Key, Routes, WorkerTests

# Large enough to make messages rare, and small enough for -x to stop a run soon.
_SECONDS_AHEAD, _MOST_TESTS_AHEAD = 0.2, 256


class DeferredChoice:
    """Stands for xdist's own scheduler, unless the workers turn out to need routing.

    xdist asks for a scheduler before any worker has collected.
    """

    def __init__(self, stock: object) -> None:
        self.choose(stock)

    def choose(self, scheduler: object) -> None:
        vars(self)["_chosen"] = scheduler

    def __getattribute__(self, name: str) -> Any:
        # `__class__` too, which xdist prints.
        own = name in ("choose", "__dict__")
        return super().__getattribute__(name) if own else getattr(vars(self)["_chosen"], name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(vars(self)["_chosen"], name, value)


class RoutingScheduler:
    """xdist's scheduler protocol, over `Routes`."""

    def __init__(
        self,
        config: pytest.Config,
        restarts: Restarts,
        seats: int,
        seat_of: Callable[[Any], int],
        collection_of: Callable[[Any], WorkerTests],
    ) -> None:
        self.config = config  # As on the stock schedulers; pytest-rerunfailures reads it.
        self._restarts = restarts
        self._most_ahead = config.getoption("maxschedchunk") or _MOST_TESTS_AHEAD
        self._seats = seats
        self._seat_of = seat_of
        self._collection_of = collection_of
        self._routes: Routes | None = None
        self._sent: dict[Any, deque[Key]] = {}
        self._ready: dict[Any, WorkerTests] = {}
        self._latest: dict[int, WorkerTests] = {}
        self._awaited: set[int] = set()  # Seats whose worker crashed, and will be replaced.

    def take_over(self, nodes: Sequence[Any], collected: Sequence[Any]) -> None:
        """Takes the workers of the stock scheduler, which has not yet handed anything out."""
        for node in nodes:
            self.add_node(node)
        for node in collected:
            if node in self._sent:
                self.add_node_collection(node, ())
        self._restarts.on_failure(self._give_up_on)

    def _give_up_on(self, node: Any) -> None:
        self._awaited.discard(self._seat_of(node))
        self._reroute()

    @property
    def total(self) -> int:
        return self._routes.total if self._routes else 0

    def abandoned(self) -> list[tuple[str, str]]:
        """The id and file of each test that no worker was left for."""
        routes = self._routes
        keys = routes.stranded + routes.waiting() if routes else []
        return [(key[0], routes.files[key]) for key in keys if routes]

    @property
    def nodes(self) -> list[Any]:
        return list(self._sent)

    @property
    def collection_is_completed(self) -> bool:
        return len(self._latest) == self._seats

    @property
    def has_pending(self) -> bool:
        return bool(self._routes and self._routes.count()) or any(self._sent.values())

    @property
    def tests_finished(self) -> bool:
        # A worker holds back its last test until it is told to stop.
        nothing_waits = self._routes is not None and not self._routes.count()
        return nothing_waits and all(len(sent) < 2 for sent in self._sent.values())

    def add_node(self, node: Any) -> None:
        self._sent[node] = deque()

    def add_node_collection(self, node: Any, _ids: Sequence[str], _groups: object = None) -> None:
        seat = self._seat_of(node)
        self._latest[seat] = self._ready[node] = self._collection_of(node)
        self._awaited.discard(seat)

    def schedule(self) -> None:
        self._routes = self._routes or Routes(self._latest)
        self._reroute()

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        self._sent[node].popleft()
        ahead = int(_SECONDS_AHEAD / max(duration, 1e-6))
        self._feed(node, max(2, min(ahead, self._most_ahead)))

    def mark_test_pending(self, item: str) -> None:
        self._reroute([(item, 0)])

    def remove_pending_tests_from_node(self, node: Any, indices: Sequence[int]) -> None:
        raise NotImplementedError("no test is ever stolen")

    def remove_node(self, node: Any) -> str | None:
        sent = self._sent.pop(node)
        self._ready.pop(node, None)
        if not sent and is_stopping(node):
            return None
        crashed = sent.popleft()[0] if sent else None
        if self._restarts.will_replace_the_next():
            self._awaited.add(self._seat_of(node))
            self._reroute(sent)
        else:
            # xdist now stops every worker, so each gets all that it is still to run.
            self._awaited.clear()
            self._reroute(sent)
            while self._routes and self._routes.count():
                for other in self._working():
                    self._send(other, self._routes.take(self._seat_of(other)))
        return crashed

    def _working(self) -> list[Any]:
        return [node for node in self._ready if not is_stopping(node)]

    def _reroute(self, returned: Sequence[Key] = ()) -> None:
        if self._routes:
            working = set(map(self._seat_of, self._working()))
            seats = (working | self._awaited) & self._latest.keys()
            self._routes.reroute({seat: self._latest[seat] for seat in seats}, returned)
            # One at a time first, so that a short run still uses every worker.
            for most in (1, 2):
                for node in self._ready:
                    self._feed(node, most)

    def _feed(self, node: Any, most: int) -> None:
        if is_stopping(node) or self._routes is None:
            return
        seat = self._seat_of(node)
        share = max(2, self._routes.count(seat) // (4 * self._seats))
        wanted = min(most, share)
        if len(self._sent[node]) <= wanted // 2:
            keys: list[Key] = []
            while len(self._sent[node]) + len(keys) < wanted and (unit := self._routes.take(seat)):
                keys += unit
            self._send(node, keys)
        if not self._routes.count(seat):
            node.shutdown()

    def _send(self, node: Any, keys: list[Key]) -> None:
        if keys:
            self._sent[node] += keys
            with contextlib.suppress(OSError):  # It just died; `remove_node` takes them back.
                node.send_runtest_some([self._ready[node].index[key] for key in keys])
