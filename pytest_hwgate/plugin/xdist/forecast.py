"""What a worker tells the controller when it has collected."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# A test goes where it gets furthest. An error outranks a skip, lest a skip hide a fault.
# It MAY_RUN where the devices would do, and the modules or facts that it needs were not judged.
SKIPS, ERRS, MAY_RUN, RUNS = range(4)


class WorkerForecast(NamedTuple):
    """Sent as JSON. A list with an entry per test follows the order of the worker's collection."""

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
    shortfalls: list[list[str]] | None = None
    broken: Sequence[str] = ()
    devices: Mapping[str, str] = {}
    notices: Sequence[str] = ()
    record: dict[str, Any] | None = None
    recorded_ids: Mapping[str, str] = {}  # Where they differ from those that xdist reports.
