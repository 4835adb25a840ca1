"""Times every interface. Needs Linux, PoCL, lavapipe, a C compiler and no CUDA."""

import argparse
import shutil
import subprocess
from pathlib import Path

import records
from environments import CHECKOUT
from suites import SCRATCH, STYLES, mixed_suite, write_suite
from timing import Command, compare, heading, pytest_run

PEERS = ("static", "conftest", "tvm", "torch")
SMALL_AND_LARGE = (300, 12_000)


def tests(count: int) -> str:
    return "1 test" if count == 1 else f"{count:,} tests"


def skipped_param(value: str) -> str:
    return f"pytest.param({value!r}, marks={STYLES['static'].cuda})"


def mixed_run(name: str, count: int, *options: str, per_file: int = 100) -> Command:
    skipped = (count + 1) // 2
    expect = f"{count - skipped} passed, {skipped} skipped" if count > 1 else "1 skipped"
    if name == "tvm":
        expect = r"\d+ skipped"  # Its wheel is built without OpenCL, so it skips those too.
    return pytest_run(name, mixed_suite(name, count, per_file), expect, *options)


def gating(options: argparse.Namespace) -> None:
    heading("Gating, against the peers")
    for count in options.sizes:
        ours = mixed_run("hwgate", count)
        # A framework's import is a fixed cost, so only the floor matters for large suites.
        for peer in [peer for peer in options.peers if count < 10_000 or peer == "static"]:
            compare(f"{tests(count)}, {peer}", ours, mixed_run(peer, count))


def frameworks(_options: argparse.Namespace) -> None:
    heading("With PyTorch")
    ours = write_suite(1000, lambda _: "@pytest.mark.requires_gpu")
    theirs = write_suite(1000, lambda _: f"@{STYLES['torch'].cuda}", imports="import torch")
    compare(
        "1,000 tests, `hwgate_framework`, against `torch.cuda.is_available()`",
        pytest_run("hwgate-torch", ours, "1000 skipped", "--hw-framework=torch"),
        pytest_run("torch", theirs, "1000 skipped"),
    )
    others = ", ".join(map(skipped_param, ("cuda", "xpu", "mps")))
    for count in (400, 10_000):
        ours, theirs = (
            write_suite(
                count // 4,
                lambda _: "@pytest.mark.parametrize('device', DEVICES)",
                "device",
                imports=imports,
            )
            for imports in (
                "import pytest_hwgate as hw\nDEVICES = hw.torch_devices()",
                f"DEVICES = ['cpu', {others}]",
            )
        )
        expect = f"{count // 4} passed, {count * 3 // 4} skipped"
        compare(
            f"{count:,} cases, `torch_devices`, against static",
            pytest_run("hwgate-torch", ours, expect),
            pytest_run("torch", theirs, expect),
        )


def unused(_options: argparse.Namespace) -> None:
    heading("Installed but unused")
    for count in (1, 10_000):
        folder = write_suite(count, lambda _: "")
        ours = pytest_run("hwgate", folder, "passed")
        # The conftest's environment has our dependencies, and one of them brings a plugin.
        for label, other in (
            ("bare pytest", "static"),
            ("pytest and our dependencies", "conftest"),
        ):
            compare(f"{tests(count)}, {label}", ours, pytest_run(other, folder, "passed"))


def deselect(_options: argparse.Namespace) -> None:
    heading("All gated out, against skipif")
    ours, static = (
        write_suite(20_000, lambda _, n=n: f"@{STYLES[n].cuda}") for n in ("hwgate", "static")
    )
    compare(
        "20,000 tests, `--hw-deselect`",
        pytest_run("hwgate", ours, "20000 deselected", "--hw-deselect"),
        pytest_run("static", static, "20000 skipped"),
    )


def interfaces(_options: argparse.Namespace) -> None:
    heading("Other ways to gate, against static marks with the same outcomes")
    skip = f"@{STYLES['static'].cuda}"
    compound = "(hw.cuda('>=8.9', memory='{}GiB') | hw.rocm('gfx94*')) & hw.module('triton>=3')"
    sizes = "@pytest.mark.parametrize('n', [1, 2])"
    static_sizes = f"@pytest.mark.parametrize('n', [1, pytest.param(2, marks={skip[1:]})])"
    kinds = f"['cpu', 'opencl', {skipped_param('cuda')}]"
    # Label, tests per function, argument, our decorator, and the static one.
    ways = [
        (
            "`session_target`",
            3,
            "session_target",
            "",
            f"@pytest.mark.parametrize('session_target', {kinds}, scope='session')",
        ),
        ("`hw.gate`", 1, "", "@hw.gate(hw.cuda('>=9'))", skip),
        ("`target`", 3, "target", "", f"@pytest.mark.parametrize('target', {kinds})"),
        ("compound objects, 80 distinct", 1, "", f"@pytest.mark.requires_hw({compound})", skip),
        ("compound text, 80 distinct", 1, "", f'@pytest.mark.requires_hw("{compound}")', skip),
        (
            "`when=`",
            2,
            "n",
            f"{sizes}\n@pytest.mark.requires_cuda(when=lambda n: n == 2)",
            static_sizes,
        ),
        (
            "`hw.meets` in `skipif`",
            1,
            "",
            "@pytest.mark.skipif(not hw.meets('cuda'), reason='')",
            skip,
        ),
        ("`env`", 1, "", "@pytest.mark.requires_hw(hw.env('WORLD_SIZE') & hw.cpu)", skip),
    ]
    for count in SMALL_AND_LARGE:
        for label, cases, argument, decorator, static in ways:
            ours = write_suite(
                count // cases,
                lambda number, text=decorator: text.format(number % 80 + 1),
                argument,
                imports="import pytest_hwgate as hw",
            )
            theirs = write_suite(count // cases, lambda _, text=static: text, argument)
            expect = f"{count // cases} skipped"
            targets = ["--hw-targets=cpu,opencl,cuda"] if "target" in argument else []
            compare(
                f"{count:,} tests, {label}",
                pytest_run("hwgate", ours, expect, *targets),
                pytest_run("static", theirs, expect),
            )
        compare(
            f"{count:,} tests in one file",
            *(mixed_run(name, count, per_file=count) for name in ("hwgate", "static")),
        )


_OWN_NAMES = """
import pytest_hwgate as hw

@hw.fact
def has_flag(flag):
    return flag != "USE_CUDA"

def pytest_hwgate_register(registry):
    registry.add_fact(has_flag)
    backends = {"llvm": "cpu", "c": None, "nvptx": "cuda"}
    registry.add_framework("compiler", backends=backends, built_with=lambda backend: True)
"""


def own_names(_options: argparse.Namespace) -> None:
    heading("The run's device, and a project's own names, against static marks")
    flags = ("USE_CUDA", *(f"USE_{number}" for number in range(39)))
    backends = f"['llvm', 'c', {skipped_param('nvptx')}]"
    for count in SMALL_AND_LARGE:
        half = f"{count // 2} passed, {count // 2} skipped"
        gates = ("@pytest.mark.requires_cuda", "@pytest.mark.requires_hw('~cuda')")
        ours = write_suite(count, lambda number, gates=gates: gates[number % 2])
        for device in ("cpu", "auto"):
            compare(
                f"{count:,} tests, `--hw-device={device}`",
                pytest_run("hwgate", ours, half, f"--hw-device={device}"),
                mixed_run("static", count),
            )
        ours = write_suite(
            count,
            lambda number: f"@pytest.mark.requires_has_flag({flags[number % 40 * (number % 2)]!r})",
            conftest=_OWN_NAMES,
        )
        label = f"{count:,} tests, a fact with arguments"
        compare(label, pytest_run("hwgate", ours, half), mixed_run("static", count))
        ours = write_suite(count // 3, lambda _: "", "target", conftest=_OWN_NAMES)
        static = write_suite(
            count // 3, lambda _: f"@pytest.mark.parametrize('target', {backends})", "target"
        )
        expect = f"{count // 3} skipped"
        compare(
            f"{count:,} cases, a registered framework",
            pytest_run("hwgate", ours, expect, "--hw-framework=compiler"),
            pytest_run("static", static, expect),
        )


def default_targets(_options: argparse.Namespace) -> None:
    heading("`target` with no target list, against static marks with the same outcomes")
    ours = write_suite(43, lambda _: "", "target")
    for environment, absent in (
        ("hwgate", "cuda rocm metal webgpu"),
        ("hwgate-wgpu", "cuda rocm metal"),
    ):
        kinds = ("cpu", "cuda", "rocm", "opencl", "vulkan", "metal", "webgpu")
        values = ", ".join(skipped_param(k) if k in absent.split() else repr(k) for k in kinds)
        static = write_suite(
            43, lambda _, v=values: f"@pytest.mark.parametrize('target', [{v}])", "target"
        )
        expect = f"{43 * len(absent.split())} skipped"
        compare(
            f"301 cases, {'with' if 'wgpu' in environment else 'without'} wgpu",
            pytest_run(environment, ours, expect),
            pytest_run("static", static, expect),
        )


def reports(_options: argparse.Namespace) -> None:
    heading("Reports, against the same run without the option")
    for count in SMALL_AND_LARGE:
        plain = mixed_run("hwgate", count)
        for option in ("--hw-report", "--hw-json=record.json"):
            with_option = plain._replace(arguments=(*plain.arguments, option))
            compare(f"{count:,} tests, `{option.partition('=')[0]}`", with_option, plain)
        compare(
            f"{count:,} tests, `--hw-json`, against static", with_option, mixed_run("static", count)
        )
        compare(
            f"{count:,} tests, `--hw-fleet` of 4, against `--collect-only`",
            pytest_run("hwgate", plain.folder, "would run on no", "--hw-fleet=cpu,t4,a100,mi300x"),
            pytest_run("hwgate", plain.folder, f": {min(count, 100)}", "-q", "--collect-only"),
        )


def commands(_options: argparse.Namespace) -> None:
    heading("The `hwgate` command")
    compare("`detect`", Command("hwgate", Path(SCRATCH.name), ("pytest_hwgate", "detect"), "cpu:0"))
    recording = mixed_run("hwgate", 500, "--hw-json=0.json")
    recording.run()
    for copy in range(1, 10):
        shutil.copy(recording.folder / "0.json", recording.folder / f"{copy}.json")
    merge = ("pytest_hwgate", "merge", *(f"{copy}.json" for copy in range(10)))
    compare(
        "`merge`, 10 records of 500 tests", Command("hwgate", recording.folder, merge, "FAILED")
    )
    for count in SMALL_AND_LARGE:
        recording = mixed_run("hwgate", count, "--hw-json=0.json")
        recording.run()
        diff = Command(
            "hwgate", recording.folder, ("pytest_hwgate", "diff", "0.json", "0.json"), "^SAME"
        )
        compare(f"`diff`, {count:,} tests", diff)


def xdist(_options: argparse.Namespace) -> None:
    heading("Under xdist, with a stand-in CUDA driver")
    folder = Path(SCRATCH.name)
    source = CHECKOUT / "tests" / "standins" / "cuda.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-w", source, "-o", folder / "libcuda.so.1"], check=True
    )
    gpus = {"LD_LIBRARY_PATH": str(folder), "STANDIN_GPUS": "H100|9|0|84942979072|132|232448;" * 4}

    def run(suite: Path, expect: str, *options: str) -> Command:
        return pytest_run("hwgate-xdist", suite, expect, *options, **gpus)

    unlike = [f"--tx=popen//env:CUDA_VISIBLE_DEVICES={mask}" for mask in ("0", "-1")]
    for count in SMALL_AND_LARGE:
        ours = mixed_suite("hwgate", count)
        static = write_suite(count, lambda _: f"@{STYLES['static'].opencl}")
        floor = run(static, f"{count} passed", "-n2", "-p", "no:hwgate")
        compare(f"{count:,} tests, `-n2`, against static", run(ours, floor.expect, "-n2"), floor)
        compare(
            f"{count:,} tests, routed, against static",
            run(ours, floor.expect, "-d", *unlike),
            floor,
        )

    marks = "@pytest.mark.hw_exclusive\n@pytest.mark.requires_cuda"
    leased = write_suite(80, lambda _: marks, body="time.sleep(0.25)", imports="import time")
    locked = write_suite(
        80,
        lambda _: "@pytest.mark.requires_cuda",
        body="with filelock.FileLock('machine.lock', poll_interval=0.002): time.sleep(0.25)",
        imports="import time, filelock",
    )
    compare(
        "80 exclusive tests of 0.25 s on 4 GPUs, against one machine-wide lock",
        *(run(suite, "80 passed", "-n4", "--hw-spread") for suite in (leased, locked)),
    )


SECTIONS = {
    section.__name__: section
    for section in (
        *(gating, frameworks, unused, deselect, interfaces, own_names, default_targets),
        *(reports, commands, xdist, *records.SECTIONS),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 1000, 10_000, 50_000])
    options = parser.parse_args()
    with SCRATCH:
        for section in options.sections:
            SECTIONS[section](options)


if __name__ == "__main__":
    main()
