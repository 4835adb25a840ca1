"""ROCm on a real Windows Python under Wine, with a stand-in HIP."""

import json

import amd
import platforms
import pytest
from amd import RADEON, RYZEN

pytestmark = platforms.marks


@pytest.mark.parametrize(
    ("gpus", "folder", "env", "state"),
    [
        ([RADEON], None, {}, "available"),
        ([RADEON], None, {"HIP_VISIBLE_DEVICES": "-1"}, "hidden"),
        ([RYZEN, RADEON], None, {}, "available"),
        ([RYZEN], None, {}, "absent"),
        ([RYZEN], None, {"HWGATE_TARGETS": "cpu,rocm"}, "available"),
        ([RYZEN], "sdk/bin", {"HIP_PATH": "sdk"}, "available"),
        ([RYZEN], "site/_rocm_sdk_core/bin", {"PYTHONPATH": "site"}, "available"),
    ],
)
def test_laptops_own_gpu_is_used_only_when_asked_for(windows, wine, gpus, folder, env, state):
    # With no folder, HIP is where the display driver puts it.
    folder = windows.path / folder if folder else wine.system32
    folder.mkdir(parents=True, exist_ok=True)
    wine.build("hip.c", folder / "amdhip64_6.dll")
    run = windows.hwgate("detect", "--json", STANDIN_AMD_GPUS=amd.listing(gpus), **env)
    runtime = json.loads(run.stdout)["runtimes"]["rocm"]
    assert runtime["state"] == state
    if state == "available":
        found = [(device["arch"], device["total_memory"]) for device in runtime["devices"]]
        assert found == [(gpu.arch, gpu.memory) for gpu in gpus]


# Each worker notes the cards that HIP lists for it, by the numbers in their names.
NOTE_CARDS = """
import os, pathlib
from pytest_hwgate.probes import rocm

if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    pathlib.Path(worker).write_text("".join(device["name"][-1] for device in rocm.probe()))
"""


@pytest.mark.parametrize(
    ("first", "env", "seen"),
    [
        (RADEON, {}, ["012", "12"]),
        (RADEON, {amd.HIP: "2,0"}, ["02", "2"]),
        (RYZEN, {amd.ROCR: "2,1,0"}, ["12", "2"]),
    ],
)
def test_spread_gives_each_worker_another_card_and_loses_no_test(windows, wine, first, env, seen):
    wine.build("hip.c", wine.system32 / "amdhip64_6.dll")
    gpus = [gpu._replace(name=f"card {n}") for n, gpu in enumerate([first, RADEON, RADEON])]
    windows.write("conftest.py", NOTE_CARDS)
    windows.suite(f"""
        @pytest.mark.parametrize("repeat", range(4))
        @pytest.mark.requires_rocm(count={len(seen[0])})
        def test_all_cards(repeat): pass
    """)
    run = windows.run("-n2", "--hw-spread", STANDIN_AMD_GPUS=amd.listing(gpus), **env)
    assert [(windows.path / f"gw{n}").read_text() for n in range(2)] == seen
    assert len(run.named("passed")) == 4


@pytest.mark.parametrize(("variable", "state"), [(amd.ROCR, "absent"), (amd.HIP, "hidden")])
def test_rocrs_mask_is_not_why_there_is_no_device(windows, wine, variable, state):
    wine.build("hip.c", wine.system32 / "amdhip64_6.dll")
    run = windows.hwgate("detect", "--json", **{variable: "-1"})
    assert json.loads(run.stdout)["runtimes"]["rocm"]["state"] == state


def test_later_hip_is_found(windows, wine):
    wine.build("hip.c", wine.system32 / "amdhip64_12.dll")
    assert windows.detect("rocm", STANDIN_AMD_GPUS=amd.listing([RADEON]))["state"] == "available"
