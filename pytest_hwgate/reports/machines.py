"""Describes hardware, and gives the body of --hw-report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ..hardware.machine import Runtime
from ..hardware.target import Target
from ..text import format_size, plain
from .layout import Reason, cut, reason_lines
from .record import BODY_RAN, Record, RecordedMachine
from .rendering import aligned


def machine_lines(runtimes: Mapping[str, Runtime]) -> list[str]:
    rows = []
    for kind, runtime in runtimes.items():
        details = [*map(_device_line, runtime.devices), *filter(None, [runtime.detail])] or [""]
        rows.append([kind, runtime.state, details[0]])
        rows += [["", "", detail] for detail in details[1:]]
    return aligned(rows)


def _device_line(device: Target) -> str:
    attrs = device.attrs
    parts = [
        f"{device} {device.describe()}",
        attrs.get("platform") and f"platform {attrs['platform']}",
        device.type not in (None, "gpu", device.kind) and f"type {device.type}",
        device.total_memory and format_size(device.total_memory, "GiB"),
        attrs.get("version") and f"API {attrs['version']}",
        attrs.get("driver_version") and f"driver {attrs['driver_version']}",
    ]
    return ", ".join(str(part) for part in parts if part)


def worker_lines(machines: Sequence[RecordedMachine]) -> Iterator[str]:
    """What all of a run's workers have, and then where they differ."""
    common = {
        kind: runtime
        for kind, runtime in machines[0].runtimes.items()
        if all(machine.runtimes.get(kind) == runtime for machine in machines)
    }
    yield from machine_lines(common)
    for runtimes, workers, *_ in _by_worker(machines) if len(machines) > 1 else ():
        yield f"on {', '.join(workers)}:"
        own = {kind: runtime for kind, runtime in runtimes.items() if kind not in common}
        yield from (f"  {line}" for line in machine_lines(own))


def hardware_summary(machines: Sequence[RecordedMachine]) -> str:
    parts = []
    for kind in dict.fromkeys(kind for machine in machines for kind in machine.runtimes):
        views: dict[str, list[str]] = defaultdict(list)
        for runtimes, workers, *_ in _by_worker(machines):
            views[runtimes[kind].in_brief() if kind in runtimes else "absent"] += workers
        texts = [
            f"{view} on {', '.join(workers)}" if workers and len(views) > 1 else view
            for view, workers in views.items()
        ]
        if not set(views) <= {"absent", "disabled"}:
            parts.append(f"{kind}: {' / '.join(texts)}")
    if devices := " / ".join(sorted({machine.device for machine in machines} - {""})):
        parts.append(f"the run's device: {devices}")
    return "; ".join(parts) or "unknown"


def _by_worker(machines: Sequence[RecordedMachine]) -> list[RecordedMachine]:
    return sorted(machines, key=lambda machine: machine.workers)


_MOST_REASONS = 3


def run_lines(record: Record, preview: bool, verbose: bool) -> Iterator[str]:
    yield from worker_lines(record.machines)
    yield ""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: dict[str, Counter[Reason]] = defaultdict(Counter)
    for result, count in Counter(test.result for test in record.tests).items():
        if result.requirement:
            what = "ran" if result.outcome in BODY_RAN else result.fate
            tallies[result.requirement][what] += count
            if result.reason:
                what = "ran only in part" if what == "ran" else what
                reasons[result.requirement][Reason(what, why=result.reason)] += count
    if not tallies:
        yield "no test is gated"
        return
    usual = ["would run", "would skip", "would error"] if preview else ["ran", "skipped", "errored"]
    heads = usual + sorted({what for tally in tallies.values() for what in tally} - {*usual})
    rows = [[text, *(str(tally[what]) for what in heads)] for text, tally in tallies.items()]
    head, *lines = aligned([["requirement", *heads], *rows], has_figures=True)
    yield head
    for requirement, line in zip(tallies, lines, strict=True):
        yield line
        why = reason_lines(reasons[requirement])
        for reason in why if verbose else cut(why, _MOST_REASONS, "reason"):
            yield plain(f"    {reason}")
