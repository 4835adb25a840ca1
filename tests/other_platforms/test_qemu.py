"""Emulated CPUs. Debian 12's QEMU shows them the host's /proc/cpuinfo, which must not count."""

import json
import shutil
import sys

import platforms
import pytest
from paths import ROOT

pytestmark = platforms.marks


def test_old_x86_cpu_skips_the_instruction_that_would_kill_it(project):
    """QEMU runs pytest's children on the host's own CPU, so a probe there would be misled."""
    project.suite("""
        import ctypes, mmap

        def execute(code):
            page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
            page.write(bytes.fromhex(code + "c3"))
            ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()

        @pytest.mark.requires_hw(hw.host(cpu_features="avx2"))
        def test_avx2(): execute("c5 fd fe c0")  # vpaddd ymm0, ymm0, ymm0

        @pytest.mark.requires_hw(hw.cpu(supports="crc32", name="Westmere*"))
        def test_crc32(): execute("f2 0f 38 f1 c0")  # crc32 eax, eax
    """)

    def run(cpu):
        qemu = platforms.program("qemu-x86_64")
        return project.execute(qemu, "-cpu", cpu, sys.executable, "-m", "pytest", "-v", "-rs")

    old = run("Westmere")
    assert old.outcomes == {"test_avx2": "skipped", "test_crc32": "passed"}
    assert "without avx2" in old.text
    assert run("Haswell").outcomes == {"test_avx2": "passed", "test_crc32": "skipped"}


@pytest.fixture
def arm(project):
    """Runs an Arm Python. The script is its sys.executable, so probes start under QEMU too."""
    prefix = platforms.installed("arm")
    qemu = f"{platforms.program('qemu-aarch64')} -L {prefix}/aarch64-conda-linux-gnu/sysroot"
    python = project.write(
        ".arm/python", f'#!/bin/sh\nexec {qemu} -0 "$0" {prefix}/bin/python "$@"'
    )
    python.chmod(0o755)
    platforms.copy_package(python.parent)
    project.env |= {"PYTHONHOME": str(prefix), "PYTHONPATH": str(python.parent)}
    project.env["QEMU_CPU"] = "neoverse-n1"
    return lambda *args, **env: project.execute(python, "-m", *args, **env)


@pytest.mark.parametrize(
    ("model", "has", "lacks"),
    [
        ("cortex-a53", "fp asimd crc32", "atomics asimddp sve"),
        ("neoverse-n1", "atomics asimddp fphp", "sve i8mm"),
        ("max", "sve sve2 i8mm bf16 sme paca", ""),
    ],
)
def test_arm_cpu_has_its_own_features_and_none_of_the_hosts(arm, model, has, lacks):
    run = arm("pytest_hwgate", "detect", "--json", "--targets=cpu", QEMU_CPU=model)
    (cpu,) = json.loads(run.stdout)["runtimes"]["cpu"]["devices"]
    assert (cpu["arch"], cpu["os"]) == ("aarch64", "linux")
    assert set(has.split()) <= set(cpu["features"])
    assert not {*lacks.split(), "sse2", "avx"} & set(cpu["features"])
    assert cpu.get("vendor") not in ("amd", "intel")


def test_examples_and_gates_on_arm(project, arm):
    shutil.copytree(ROOT / "examples", project.path, dirs_exist_ok=True)
    project.suite("""
        @pytest.mark.requires_hw(hw.host(arch="arm64", cpu_features="neon dotprod rcpc"))
        def test_dotprod(): pass

        @pytest.mark.requires_hw(hw.host(cpu_features="sve") | hw.host(cpu_features="sse2"))
        def test_sve_or_sse(): assert False
    """)
    run = arm("pytest", "-v")
    assert run.code == 0
    assert {"test_dotprod", "test_block_sum[cpu]"} <= set(run.named("passed"))
    assert {"test_sve_or_sse", "test_squares[cuda]"} <= set(run.named("skipped"))
