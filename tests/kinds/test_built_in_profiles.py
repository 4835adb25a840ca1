"""The built-in profiles describe the cards that they are named after."""

from pathlib import Path

import amd
import pytest
from drivers import H100

import pytest_hwgate as hw
from pytest_hwgate.profiles import load_profile

KINDS = hw.Registry().kinds
# From the vendors' tables of compute capabilities and LLVM targets.
ARCHS = {
    "cuda": "t4 sm_75 v100 sm_70 a100 sm_80 a10g sm_86 l4 sm_89 rtx4090 sm_89 h100 sm_90 "
    "h200 sm_90 b200 sm_100 b300 sm_103 rtx5090 sm_120 gb10 sm_121 orin sm_87",
    "rocm": "mi250x gfx90a mi300x gfx942 rx7900xtx gfx1100",
    "metal": "m2max apple8",
}


@pytest.mark.parametrize("kind", ARCHS)
def test_architectures(kind):
    devices = {
        name: load_profile(name, KINDS, Path())[1][kind].devices for name in KINDS[kind].profiles
    }
    assert " ".join(f"{name} {one.arch}" for name, (one,) in devices.items()) == ARCHS[kind]


def test_hosts():
    hosts = {
        name: load_profile(name, KINDS, Path())[1]["cpu"].devices[0]
        for name in ("h100", "gb10", "m2max")
    }
    assert [(host.attrs["os"], host.arch) for host in hosts.values()] == [
        *(("linux", "x86_64"), ("linux", "aarch64"), ("macos", "aarch64"))
    ]


def device_of(profile, kind):
    return load_profile(profile, KINDS, Path())[1][kind].devices[0]


@pytest.mark.parametrize(
    ("profile", "kind", "has", "lacks"),
    [
        ("mi250x", "rocm", 65520 << 20, 64 << 30),
        ("mi300x", "rocm", 206141652992, 192 << 30),
        ("rx7900xtx", "rocm", 25753026560, 24 << 30),
        ("rtx4090", "cuda", 23.635 * 2**30, 23.645 * 2**30),
    ],
)
def test_memory_is_what_a_real_card_reports_and_not_the_round_figure(profile, kind, has, lacks):
    assert has <= device_of(profile, kind).total_memory < lacks


def test_cuda_profile_has_what_the_probe_reports(project):
    project.cuda(H100)
    (found,) = project.detect("cuda")["devices"]
    del found["version"], found["driver_version"]  # These belong to a runner, not to its card.
    assert device_of("h100", "cuda").to_data() == found


@pytest.mark.real_software
def test_rocm_profile_has_what_the_real_hip_reports(project):
    project.real_rocm(amd.RADEON)
    assert [device_of("rx7900xtx", "rocm").to_data()] == project.detect("rocm")["devices"]
