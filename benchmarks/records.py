"""Run records: their size, merging them, and --hw-covered-by. The cards are stand-ins."""

import argparse
import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

from environments import CHECKOUT
from suites import SCRATCH, write_suite
from timing import Command, compare, heading, pytest_run

CARDS = {
    "cpu": "",
    "t4": "Tesla T4|7|5|15843721216|40|65536;",
    "l4": "NVIDIA L4|8|9|23612293120|58|101376;",
    "h100": "NVIDIA H100 80GB HBM3|9|0|84942979072|132|232448;",
    "b200": "NVIDIA B200|10|0|191502876672|148|232448;",
}
# Of every 100 tests in torchao, how many need no GPU, any GPU, and each compute capability.
SHARES = {None: 27, "": 47, "'>=8.9'": 11, "'>=9.0'": 3, "'>=10.0'": 12}
GATES = [gate for gate, share in SHARES.items() for _ in range(share)]
CASES = 10


@cache
def _driver_folder() -> str:
    folder = Path(SCRATCH.name, "records-driver")
    folder.mkdir()
    source = CHECKOUT / "tests" / "standins" / "cuda.c"
    command = ["cc", "-shared", "-fPIC", "-w", source, "-o", folder / "libcuda.so.1"]
    subprocess.run(command, check=True)
    return str(folder)


def _on(tier: str, suite: Path, expect: str, *options: str) -> Command:
    variables = {"LD_LIBRARY_PATH": _driver_folder(), "STANDIN_GPUS": CARDS[tier]}
    return pytest_run("hwgate", suite, expect, *options, **variables)


def _decorator(number: int, reason: str = "") -> str:
    gate = GATES[number % len(GATES)]
    arguments = ", ".join(filter(None, [gate, reason and f"reason={reason!r}"]))
    return "" if gate is None else f"@pytest.mark.requires_cuda({arguments})"


def _thousand_tests(reason: str = "") -> Path:
    cases = f"@pytest.mark.parametrize('n', range({CASES}))"
    return write_suite(1000 // CASES, lambda n: f"{cases}\n{_decorator(n, reason)}", "n")


def _records(suite: Path, tiers: list[str], thousands: int) -> list[str]:
    """What each tier would record if the suite had that many copies of its one file."""
    names = [f"{place}-{tier}.json" for place, tier in enumerate(tiers)]
    for tier, name in zip(tiers, names, strict=True):
        _on(tier, suite, "passed", f"--hw-json={name}").run()
        data = json.loads((suite / name).read_text())
        data["tests"] = [
            [function.replace("000000", f"{copy:06}"), *rest]
            for copy in range(thousands)
            for function, *rest in data["tests"]
        ]
        (suite / name).write_text(json.dumps(data))
    return names


def record_size(_options: argparse.Namespace) -> None:
    print("\n## Size of a record of 1,000 tests\n\n| Skip reason | Bytes a test |\n|---|---:|")
    for label, reason in (("The usual one", ""), ("2,000 characters longer", "x" * 2000)):
        suite = _thousand_tests(reason)
        _on("cpu", suite, "730 skipped", "--hw-json=record.json").run()
        print(f"| {label} | {(suite / 'record.json').stat().st_size / 1000:.0f} |", flush=True)


def merging(_options: argparse.Namespace) -> None:
    heading("`hwgate merge`")
    suite = _thousand_tests()
    merge = ("hwgate_with_peak", "merge", *_records(suite, ["cpu", "t4", "l4", "h100"] * 2, 100))
    for label, extra in (("", ()), (", HTML and Markdown", ("--html=a.html", "--markdown=a.md"))):
        command = Command("hwgate", suite, (*merge, *extra), "12,000 of 73,000 gated tests")
        compare(f"8 records of 100,000 tests{label}", command)
    commands = []
    for thousands in (100, 10):
        suite = _thousand_tests()
        names = _records(suite, ["cpu", "t4", "l4", "h100"], thousands)
        for copy in range(46):
            names.append(shutil.copy(suite / names[copy % 4], suite / f"copy{copy}.json").name)
        merge = ("hwgate_with_peak", "merge", *names)
        commands.append(Command("hwgate", suite, merge, f"of {730 * thousands:,} gated tests"))
    compare("50 records of 100,000 tests, against 50 of 10,000", *commands)


def covered_by(_options: argparse.Namespace) -> None:
    heading("`--hw-covered-by` with four records of 50,000 tests, against the run without it")
    suite = _thousand_tests()
    option = f"--hw-covered-by={','.join(_records(suite, ['cpu', 't4', 'l4', 'h100'], 50))}"
    one = "test_000000.py::test_99[0]"
    compare("Running 1 test", *(_on("b200", suite, "1 passed", one, *o) for o in ([option], [])))
    for copy in range(1, 20):
        shutil.copy(suite / "test_000000.py", suite / f"test_{copy:06}.py")
    compare(
        "Collecting 20,000 of them",
        _on("b200", suite, "17600 deselected", "--collect-only", option),
        _on("b200", suite, "20000 tests collected", "--collect-only"),
    )


def tiers(_options: argparse.Namespace) -> None:
    print("\n## Runners in stages: 200 tests of 0.125 s, with torchao's shares of gates\n")
    print("| Job | `--hw-covered-by` | `-m gpu` | Ratio |\n|---|---:|---:|---:|", flush=True)
    suite = write_suite(200, _decorator, body="time.sleep(0.125)", imports="import time")
    _on("cpu", suite, "200 tests collected", "--collect-only").run()  # It writes the bytecode.
    times = {}
    for place, (tier, share) in enumerate(zip(CARDS, SHARES.values(), strict=True)):
        earlier = [f"--hw-covered-by={name}.json" for name in list(CARDS)[:place]]
        share += SHARES[None] * (tier == "t4")  # A CPU job covers no ungated test on a GPU runner.
        ours = _on(tier, suite, rf"\b{2 * share} passed", f"--hw-json={tier}.json", *earlier)
        usual = _on(tier, suite, "passed", "-m", "not gpu" if tier == "cpu" else "gpu")
        times[tier] = ours.run().seconds, usual.run().seconds
    records = [f"{tier}.json" for tier in CARDS]
    Command("hwgate", suite, ("pytest_hwgate", "merge", *records), "^OK").run()
    times["All five"] = tuple(map(sum, zip(*times.values(), strict=True)))
    for label, (seconds, against) in times.items():
        print(f"| {label} | {seconds:.1f} s | {against:.1f} s | {seconds / against:.2f} |")


SECTIONS = (record_size, merging, covered_by, tiers)
