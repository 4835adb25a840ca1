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
