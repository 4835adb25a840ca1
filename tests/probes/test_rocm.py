"""ROCm detection, against a stand-in HIP and a described kernel."""

import errno
import json
import os
import shutil
import sys
import venv

import pytest
from amd import CUDA, GIB, HIP, MI210, MI300X, NODES, RADEON, ROCR, RYZEN, AmdGpu
from made_up_frameworks import made_up_torch
from paths import ROOT


def unasked(project, **env):
    """ROCm as a suite finds it that has no target list."""
    return json.loads(project.hwgate("detect", "--json", **env).stdout)["runtimes"]["rocm"]


def move_hip(project, path):
    """Takes the stand-in off the library path, and puts it at `path`."""
    folder, _, project.env["LD_LIBRARY_PATH"] = project.env["LD_LIBRARY_PATH"].partition(":")
    return shutil.copy(f"{folder}/libamdhip64.so.6", project.write(path, ""))


def test_device_is_described(project):
    project.rocm(MI210)
    (device,) = project.detect("rocm")["devices"]
    assert device == {
        "name": "AMD Instinct MI210",
        "vendor": "amd",
        "type": "gpu",
        "arch": "gfx90a",
        "total_memory": 65520 << 20,
        "compute_units": 104,
        "max_threads_per_block": 1024,
        "max_shared_memory_per_block": 65536,
        "thread_warp_size": 64,
        "integrated": False,
    }


@pytest.mark.parametrize(
    ("hip", "env", "state", "detail"),
    [
        ("", {HIP: ""}, "hidden", f"{HIP}='' hides"),
        ("", {CUDA: "-1"}, "hidden", f"{CUDA}='-1' hides"),
        ("", {ROCR: "2"}, "hidden", f"{ROCR}='2' hides"),
        ("", {ROCR: "1", HIP: "1"}, "hidden", f"{ROCR}='1' and {HIP}='1'"),
        ("", {HIP: "GPU-ff"}, "hidden", HIP),
        (100, {}, "broken", "yet the kernel lists an AMD GPU"),
        (100, {HIP: "1"}, "broken", f"with {HIP}='1'"),
        (100, {ROCR: "GPU-ac"}, "broken", "rocminfo"),
        (100, {HIP: "0", CUDA: ""}, "broken", "rocminfo"),
        (101, {}, "broken", "hipGetDeviceCount failed with code 101"),
        ("lost", {}, "broken", "hipGetDevicePropertiesR0600 failed with code 999"),
        ("abort", {}, "broken", "SIGABRT"),
        ("print", {}, "available", ""),
    ],
)
def test_state(project, hip, env, state, detail):
    project.rocm(MI210, MI300X, hip=hip)
    runtime = project.detect("rocm", **env)
    assert runtime["state"] == state
    assert detail in runtime["detail"]


@pytest.mark.parametrize(
    ("path", "text", "state", "detail"),
    [
        ("dev/kfd.errno", errno.ENOENT, "absent", "--device /dev/kfd"),
        ("dev/dri/renderD128.errno", errno.EPERM, "absent", "--device /dev/dri"),
        ("dev/kfd.errno", errno.EACCES, "broken", "render and video groups"),
        ("dev/dri/renderD128.errno", errno.EACCES, "broken", "renderD128"),
        (f"{NODES}/1/properties.errno", errno.EPERM, "absent", "no GPU"),
        (f"{NODES}/1/properties.errno", errno.EIO, "broken", "nodes/1/properties cannot be read"),
        (f"{NODES}/1/properties", "simd_count many\n", "broken", "malformed"),
        (f"{NODES}/1/properties", "", "broken", "malformed"),
        (f"{NODES}/1/properties", "simd_count 0\n", "absent", "no GPU"),
    ],
)
def test_kernel_says_why_hip_has_no_device(project, path, text, state, detail):
    (project.rocm(MI210, hip=100) / path).write_text(str(text))
    runtime = project.detect("rocm")
    assert runtime["state"] == state
    assert detail in runtime["detail"]
    assert state == "broken" or project.calls("HIP") == []


@pytest.mark.parametrize("in_render_group", [True, False])
def test_ryzen_laptop_without_rocm_skips(project, in_render_group):
    root = project.rocm(RYZEN, hip=None)
    if not in_render_group:
        (root / "dev/kfd.errno").write_text(str(errno.EACCES))
    outcomes, run = project.gate("requires_gpu", "requires_rocm")
    assert (outcomes, run.code) == (["skipped", "skipped"], 0)
    assert "(looked in Python's environment, the library path, /opt/rocm)" in run.text


@pytest.mark.parametrize(
    ("gpu", "env", "state"),
    [
        (RADEON, {}, "absent"),
        (AmdGpu(90012), {}, "absent"),  # A Ryzen 4000, whose number is next to the MI210's.
        (AmdGpu(90006, device_id=0x66AF), {}, "absent"),  # Radeon VII
        (AmdGpu(90006, device_id=0x66A1), {}, "broken"),  # MI50
        (MI210, {}, "broken"),
        (MI300X, {}, "broken"),
        (RADEON, {"ROCM_PATH": "/nonexistent"}, "broken"),
        (RADEON, {"HIP_PATH": "/nonexistent"}, "broken"),
        (RADEON, {"ROCM_PATH": ""}, "absent"),
    ],
)
def test_missing_hip_is_broken_only_where_rocm_was_meant(project, gpu, env, state):
    project.rocm(gpu, hip=None)
    runtime = unasked(project, **env)
    assert runtime["state"] == state
    assert "HIP 6 or later" in runtime["detail"]


def test_missing_hip_is_broken_if_the_target_list_names_rocm_and_there_is_an_amd_gpu(project):
    listed = ["--hw-targets=cpu,rocm"]
    assert project.gate("requires_rocm", args=listed)[0] == ["skipped"]
    project.rocm(RADEON, hip=None)
    assert project.gate("requires_rocm", args=listed)[0] == ["error"]


def test_missing_hip_is_broken_if_the_framework_is_built_for_rocm(project):
    project.rocm(RADEON, hip=None)
    made_up_torch(project)
    project.write("torch/version.py", "cuda = None\nhip = '7.0.51831'\nxpu = None")
    assert project.gate("requires_rocm", HWGATE_FRAMEWORK="")[0] == ["skipped"]
    outcomes, run = project.gate("requires_rocm")
    assert outcomes == ["error"]
    assert "there is an AMD GPU, but HIP 6 or later is not installed" in run.text


@pytest.mark.parametrize(
    ("path", "env"),
    [
        ("site/torch/lib/libamdhip64.so", {}),
        ("site/_rocm_sdk_core/lib/libamdhip64.so.7", {}),
        ("rocm/lib/libamdhip64.so.7", {"ROCM_PATH": "rocm"}),
        ("rocm/lib/libamdhip64.so.6", {"HIP_PATH": "rocm"}),
        ("lib/libamdhip64.so.7", {"LD_LIBRARY_PATH": "lib"}),
    ],
)
def test_hip_is_found_where_it_lives(project, path, env):
    project.rocm(RADEON)
    move_hip(project, path)
    project.write("site/torch/__init__.py", "raise SystemExit('imported')")
    project.ini("pythonpath = site")
    assert project.gate("requires_rocm", **env)[0] == ["passed"]


def test_hip_is_found_in_the_lib_folder_of_pythons_environment_as_in_conda(project):
    project.rocm(RADEON)
    move_hip(project, "env/lib/libamdhip64.so.7")
    assert unasked(project)["state"] == "absent"
    venv.create(project.path / "env", symlinks=True)
    project.launcher = [project.path / "env/bin/python"]
    packages = os.pathsep.join([str(ROOT), *sys.path])
    assert unasked(project, PYTHONPATH=packages)["state"] == "available"


@pytest.mark.parametrize(("gpu", "state"), [(RADEON, "absent"), (MI210, "broken")])
def test_pytorchs_own_hip_counts_even_if_it_is_too_old(project, gpu, state):
    project.rocm(gpu)
    project.library("hip.c", "libamdhip64.so.6", "-DROCM_5")
    move_hip(project, "site/torch/lib/libamdhip64.so")
    assert unasked(project)["state"] == "available"
    runtime = unasked(project, PYTHONPATH="site")
    assert runtime["state"] == state
    assert "the HIP in PyTorch's wheel is older than ROCm 6" in runtime["detail"]


def test_hip_with_a_missing_dependency_is_broken(project):
    project.rocm(RADEON, hip=None)
    project.search_first(project.library_without_its_dependency("libamdhip64.so.6").parent)
    runtime = unasked(project)
    assert runtime["state"] == "broken"
    assert "libgone.so" in runtime["detail"]


@pytest.mark.parametrize(
    ("gpus", "hip", "env", "state"),
    [
        ([RADEON], "", {}, "available"),
        ([RYZEN], "", {}, "available"),
        ([RADEON], "", {HIP: "-1"}, "hidden"),
        ([RADEON], 101, {}, "broken"),
        ([], "", {CUDA: "0"}, "absent"),
        ([], None, {"ROCM_PATH": "/nonexistent"}, "absent"),  # /dev/dxg is there for any vendor.
    ],
)
def test_wsl_has_no_kfd(project, gpus, hip, env, state):
    project.rocm(*gpus, hip=hip, kfd=False)
    assert project.detect("rocm", **env)["state"] == state


@pytest.mark.parametrize(
    ("gpu", "is_mi300"), [(MI210, "skipped"), (MI300X, "passed"), (RADEON, "skipped")]
)
def test_gates(project, gpu, is_mi300):
    project.rocm(gpu)
    gates = ["requires_cuda_compute_version(9)", "requires_rocm", "requires_gpu", "rocm('gfx94*')"]
    assert project.gate(*gates)[0] == ["skipped", "passed", "passed", is_mi300]


def test_target(project):
    project.rocm(RADEON)
    project.suite(
        "def test_x(target): assert target.is_amd_gpu() and target.thread_warp_size == 32"
    )
    assert project.run("--hw-targets=rocm").named("passed") == ["test_x[rocm]"]


def test_hint_keeps_the_callers_spelling_of_the_mask(project):
    project.rocm(MI210, MI300X, RADEON)
    _, run = project.gate("rocm('gfx1100')", **{HIP: "1,1,GPU-ad"})
    assert f"set {HIP}=GPU-ad " in run.text


@pytest.mark.parametrize(
    ("gpus", "hip", "outcomes"),
    [
        ([MI210, MI210._replace(free=40 * GIB)], "", ["passed", "skipped"]),
        ([MI210, RYZEN._replace(memory=40 * GIB, free=120 * GIB)], "", ["passed", "skipped"]),
        ([MI210, MI210], "no-memory", ["error", "error"]),
        ([MI300X._replace(bus=5), MI300X._replace(bus=5)], "", ["error", "error"]),
    ],
)
def test_free_memory(project, gpus, hip, outcomes):
    project.rocm(*gpus, hip=hip)
    gates = ["rocm(free_memory='40GiB')", "rocm(free_memory='41GiB')"]
    assert project.gate(*gates, **{HIP: "1,0"})[0] == outcomes


def test_free_memory_is_each_cards_own(project):
    project.rocm(MI210._replace(free=40 * GIB), MI210._replace(free=20 * GIB))
    gates = ["rocm(free_memory='20GiB', count=2)", "rocm(free_memory='21GiB', count=2)"]
    assert project.gate(*gates)[0] == ["passed", "skipped"]
