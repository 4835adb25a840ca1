"""The real ROCr and HIP, listing GPUs that a stand-in for the kernel's driver describes."""

import errno
import json
import os

import pytest
from amd import GIB, MI210, MI300X, RADEON, RYZEN
from drivers import software

pytestmark = pytest.mark.real_software

HIP, ROCR, CUDA = (f"{name}_VISIBLE_DEVICES" for name in ("HIP", "ROCR", "CUDA"))
GPUS = (MI210, MI300X, RADEON)
UUID = "GPU-ac00000000000000"

# Other calls than the probe's, so that this shares none of its offsets.
ASK_HIP = """
import ctypes, json, os, sys
hip = ctypes.CDLL(sys.argv[1])
count, memory, name = ctypes.c_int(), ctypes.c_size_t(), ctypes.create_string_buffer(256)
hip.hipGetDeviceCount(ctypes.byref(count))
devices = []
for index in range(count.value):
    assert hip.hipDeviceGetName(name, 256, index) == 0
    assert hip.hipDeviceTotalMem(ctypes.byref(memory), index) == 0
    devices.append([name.value.decode(), memory.value])
print(json.dumps(devices), flush=True)
os._exit(0)
"""
ASK_PROBE = """
import json, os
from pytest_hwgate.probes import Unavailable, rocm
try: answer = rocm.probe()
except Unavailable as outcome: answer = outcome.state
print(json.dumps(answer), flush=True)
os._exit(0)
"""


def ask_hip(project, **env):
    library = software("rocm/lib/libamdhip64.so.6")
    return json.loads(project.python("-c", ASK_HIP, library, **env).stdout)


def ask_probe(project, **env):
    return json.loads(project.python("-c", ASK_PROBE, **env).stdout)


def summary(devices):
    return [[device["name"], device["total_memory"]] for device in devices]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, [0, 1, 2]),
        ({ROCR: ""}, "hidden"),
        ({ROCR: "-1"}, "hidden"),
        ({ROCR: "3"}, "hidden"),
        ({ROCR: "2,0"}, [2, 0]),
        ({ROCR: " 1 , 0"}, [1, 0]),
        ({ROCR: "1,1,0"}, [1]),
        ({ROCR: "1,9,0"}, [1]),
        ({ROCR: f"{UUID},0"}, [1, 0]),
        ({ROCR: "GPU-ac"}, [1]),
        ({HIP: ""}, "hidden"),
        ({HIP: "-1"}, "hidden"),
        ({HIP: "none"}, "hidden"),
        ({HIP: "2,0"}, [2, 0]),
        ({HIP: "1, 0"}, [1]),
        ({HIP: "1,1,0"}, [1, 0]),
        ({HIP: "1,9,0"}, [1]),
        ({HIP: "0,"}, [0]),
        ({HIP: UUID}, [1]),
        ({HIP: "GPU-a"}, [0]),
        # HIP refuses these, though whoever wrote them meant a GPU.
        ({HIP: "01"}, "broken"),
        ({HIP: " 1"}, "broken"),
        ({HIP: UUID.upper()}, "broken"),
        ({CUDA: ""}, "hidden"),
        ({CUDA: "1"}, [1]),
        ({HIP: "", CUDA: "1"}, "hidden"),
        ({HIP: "2", CUDA: "1"}, [2]),
        ({ROCR: "2,1", HIP: "1"}, [1]),
        ({ROCR: "2", HIP: "2"}, "hidden"),
        ({ROCR: "2", CUDA: "2"}, "hidden"),
        ({"GPU_DEVICE_ORDINAL": "1"}, [0, 1, 2]),
    ],
    ids=str,
)
def test_we_and_the_stand_in_agree_with_hip_on_each_mask(project, env, expected):
    project.rocm(*GPUS)
    through_stand_in = ask_probe(project, **env)
    project.real_rocm(*GPUS)
    found = ask_probe(project, **env)
    assert found == through_stand_in
    if isinstance(expected, str):
        assert (found, ask_hip(project, **env)) == (expected, [])
        return
    cards = [[GPUS[index].name, GPUS[index].memory] for index in expected]
    assert summary(found) == ask_hip(project, **env) == cards
    # --hw-spread and skip hints set a device's own entry, to get that device.
    variable, entry = found[-1]["mask"]
    assert ask_hip(project, **{**env, variable: entry}) == cards[-1:]


@pytest.mark.parametrize(
    ("env", "archs"),
    [
        ({"HSA_OVERRIDE_GFX_VERSION": "11.0.0"}, ["gfx1100", "gfx1100"]),
        ({"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}, ["gfx1030", "gfx1030"]),
        ({"HSA_OVERRIDE_GFX_VERSION_2": "10.3.0"}, ["gfx1103", "gfx1030"]),
    ],
    ids=str,
)
def test_architecture_is_the_overridden_one(project, env, archs):
    project.real_rocm(RYZEN, RADEON)
    devices = project.detect("rocm", **env)["devices"]
    assert [device["arch"] for device in devices] == archs
    assert [device["integrated"] for device in devices] == [True, False]


def test_override_that_a_conftest_sets_counts(project):
    project.real_rocm(RYZEN)
    project.write("conftest.py", "import os; os.environ['HSA_OVERRIDE_GFX_VERSION'] = '11.0.0'")
    assert project.gate("rocm('gfx1100')", "rocm('gfx1103')")[0] == ["passed", "skipped"]


def test_radeon_has_a_name(project):
    project.real_rocm(RADEON)
    assert project.gate("rocm(name='*7900*')")[0] == ["passed"]


@pytest.mark.parametrize(
    "gpus",
    [
        [RYZEN._replace(memory=110 * GIB, free=20 * GIB)],
        [
            MI300X._replace(memory=24 * GIB, free=20 * GIB, bus=5, partition=1),
            MI300X._replace(memory=24 * GIB, free=GIB, bus=5, partition=0),
        ],
    ],
    ids=["apu", "partition"],
)
def test_free_memory_is_what_hip_says(project, gpus):
    project.real_rocm(*gpus)
    gates = ["rocm(free_memory='20GiB')", "rocm(free_memory='21GiB')"]
    assert project.gate(*gates)[0] == ["passed", "skipped"]


def test_container_sees_only_the_gpus_that_it_was_given(project):
    root = project.real_rocm(*GPUS)
    os.remove(root / "dev/dri/renderD128")
    assert [device["arch"] for device in ask_probe(project)] == ["gfx942", "gfx1100"]
    assert ask_probe(project, **{HIP: "2"}) == "hidden"


def test_user_outside_the_render_group(project):
    (project.real_rocm(RADEON) / "dev/kfd.errno").write_text(str(errno.EACCES))
    runtime = project.detect("rocm")
    assert runtime["state"] == "broken"
    assert "render and video groups" in runtime["detail"]


def test_card_that_this_rocm_does_not_support_is_broken(project):
    project.real_rocm(RADEON._replace(version=130000))
    assert project.detect("rocm", **{HIP: "0"})["state"] == "broken"


def test_wsl_without_an_amd_gpu_is_absent(project):
    project.real_rocm(kfd=False)
    assert project.detect("rocm")["detail"] == "HIP has no device"


def test_systems_hip_5_is_passed_over(project):
    project.real_rocm(MI210)
    project.search_first(software("rocm-5/usr/lib/x86_64-linux-gnu"))
    assert project.detect("rocm")["state"] == "available"
    runtime = project.detect("rocm", ROCM_PATH="")
    assert runtime["state"] == "broken"
    assert "HIP 6 or later" in runtime["detail"]
