"""The newest devices and libraries, and made-up ones that no table of ours has."""

import shutil

import pytest
from amd import MI300X, RADEON, RYZEN, AmdGpu
from drivers import gpu
from intel import EXPECTED, MASK, level_zero
from pci_bus import PciBus, probe

UNKNOWN = "we do not know"
ARC, CRESCENT_ISLAND, FUTURE = 0xE20B, 0x674C, 0xF1F0
SLOT, ON_THE_CPU = "0000:03:00.0", "0000:00:02.0"
DISPLAY, ACCELERATOR = 0x030000, 0x120000


def amd_gpu(project, arch):
    project.rocm(RADEON)
    project.env["STANDIN_AMD_GPUS"] = project.env["STANDIN_AMD_GPUS"].replace(RADEON.arch, arch)


def has_and_lacks(project, kind, features):
    """A feature that we do not know about is in neither."""
    gates = [f"{sign}{kind}(supports={name!r})" for sign in ("", "~") for name in features]
    outcomes, _ = project.gate(*gates)
    assert set(outcomes) <= {"passed", "skipped"}
    halves = outcomes[: len(features)], outcomes[len(features) :]
    return [
        " ".join(name for name, own in zip(features, half, strict=True) if own == "passed")
        for half in halves
    ]


@pytest.mark.parametrize(
    ("arch", "has", "lacks"),
    [
        ("gfx1151", "bf16", "fp8 fp4 tf32"),
        ("gfx1170", "bf16 fp8", "fp4 tf32"),
        ("gfx1171", "bf16 fp8", "fp4 tf32"),
        ("gfx1250", "bf16 fp8 fp4", "tf32"),
        ("gfx1250-strict", "bf16 fp8 fp4", "tf32"),
        # Made up. A family keeps what it has, and may gain the rest.
        ("gfx90f", "bf16", ""),
        ("gfx94f", "bf16 fp8 tf32", ""),
        ("gfx1190", "bf16", ""),
        ("gfx120f", "bf16 fp8", ""),
        ("gfx125f-early", "bf16 fp8 fp4", ""),
        ("gfx14000", "bf16", ""),
    ],
)
def test_amds_features(project, arch, has, lacks):
    amd_gpu(project, arch)
    assert has_and_lacks(project, "rocm", ["bf16", "fp8", "fp4", "tf32"]) == [has, lacks]


@pytest.mark.parametrize(("arch", "strict"), [("gfx1250-strict", "passed"), ("gfx1250", "skipped")])
def test_early_silicon_meets_its_architectures_gates(project, arch, strict):
    amd_gpu(project, arch)
    assert project.detect("rocm")["devices"][0]["arch"] == arch
    names = ["gfx1250", "gfx125?", "gfx1250-strict", "gfx1251", "gfx1250-strcit"]
    outcomes, _ = project.gate(*(f"rocm({name!r})" for name in names))
    assert outcomes == ["passed", "passed", strict, "skipped", "error"]


@pytest.mark.parametrize(
    ("card", "env", "state", "is_unknown"),
    [
        (AmdGpu(130500), {}, "absent", True),
        (AmdGpu(90600), {}, "absent", True),
        (AmdGpu(130500), EXPECTED, "broken", False),
        (AmdGpu(120500), {}, "broken", False),
        (AmdGpu(110700), {}, "absent", False),
        (RYZEN, {}, "absent", False),
    ],
)
def test_amd_gpu_without_hip(project, card, env, state, is_unknown):
    project.rocm(card, hip=None)
    answer = probe(project, "rocm", **env)
    assert answer["state"] == state
    assert (UNKNOWN in answer["detail"]) == is_unknown


@pytest.mark.parametrize("variable", ["ROCM_PATH", "LD_LIBRARY_PATH"])
@pytest.mark.parametrize("major", [10, 27])
def test_later_hip_is_found(project, variable, major):
    project.rocm(RADEON)
    folder, _, rest = project.env["LD_LIBRARY_PATH"].partition(":")
    project.env["LD_LIBRARY_PATH"] = rest
    copy = project.write(f"rocm/lib/libamdhip64.so.{major}", "")
    shutil.copy(f"{folder}/libamdhip64.so.6", copy)
    value = "rocm" if variable == "ROCM_PATH" else f"{copy.parent}:{rest}"
    assert project.detect("rocm", **{variable: value})["state"] == "available"


@pytest.mark.parametrize(("card", "state"), [(RYZEN, "absent"), (MI300X, "broken")])
def test_later_hip_that_has_dropped_our_call(project, card, state):
    project.rocm(card, hip=None)
    project.library("hip.c", "libamdhip64.so.12", "-DROCM_5", "-DLATER")
    answer = probe(project, "rocm")
    assert answer["state"] == state
    assert "newer than we know" in answer["detail"]


@pytest.mark.real_software
@pytest.mark.parametrize(
    ("version", "has", "lacks"),
    [
        ("12.55", "bf16", "tf32"),
        ("35.11", "bf16 tf32", ""),
        ("12.99", "bf16", ""),
        ("20.9", "bf16 tf32", ""),
        ("100.0", "bf16 tf32", ""),
    ],
)
def test_intels_features(project, version, has, lacks):
    level_zero(project, gpu(version))
    assert has_and_lacks(project, "xpu", ["bf16", "tf32"]) == [has, lacks]


@pytest.mark.real_software
def test_intel_gpu_of_an_unknown_ip_version_is_taken_for_no_other(project):
    level_zero(project, gpu("40.2"))
    outcomes, run = project.gate("xpu", "xpu('cri')", "~xpu('cri')")
    assert outcomes == ["passed", "skipped", "skipped"]
    assert "does not report its architecture" in run.text


@pytest.mark.real_software
@pytest.mark.parametrize(
    ("card", "driver", "has_software", "env", "state"),
    [
        # Linux's driver takes Crescent Island whatever its class.
        ((SLOT, CRESCENT_ISLAND, DISPLAY), "xe", False, {}, "broken"),
        ((SLOT, 0x6750, ACCELERATOR), None, False, {}, "broken"),
        ((SLOT, CRESCENT_ISLAND, ACCELERATOR), "xe", True, {MASK: "1"}, "hidden"),
        ((SLOT, CRESCENT_ISLAND, ACCELERATOR), "vfio-pci", False, {}, "absent"),
        ((SLOT, ARC, DISPLAY), "xe", False, {}, "absent"),
        ((SLOT, FUTURE, DISPLAY), "xe", False, {}, "unknown"),
        ((SLOT, FUTURE, ACCELERATOR), "xe", False, {}, "unknown"),
        ((SLOT, FUTURE, ACCELERATOR), "xe", True, {}, "broken"),
        (("0000:00:0b.0", FUTURE, ACCELERATOR), "intel_vpu", True, EXPECTED, "absent"),
        ((ON_THE_CPU, FUTURE, DISPLAY), "xe", True, {}, "absent"),
        # An unknown card may have a second tile.
        ((SLOT, FUTURE, DISPLAY), "xe", True, {MASK: "1"}, "broken"),
        ((SLOT, FUTURE, DISPLAY), "xe", True, {MASK: "-1"}, "hidden"),
        ((SLOT, FUTURE, DISPLAY), "xe", True, {MASK: "4"}, "hidden"),
        ((SLOT, ARC, DISPLAY), "xe", True, {MASK: "1"}, "hidden"),
        ((ON_THE_CPU, FUTURE, DISPLAY), "xe", True, {MASK: "1", **EXPECTED}, "hidden"),
    ],
)
def test_intel_card_that_gives_no_device(project, card, driver, has_software, env, state):
    address, model, pci_class = card
    PciBus(project).add(address, 0x8086, model, pci_class, driver=driver)
    if has_software:
        level_zero(project)
    assert state_of_xpu(project, env) == state


@pytest.mark.real_software
@pytest.mark.parametrize(
    ("models", "has_software", "env", "state"),
    [
        ([CRESCENT_ISLAND], False, {}, "broken"),
        ([0x4F80], True, {}, "broken"),  # An early Alchemist.
        ([0xB080], True, {}, "absent"),  # Panther Lake
        ([FUTURE], True, {}, "unknown"),
        ([FUTURE], False, EXPECTED, "unknown"),
        ([FUTURE], True, EXPECTED, "broken"),
        ([0xFD80, FUTURE], True, {}, "unknown"),
    ],
)
def test_intel_card_in_windows_list(project, models, has_software, env, state):
    project.rocm(hip=None, kfd=False)
    project.library("dxcore.c", "libdxcore.so")
    project.env["STANDIN_ADAPTERS"] = " ".join(f"8086:{model:x}" for model in models)
    if has_software:
        level_zero(project)
    assert state_of_xpu(project, env) == state


def state_of_xpu(project, env):
    answer = probe(project, "xpu", **env)
    if answer["state"] == "absent" and f"{UNKNOWN} model 0x{FUTURE:X}" in answer["detail"]:
        return "unknown"
    assert UNKNOWN not in answer["detail"]
    return answer["state"]


def test_later_vulkan_is_asked_what_the_latest_is(project):
    project.library("vulkan.c", "libvulkan.so.1")
    today = project.detect("vulkan")["devices"][0]
    project.library("vulkan_future.c", "libvulkan.so.1")
    assert project.detect("vulkan")["devices"][0] == {**today, "version": "2.7.280"}
    assert project.gate("vulkan(version='>=1.3', supports='int8')")[0] == ["passed"]
