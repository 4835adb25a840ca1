"""CUDA detection, through the real ctypes and pynvml code, against stand-in libraries."""

import errno

import pytest
from drivers import GIB, H100, T4, build, gpu, need_linux


def test_device_is_described(project):
    project.cuda(H100)
    assert project.detect("cuda")["devices"] == [
        {
            "name": "NVIDIA H100 80GB HBM3",
            "vendor": "nvidia",
            "type": "gpu",
            "arch": "sm_90",
            "compute_version": [9, 0],
            "total_memory": 84942979072,
            "compute_units": 132,
            "max_threads_per_block": 1024,
            "max_shared_memory_per_block": 49152,
            "max_shared_memory_per_block_optin": 232448,
            "thread_warp_size": 32,
            "features": [
                "bf16",
                "clusters",
                "cp_async",
                "fp8",
                "tensorcore",
                "tf32",
                "tma",
                "wgmma",
            ],
            "version": "12.8",
            "driver_version": "570.86.15",
            "integrated": False,
            "compute_mode": "default",
        }
    ]
    assert project.calls("CONTEXT") == []


@pytest.mark.parametrize(
    ("gpus", "driver", "nvml", "mask", "state", "detail"),
    [
        ("", None, None, None, "absent", "libcuda.so.1 is not installed"),
        ("", None, 9, None, "absent", "libcuda.so.1 is not installed"),
        ("", "", "", None, "absent", "no device"),
        ("", "", "", "", "absent", "no device"),
        ("", 34, "print 9", None, "absent", "stub"),
        (T4, "", "", "", "hidden", "CUDA_VISIBLE_DEVICES=''"),
        (T4, "", "", "-1", "hidden", "CUDA_VISIBLE_DEVICES='-1'"),
        (T4, "", "crash", "", "hidden", "CUDA_VISIBLE_DEVICES=''"),
        (T4, "", 999, "-1", "hidden", "CUDA_VISIBLE_DEVICES='-1'"),
        (T4, "", "", "1", "hidden", "CUDA_VISIBLE_DEVICES='1'"),
        (T4, "", "", "none", "hidden", "CUDA_VISIBLE_DEVICES='none'"),
        (T4, "", "", "GPU-ff,0", "hidden", "hides every device"),
        (T4, "", None, "", "hidden", "CUDA_VISIBLE_DEVICES=''"),
        (T4, "", None, "-1,0", "hidden", "CUDA_VISIBLE_DEVICES='-1,0'"),
        ("", "", None, "0", "absent", "no device"),
        ("", "", 9, "0", "absent", "no device"),
        ("", "", 9, "", "absent", "no device"),
        ("", "", 9, None, "absent", "no device"),
        (T4, 100, 999, None, "broken", "nvmlInit failed with code 999: if this is a container"),
        (T4, 100, 15, "0", "broken", "fallen off the bus"),
        (T4, 100, 18, None, "broken", "reboot"),
        (T4, 100, 17, None, "broken", "code 17"),
        (T4, 100, "crash", "0", "broken", "SIGSEGV"),
        (T4, None, 18, None, "broken", "libcuda.so.1 is not installed, and nvmlInit failed"),
        (T4, 100, "", "0", "broken", "NVML lists 1 GPU"),
        (T4, 100, "", " 0, 1", "broken", "NVML lists 1 GPU"),
        (T4, 100, "", "GPU-a0", "broken", "NVML lists 1 GPU"),
        (T4, 100, "", "MIG-a0", "broken", "NVML lists 1 GPU"),
        (gpu("9.0", "lost"), 100, "", "GPU-a0", "broken", "NVML lists 1 GPU"),
        (T4 + gpu("9.0", "prohibited"), "", "", None, "broken", "device 1, prohibited, is in"),
        (T4 + gpu("9.0", "prohibited"), "", "", "0", "available", ""),
        (T4, None, "", None, "broken", "NVIDIA_DRIVER_CAPABILITIES"),
        (T4, 34, "", None, "broken", "stubs folder"),
        (T4, 100, "", None, "broken", "NVML lists 1 GPU"),
        (T4, 802, "", None, "broken", "802: a system daemon"),
        (T4, 803, "", None, "broken", "803: the kernel module"),
        (T4, 804, "", None, "broken", "804: the forward-compatibility"),
        (T4, 4242, None, None, "broken", "code 4242"),
        (T4, "lost", "", None, "broken", "cuDeviceGetAttribute failed with code 999"),
        (T4, "crash", "", None, "broken", "SIGSEGV"),
        (T4, "print abort", "", None, "broken", "SIGABRT"),
        (T4, "exit", "", None, "broken", "exited with code 0"),
        (T4, "print", "print", None, "available", ""),
        (T4, "", None, None, "available", ""),
        (T4, "", 9, None, "available", ""),
        (T4, "", "garbled", None, "available", ""),
        (T4, "", "crash", None, "available", ""),
    ],
)
def test_state(project, gpus, driver, nvml, mask, state, detail):
    need_linux()
    project.cuda(gpus, driver=driver, nvml=nvml)
    runtime = project.detect("cuda", **({} if mask is None else {"CUDA_VISIBLE_DEVICES": mask}))
    assert runtime["state"] == state
    assert detail in runtime["detail"]


def test_library_that_does_not_load_is_broken(project):
    need_linux()
    project.write("lib/libcuda.so.1", "not a library")
    runtime = project.detect("cuda", LD_LIBRARY_PATH=str(project.path / "lib"))
    assert runtime["state"] == "broken"
    assert "does not load" in runtime["detail"]


def test_library_with_a_missing_dependency_is_broken(project):
    project.search_first(project.library_without_its_dependency("libcuda.so.1").parent)
    runtime = project.detect("cuda")
    assert runtime["state"] == "broken"
    assert "libgone.so" in runtime["detail"]


def test_empty_library_left_in_an_image_is_absent_unless_there_is_a_gpu(project):
    project.cuda("")
    project.search_first(project.write("lib/libcuda.so.1", "").parent)
    assert project.detect("cuda")["state"] == "absent"
    assert project.detect("cuda", STANDIN_GPUS=T4)["state"] == "broken"


@pytest.mark.parametrize(
    ("error", "env", "state"),
    [
        (errno.EPERM, {}, "absent"),
        (errno.EPERM, {"CUDA_VISIBLE_DEVICES": "0"}, "broken"),
        (errno.EACCES, {}, "broken"),
    ],
)
def test_job_that_was_given_none_of_the_hosts_gpus(project, error, env, state):
    project.cuda(T4, driver=100)
    project.sysroot()
    project.write(".root/dev/nvidia0.errno", str(error))
    assert project.detect("cuda", **env)["state"] == state


@pytest.mark.parametrize(
    ("files", "env", "state"),
    [
        ({"nvidia0": ""}, {}, "broken"),
        ({"nvidia5": ""}, {}, "broken"),
        ({"nvidia0": ""}, {"CUDA_VISIBLE_DEVICES": ""}, "absent"),
        ({"nvidiactl": ""}, {}, "absent"),  # A container with no GPU, on a host that has some.
        ({"nvidia0": "", "nvidia0.errno": str(errno.EPERM)}, {}, "absent"),
    ],
)
def test_gpu_that_opens_with_no_library(project, files, env, state):
    project.sysroot()
    for name, text in files.items():
        project.write(f".root/dev/{name}", text)
    runtime = project.detect("cuda", **env)
    assert runtime["state"] == state
    assert (state == "broken") == (f"yet /dev/{next(iter(files))} opens" in runtime["detail"])


def test_nixos_keeps_the_libraries_off_the_path(project):
    folder = project.path / "opengl-driver/lib"
    for source, name in {"cuda.c": "libcuda.so.1", "nvml.c": "libnvidia-ml.so.1"}.items():
        build(folder, source, name, f"-Wl,-soname,{name}")
    project.write(
        "site/sitecustomize.py",
        f"""
        import ctypes
        load = ctypes.CDLL
        def moved(name, *args):
            return load(name and name.replace("/run/opengl-driver/lib", "{folder}"), *args)
        ctypes.CDLL = moved
        """,
    )
    runtime = project.detect("cuda", STANDIN_GPUS=H100, PYTHONPATH=str(project.path / "site"))
    assert [(one["arch"], one["driver_version"]) for one in runtime["devices"]] == [
        ("sm_90", "570.86.15")
    ]


@pytest.mark.parametrize(
    ("version", "gates"),
    [
        ("13.0", {"fp4": "passed", "tcgen05": None, "wgmma": None}),
        ("10.7", {"tcgen05": "passed", "tcgen05_int8": None, "wgmma": "without"}),
        ("10.3", {"tcgen05_int8": "without"}),
    ],
)
def test_card_that_is_newer_than_the_table_of_features(project, version, gates):
    project.cuda(gpu(version))
    _, run = project.gate(*(f"cuda(supports={feature!r})" for feature in gates))
    for number, (feature, answer) in enumerate(gates.items()):
        assert run.outcomes[f"test_{number}"] == ("passed" if answer == "passed" else "skipped")
        assert (f"without {feature}" in run.text) == (answer == "without")
        assert (f"does not report {feature}, nor do we know" in run.text) == (answer is None)


def test_compute_mode(project):
    project.cuda(T4, gpu("9.0", "exclusive"))
    modes = [device["compute_mode"] for device in project.detect("cuda")["devices"]]
    assert modes == ["default", "exclusive_process"]


def test_hung_nvml_leaves_cuda_available(project):
    project.cuda(T4, nvml="hang")
    assert project.detect("cuda", "--timeout", "2")["state"] == "available"


def test_old_driver_without_the_newer_uuid_call(project):
    project.cuda(T4)
    project.library("cuda.c", "libcuda.so.1", "-DOLD_DRIVER")
    assert project.gate("cuda(free_memory='1GiB')")[0] == ["passed"]


def test_hidden_reason_names_the_variable(project):
    project.cuda(T4)
    outcomes, run = project.gate("requires_cuda", CUDA_VISIBLE_DEVICES="")
    assert outcomes == ["skipped"]
    assert "needs CUDA; cuda is hidden: CUDA_VISIBLE_DEVICES='' hides every device" in run.text


def test_broken_driver_is_an_error_unless_told_otherwise(project):
    project.cuda(H100, driver=803)
    outcomes, run = project.gate("requires_cuda", "cpu")
    assert (outcomes, run.code) == (["error", "passed"], 1)
    assert "reboot" in run.text
    assert "pytest_hwgate/" not in run.text
    outcomes, run = project.gate("requires_cuda", args=["--hw-broken=skip"])
    assert (outcomes, run.code) == (["skipped"], 0)
    assert "cuda is broken" in run.text


def test_gates_read_the_drivers_first_device(project):
    project.cuda(gpu("10.3"), gpu("12.0"))
    outcomes, run = project.gate("cuda('sm_100f')", "cuda('>=12')", "cuda(count=2)")
    assert outcomes == ["passed", "skipped", "passed"]
    assert "cuda:1, Card 12.0 (12.0), would do: set CUDA_VISIBLE_DEVICES=1" in run.text


def test_hint_keeps_the_callers_spelling_of_the_mask(project):
    project.cuda(T4, T4, H100)
    _, run = project.gate("cuda('>=9')", CUDA_VISIBLE_DEVICES="1,GPU-a2")
    assert "set CUDA_VISIBLE_DEVICES=GPU-a2 " in run.text


def test_count_speaks_of_the_devices_that_the_test_will_use(project):
    project.cuda(H100, T4, H100)
    outcomes, run = project.gate("cuda('>=9', count=2)", "cuda(count=4)", "requires_multi_gpu(3)")
    assert outcomes == ["skipped", "skipped", "passed"]
    assert "set CUDA_VISIBLE_DEVICES=0,2" in run.text
    assert "needs 4 CUDA devices; cuda has 3 devices" in run.text


def test_free_memory_is_of_the_right_card_and_read_when_each_test_starts(project):
    project.cuda(H100, H100)
    project.env["STANDIN_FREE"] = str(project.write("free", f"{GIB} {70 * GIB}"))
    project.suite("""
        @pytest.mark.requires_cuda(free_memory="60GiB")
        @pytest.mark.parametrize("turn", [1, 2])
        def test_big(turn):
            with open("free", "w") as file:
                file.write(f"{70 << 30} {5 << 30}")
    """)
    run = project.run(CUDA_VISIBLE_DEVICES="1")
    assert run.outcomes == {"test_big[1]": "passed", "test_big[2]": "error"}
    assert "with 5 GiB of free memory" in run.text


def test_mig_slice(project):
    project.cuda(gpu("9.0", "NVIDIA H100 80GB HBM3 MIG 1g.10gb", 10468982784, 16, 232448))
    gates = ["cuda('==9.0', free_memory='9GB')", "cuda(memory='40 GB')", "requires_multi_gpu"]
    outcomes, run = project.gate(*gates)
    assert outcomes == ["passed", "skipped", "skipped"]
    assert "with 10.46 GB of memory" in run.text


def test_card_without_an_nvml_memory_figure(project):
    project.cuda(gpu("12.1", "NVIDIA GB10", 120 * GIB), nvml="no-memory")
    gates = ["cuda(memory='100GiB')", "cuda(free_memory='1B')", "~cuda(free_memory='1B')"]
    outcomes, run = project.gate(*gates)
    assert outcomes == ["passed", "skipped", "skipped"]
    assert "does not report its free memory" in run.text


def test_failure_to_read_free_memory_is_an_error(project):
    project.cuda(H100, nvml="lost")
    gates = ["cuda(free_memory='1B')", "cuda(free_memory='1B') | cpu(free_memory='1B')"]
    assert project.gate(*gates)[0] == ["error", "passed"]
    assert project.gate(*gates, args=["--hw-broken=skip"])[0] == ["skipped", "passed"]


def test_free_memory_is_an_error_if_nvml_does_not_start(project):
    project.cuda(H100, nvml=18)
    assert project.gate("cuda", "cuda(free_memory='1B')")[0] == ["passed", "error"]


@pytest.mark.parametrize(("mask", "outcome"), [("0", "passed"), ("1", "error"), ("2", "passed")])
def test_mask_of_one_card_beside_a_lost_one(project, mask, outcome):
    project.cuda(H100, gpu("9.0", "lost"), H100)
    assert project.gate("cuda(free_memory='1B')", CUDA_VISIBLE_DEVICES=mask)[0] == [outcome]


def test_deprecated_pynvml_distribution_with_warnings_as_errors(project):
    project.cuda(H100)
    project.write(
        "site/sitecustomize.py",
        """
        import sys, warnings

        class Redirector:
            def find_spec(self, name, path, target=None):
                if name == "pynvml":
                    warnings.warn("The pynvml package is deprecated.", FutureWarning)

        sys.meta_path.insert(0, Redirector())
        """,
    )
    env = {"PYTHONPATH": str(project.path / "site"), "PYTHONWARNINGS": "error"}
    outcomes, run = project.gate("requires_cuda", args=["-Werror", "--hw-report"], **env)
    assert (outcomes, run.code) == (["passed"], 0)
    assert "driver 570.86.15" in run.text
