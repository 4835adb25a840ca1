"""The CPU, with stand-ins for containers and for other systems."""

import os
import platform
import re
import shutil
import subprocess
import sys

import pytest
from drivers import GIB, need
from linux_host import container, linux

from pytest_hwgate.kinds.cpu import feature_name

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
with_shell = pytest.mark.skipif(os.name != "posix", reason="macOS's tools are shell scripts here")

SYSCTL = {
    "arm64": """
        hw.memsize: 103079215104
        hw.optional.floatingpoint: 1
        hw.optional.neon: 1
        hw.optional.armv8_crc32: 1
        hw.optional.arm.FEAT_DotProd: 1
        hw.optional.arm.FEAT_FP16: 1
        hw.optional.arm.FEAT_LRCPC2: 1
        hw.optional.arm.FEAT_PAuth: 1
        hw.optional.arm.FEAT_SHA256: 1
        hw.optional.arm.FEAT_SME: 0
        machdep.cpu.brand_string: Apple M2 Max
    """,
    "x86_64": """
        hw.memsize: 17179869184
        hw.optional.avx2_0: 1
        machdep.cpu.brand_string: Intel(R) Core(TM) i7-1068NG7
        machdep.cpu.features: FPU SSE3 SSE4.1 SSE4.2 AVX1.0
        machdep.cpu.leaf7_features: RDWRFSGS AVX2 ERMS CLFSOPT AVX512VNNI
    """,
}
VM_STAT = """
    Mach Virtual Memory Statistics: (page size of 16384 bytes)
    Pages free:                               65536.
    Pages active:                           1000000.
    Pages inactive:                          131072.
    Pages speculative:                        65536.
    Pages wired down:                        200000.
    Pages purgeable:                          70000.
"""


def mac(project, machine="arm64"):
    project.pretend_system("Darwin", machine)
    for tool, text in {"sysctl": SYSCTL[machine], "vm_stat": VM_STAT}.items():
        listing = project.write(f"{tool}.txt", text)
        project.write(f"bin/{tool}", f"#!/bin/sh\ncat {listing}").chmod(0o755)
    project.env["PATH"] = f"{project.path / 'bin'}:{project.env['PATH']}"


def windows(project, machine, *feature_numbers):
    project.pretend_system("Windows", machine)
    project.library("kernel32.c", "kernel32.dll")
    project.env["STANDIN_FEATURES"] = "".join(f" {number} " for number in feature_numbers)


def free_memory_is(project, gibibytes):
    gates = [f"cpu(free_memory='{int(gibibytes * 1024) + extra}MiB')" for extra in (0, 1)]
    return project.gate(*gates)[0] == ["passed", "skipped"]


@on_linux
def test_this_machine(project):
    (cpu,) = project.detect("cpu")["devices"]
    assert (cpu["os"], cpu["arch"]) == ("linux", platform.machine())
    assert 0 < cpu["total_memory"] <= os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert 0 < cpu["compute_units"] <= len(os.sched_getaffinity(0))
    assert project.gate("cpu(free_memory='1MB')", "cpu(memory='900TB')")[0] == ["passed", "skipped"]
    assert project.detect("cpu", PYTHON_CPU_COUNT="1")["devices"] == [cpu]


@pytest.mark.real_software
@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs x86")
def test_features_agree_with_gcc(project):
    command = [need(shutil.which("gcc"), "gcc"), "-march=native", "-###", "-E", "-xc", os.devnull]
    options = subprocess.run(command, capture_output=True, text=True).stderr
    theirs = {name: not no for no, name in re.findall(r'[ "]-m(no-)?([\w.-]+)(?=[ "])', options)}
    # The kernel keeps these from processes, or does not name them.
    unnamed = "enqcmd|hle|hreset|kl|mwaitx|pconfig|pku|ptwrite|sgx|shstk|uintr|widekl"
    theirs = {name: has for name, has in theirs.items() if not re.fullmatch(unnamed, name)}
    (cpu,) = project.detect("cpu")["devices"]
    ours = set(map(feature_name, cpu["features"]))
    assert len(theirs) > 50
    assert {name: feature_name(name) in ours for name in theirs} == theirs


@on_linux
@pytest.mark.parametrize(
    ("machine", "line", "has", "lacks"),
    [
        (
            "x86_64",
            "flags : pni sse4_1 sse4_2 erms avx avx512_vnni",
            "sse3,SSE4.1 avx512vnni +avx512_vnni crc32 ermsb",
            "avx_vnni",
        ),
        (
            "aarch64",
            "Features : fp asimd asimddp sve paca uscat ilrcpc rng frint flagm2 dcpop dcpodp",
            "neon dotprod asimddp FEAT_DotProd sve "
            "pauth lse2 rcpc-immo rand fp-armv8 fptoint altnzcv ccpp ccdp",
            "sve2",
        ),
        ("ppc64le", "cpu : POWER9, altivec supported", "altivec", "mma"),
        ("riscv64", "isa : rv64imafdcv_zba_zvfh", "m v zba zvfh", "zbb"),
        ("s390x", "features : zarch vx vxe vxe2", "vx vector vector-enhancements-2", "nnpa"),
    ],
)
def test_linux_features_in_the_kernels_and_llvms_spelling(project, machine, line, has, lacks):
    linux(project, {"/proc/cpuinfo": line}, machine)
    outcomes, run = project.gate(f"host(cpu_features={has!r})", f"cpu(supports={lacks!r})")
    assert outcomes == ["passed", "skipped"]
    assert f"without {lacks}" in run.text


@on_linux
def test_another_architectures_cpuinfo_is_not_believed(project):
    linux(project, {"/proc/cpuinfo": "model name : Xeon\nflags : aes avx2"}, "armv7l")
    (cpu,) = project.detect("cpu")["devices"]
    assert not {"name", "features"} & cpu.keys()


V1_MEMORY = {
    "memory.limit_in_bytes": 2 * GIB,
    "memory.usage_in_bytes": 3 * GIB // 2,
    "memory.stat": f"inactive_file 0\ntotal_active_file {GIB // 4}\ntotal_inactive_file {GIB // 4}",
}
V2_MEMORY = {
    "memory.max": 2 * GIB,
    "memory.current": 3 * GIB // 2,
    "memory.stat": f"anon {GIB}\nactive_file {GIB // 4}\ninactive_file {GIB // 4}",
}
V1_UNLIMITED = {
    "memory.limit_in_bytes": 2**63 - 4096,
    "cpu.cfs_quota_us": -1,
    "cpu.cfs_period_us": 100000,
}
V2_UNLIMITED = {"memory.max": "max", "cpu.max": "max 100000"}
V1_LIMITED = {**V1_MEMORY, "cpu.cfs_quota_us": 250000, "cpu.cfs_period_us": 100000}
V2_LIMITED = {**V2_MEMORY, "cpu.max": "250000 100000"}


@on_linux
@pytest.mark.parametrize(
    "groups",
    [
        pytest.param((1, V1_LIMITED, None, "/pod/job"), id="v1 with its own group mounted"),
        pytest.param((2, V2_LIMITED), id="v2"),
        pytest.param((2, V2_UNLIMITED, V2_LIMITED), id="v2 with the limit above"),
    ],
)
def test_container_limits_memory_and_cores(project, groups):
    container(project, *groups)
    (cpu,) = project.detect("cpu")["devices"]
    assert (cpu["total_memory"], cpu["compute_units"]) == (2 * GIB, 3)
    assert free_memory_is(project, 1)


@on_linux
@pytest.mark.parametrize("groups", [(1, V1_UNLIMITED), (2, V2_UNLIMITED)], ids=["v1", "v2"])
def test_container_without_limits_has_the_whole_machine(project, groups):
    container(project, *groups)
    (cpu,) = project.detect("cpu")["devices"]
    assert (cpu["total_memory"], cpu["compute_units"]) == (64 * GIB, 8)
    assert free_memory_is(project, 48)


@with_shell
@pytest.mark.parametrize(
    ("machine", "has", "lacks"),
    [
        ("arm64", "asimd asimddp sha2 fp fphp paca ilrcpc crc crc32", "sme"),
        ("x86_64", "avx avx2 sse4_1 avx512_vnni crc32 ermsb fsgsbase clflushopt", "avx10"),
    ],
)
def test_macos(project, machine, has, lacks):
    mac(project, machine)
    gates = [
        f"host(os='Darwin', arch={machine!r}, cpu_features={has!r})",
        f"cpu(supports={lacks!r})",
    ]
    assert project.gate(*gates, "host(os='linux')")[0] == ["passed", "skipped", "skipped"]


@with_shell
def test_free_memory_on_macos(project):
    mac(project)
    assert free_memory_is(project, 4)


def test_free_memory_on_windows(project):
    windows(project, "AMD64")
    assert free_memory_is(project, 4)


def test_windows_does_not_deny_a_feature_that_it_cannot_ask_about(project):
    windows(project, "AMD64", 10, 39, 40)
    outcomes, run = project.gate(
        "host(os='windows', arch='x86_64', cpu_features='avx2') & cpu(memory='16GiB')",
        "~host(cpu_features='avx512f')",
        "~host(cpu_features='avx_vnni')",
        "~host(cpu_features='bmi2')",  # Windows 10 says no, whatever the CPU.
    )
    assert outcomes == ["passed", "passed", "skipped", "skipped"]
    assert "does not report avx_vnni" in run.text


@pytest.mark.parametrize(
    ("machine", "numbers", "has"),
    [("AMD64", [38, 60], "crc32 bmi2"), ("ARM64", [66, 67, 68, 70], "i8mm fullfp16 bf16 sme")],
)
def test_features_that_windows_11_answers_for(project, machine, numbers, has):
    windows(project, machine, *numbers)
    assert project.gate(f"host(cpu_features={has!r})")[0] == ["passed"]


def test_host_is_known_even_where_cpu_is_not_a_listed_target(project):
    gates = [f"host(arch={platform.machine()!r})", "cpu"]
    assert project.gate(*gates, args=["--hw-targets=cuda"])[0] == ["passed", "skipped"]
