"""Times whole processes, in alternating pairs so that drift hits both sides alike."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from environments import python_of

_MOST_PAIRS, _SECONDS_PER_ROW = 41, 6
_FEWEST_PAIRS = int(os.environ.get("BENCHMARK_PAIRS", "3"))  # More, for a noisy machine.


class Sample(NamedTuple):
    seconds: float
    mebibytes: float


class Command(NamedTuple):
    environment: str
    folder: Path
    arguments: tuple[str, ...]
    expect: str  # In its output, so that a run which did the wrong work is not timed.
    variables: tuple[tuple[str, str], ...] = ()

    def run(self) -> Sample:
        variables = {**os.environ, **dict(self.variables), "PYTHONPATH": str(Path(__file__).parent)}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        command = [python_of(self.environment), "-m", *self.arguments]
        # To a file: reading a pipe would compete for a core.
        with open(self.folder / "output.log", "w+") as log:
            start = time.perf_counter()
            subprocess.run(command, cwd=self.folder, env=variables, stdout=log, stderr=log)
            seconds = time.perf_counter() - start
            log.seek(0)
            output = log.read()
        if not re.search(self.expect, output):
            sys.exit(f"{command} did not print {self.expect!r}:\n{output[-2000:]}")
        peak = re.search(r"VmHWM:\s*(\d+)", output)
        return Sample(seconds, int(peak[1]) / 1024 if peak else 0)


def pytest_run(
    environment: str, folder: Path, expect: str, *options: str, **variables: str
) -> Command:
    arguments = ("pytest", "-q", "-p", "peak_memory", *options)
    return Command(environment, folder, arguments, expect, tuple(variables.items()))


def heading(title: str) -> None:
    print(f"\n## {title}\n\n| Case | Our time | Its time | Ratio | Our memory | Its memory |")
    print("|---|---:|---:|---:|---:|---:|", flush=True)


def compare(label: str, ours: Command, theirs: Command | None = None) -> None:
    """One row: medians, and the median of the pairs' ratios."""
    commands = [ours, theirs] if theirs else [ours]
    warm_up = sum(command.run().seconds for command in commands)  # It writes the bytecode.
    pairs = max(_FEWEST_PAIRS, min(_MOST_PAIRS, int(_SECONDS_PER_ROW / warm_up)))
    samples: dict[Command, list[Sample]] = {command: [] for command in commands}
    for pair in range(pairs):
        for command in commands[:: -1 if pair % 2 else 1]:
            samples[command].append(command.run())
    times = [f"{median(s.seconds for s in samples[c]):.3f} s" for c in commands]
    peaks = [median(s.mebibytes for s in samples[c]) for c in commands]
    memory = [f"{peak:.0f} MiB" if peak else "" for peak in peaks]
    if theirs:
        ratios = (a.seconds / b.seconds for a, b in zip(*samples.values(), strict=True))
        cells = [*times, f"{median(ratios):.2f}", *memory]
    else:
        cells = [*times, "", "", *memory, ""]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)
