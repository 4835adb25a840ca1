"""hwgate_device: tests with no device parameter are judged on the one device of the run."""

import pytest
from drivers import H100, T4
from made_up_frameworks import made_up_jax, made_up_torch
from records import entries

PRINTS = "def test_x(): print(f'DEFAULT {hw.default_device()};')"


def default_device(project, *args, **env):
    project.suite(PRINTS)
    return project.run("-s", *args, **env).text.partition("DEFAULT ")[2].partition(";")[0]


def test_gates_speak_of_the_runs_device(project):
    project.cuda(H100)
    project.pocl()
    project.opencl_standin()
    met = ["~cpu", "~cuda", "opencl(platform='pocl')", "backend('opencl')", "host(memory='1MB')"]
    unmet = ["requires_cuda", "cpu", "opencl(type='gpu')", "~opencl", "host(memory='900TB')"]
    outcomes, run = project.gate(*met, *unmet, HWGATE_DEVICE=" OpenCL:pocl")
    assert outcomes == ["passed"] * 5 + ["skipped"] * 5
    assert "needs CUDA; the run's device is opencl:1" in run.text
    assert "hwgate: the run's device is opencl:1 " in run.text


def test_calls_gates_and_xfails_speak_of_it_too(project):
    project.cuda(T4, H100)
    project.suite("""
        import subprocess, sys
        AT_IMPORT = hw.meets("cuda('>=9')")

        def test_meets(): assert AT_IMPORT and not hw.meets("cpu")
        def test_require(): hw.require("cpu")

        @hw.gate("cuda('<8')")
        def test_gate(): pass

        @pytest.mark.xfail_hw("cuda('>=9')")
        def test_xfail(): assert False

        def test_child():
            code = "import pytest_hwgate as hw; assert hw.meets('cuda(\\">=9\\") & ~cpu')"
            subprocess.run([sys.executable, "-c", code], check=True)
    """)
    outcomes = project.run("--hw-device=cuda:1").outcomes
    assert list(outcomes.values()) == ["passed", "skipped", "skipped", "xfail", "passed"]


def test_ids_marks_requirements_and_device_cases_do_not_change(project):
    project.cuda(H100)
    project.suite("""
        def test_ungated(): pass

        @pytest.mark.requires_module("json")
        def test_software(): pass

        def test_case(target): assert hw.meets(target.kind)
    """)
    for name, args in (("a", []), ("b", ["--hw-device=cuda"])):
        assert project.run(f"--hw-json={name}.json", *args).code == 0
    before, after = ([(t.id, *t.result[:2]) for t in entries(project, f"{n}.json")] for n in "ab")
    assert after == before
    assert project.record("b.json")["machines"][0]["device"] == "cuda:0 NVIDIA H100 80GB HBM3 (9.0)"
    assert list(project.run("--hw-device=cuda", "-m", "gpu and cuda").outcomes) == [
        "test_case[cuda]"
    ]


@pytest.mark.parametrize(
    ("call", "plain", "case"), [("cuda", "skipped", "passed"), ("~cuda", "passed", "skipped")]
)
def test_module_level_require_judges_device_cases_by_the_machine(project, call, plain, case):
    project.cuda(H100)
    project.suite(f"""
        hw.require({call!r})
        def test_plain(): pass

        @pytest.mark.parametrize_targets("cpu")
        def test_case(target): pass
    """)
    assert project.run("--hw-device=cpu").outcomes == {"test_plain": plain, "test_case[cpu]": case}


def test_guard_and_kinds_that_the_framework_never_drives_judge_the_machine(project):
    project.cuda(H100)
    project.pocl()
    made_up_torch(project, cuda="12.8")
    args = ["--hw-device=cpu", "--hw-require=cuda"]
    outcomes, _ = project.gate("requires_opencl", "requires_gpu", "accelerator", args=args)
    assert outcomes == ["passed", "skipped", "skipped"]


def test_gpu_counts_the_kinds_that_it_counts_outside_a_case(project):
    args = ["--hw-as=m2max", "--hw-device=auto"]
    assert project.gate("gpu", "~gpu", "mps", args=args)[0] == ["skipped", "passed", "passed"]


def test_cpus_memory_under_another_device_is_an_error_that_names_host(project):
    outcomes, run = project.gate("cpu(memory='1GB')", args=["--hw-as=t4", "--hw-device=cuda"])
    assert outcomes == ["error"]
    assert "write host(memory='1GB')" in run.text


def test_host_has_free_memory(project):
    gates = ["host(free_memory='1MB')", "host(free_memory='900TB')", "~host(free_memory='900TB')"]
    assert project.gate(*gates)[0] == ["passed", "skipped", "passed"]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
@pytest.mark.parametrize(("device", "found"), [("rocm", "rocm is absent"), ("auto", "is broken")])
def test_missing_or_broken_device_stops_the_run(project, device, found, workers):
    project.cuda(H100, driver=803)
    project.suite("def test_x(): pass")
    run = project.run(f"--hw-device={device}", "--hw-broken=skip", workers)
    run.refused(f"--hw-device is not met: {device}", found, code=1)
    assert run.outcomes == {}


def test_missing_device_is_an_error_outside_pytest(project):
    run = project.python("-c", "import pytest_hwgate as hw; hw.meets('cpu')", HWGATE_DEVICE="cuda")
    assert "GateError: there is no default device: it needs CUDA" in run.text


def test_every_worker_needs_a_named_device_and_finds_its_own_automatic_one(project):
    project.cuda(H100)
    workers = ["-d", *(f"--tx=popen//env:CUDA_VISIBLE_DEVICES={mask}" for mask in ("0", "-1"))]
    _, run = project.gate("cuda", "cpu", args=[*workers, "--hw-device=auto"])
    assert sorted(run.distributed) == [("gw0", "PASSED", "test_0"), ("gw1", "PASSED", "test_1")]
    project.run(*workers, "--hw-device=cuda").refused("on gw1:", "cuda is hidden", code=1)


def test_each_profile_of_a_fleet_resolves_it(project):
    _, run = project.gate("~cpu", "cpu", args=["--hw-device=auto", "--hw-fleet=t4"])
    assert "1 of 2 gated tests would run on no machine" in run.text
    assert project.run("--hw-device=auto", "--hw-fleet=cpu,t4").code == 0


def test_default_device_is_the_frameworks_string(project):
    assert default_device(project) == "cpu"
    project.cuda(T4, H100)
    assert default_device(project) == "cuda"
    assert default_device(project, "--hw-device=cuda:1") == "cuda"
    made_up_torch(project, cuda="12.8")
    assert default_device(project, "--hw-targets=cpu") == "cuda"
    assert default_device(project, "--hw-device=cuda:h100") == "cuda:1"
    assert default_device(project, "--hw-as=mi300x") == "cuda"
    assert default_device(project, "--hw-as=m2max") == "mps"
    made_up_torch(project, cuda=None)
    assert default_device(project, "--hw-device=auto") == "cpu"


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, "cuda"),
        ({"JAX_PLATFORMS": "cpu,cuda"}, "cpu"),
        ({"JAX_PLATFORMS": "cuda,cpu"}, "cuda"),
        ({"JAX_PLATFORMS": "cuda,cpu", "JAX_PLATFORM_NAME": "CPU"}, "cpu"),
        ({"JAX_PLATFORM_NAME": "gpu"}, "cuda"),
    ],
)
def test_auto_is_jaxs_default_backend(project, env, expected):
    project.cuda(H100)
    made_up_jax(project, "xla_cuda12")
    assert default_device(project, "--hw-device=auto", **env) == expected


def test_conftest_sets_it_from_the_projects_own_option(project):
    project.cuda(H100)
    project.write(
        "conftest.py",
        """
        def pytest_addoption(parser): parser.addoption("--on")
        def pytest_configure(config): config.option.hw_device = config.getoption("on")
        """,
    )
    assert project.gate("cpu", "cuda", args=["--on=cpu"])[0] == ["passed", "skipped"]
    assert project.gate("cpu", "cuda")[0] == ["passed", "passed"]


def test_pass_on_another_backend_does_not_count_and_default_device_forfeits_nothing(project):
    project.cuda(T4)
    project.suite("DEVICE = hw.default_device()", name="conftest.py")
    project.suite("def test_x(): pass")
    for device in ("cpu", "cuda"):
        project.run(f"--hw-json={device}.json", f"--hw-device={device}")
    project.cuda(H100)
    run = project.run("--hw-covered-by=cpu.json", "--hw-device=auto")
    assert "the run's device is another backend there" in run.text
    assert project.run("--hw-covered-by=cuda.json", "--hw-device=auto").outcomes == {}


def test_bad_device_is_a_usage_error_and_backend_needs_a_device(project):
    project.run("--hw-device=cdua").refused("--hw-device", "did you mean 'cuda'")
    project.run("--hw-device=cpu,cuda").refused("exactly one")
    outcomes, run = project.gate("backend('cuda')")
    assert outcomes == ["error"]
    assert "or hwgate_device to be set" in run.text


GATES = """
    import os, unittest
    import pytest_hwgate as hw

    os.environ.update(HWGATE_FRAMEWORK="tiny", HWGATE_DEVICE=os.environ["DEV"])

    def pytest_hwgate_register(registry):
        backends = {"CPU": "cpu", "PYTHON": None, "NV": "cuda", "AMD": "rocm", "CL": "opencl"}
        registry.add_framework("tiny", {**backends, "VK": "vulkan"}, gpu_backends=["VK"])
"""


@pytest.fixture
def tiny(project):
    project.write("gates.py", GATES)
    project.write("conftest.py", "from gates import pytest_hwgate_register")
    return project


def test_script_knows_the_framework_of_a_module_that_it_imported(tiny):
    tiny.write(
        "test_script.py",
        """
        import sys, unittest.mock
        import conftest
        from gates import hw

        sys.modules["mocked"] = unittest.mock.Mock(pytest_hwgate_register=1)

        class Test(unittest.TestCase):
            @hw.gate(hw.backend("PYTHON"))
            def test_python(self): pass

            @hw.gate(hw.backend("CPU"))
            def test_cpu(self): assert False
        """,
    )
    run = tiny.python("-m", "unittest", "test_script", DEV="PYTHON")
    assert "OK (skipped=1)" in run.text
    assert tiny.run(DEV="PYTHON").code == 0
    assert "there is no default device" in tiny.python("-m", "unittest", DEV="NV").text


@pytest.mark.parametrize(
    ("mark", "selected"), [("gpu", [0, 1, 4]), ("cuda", [0]), ("opencl", [2]), ("cpu", [])]
)
def test_backend_implies_the_marks_of_its_kind(tiny, mark, selected):
    names = ["'NV'", "'NV', 'AMD'", "'CL'", "'NV', 'PYTHON'", "'VK'", "'PYTHON'"]
    gates = [*(f"backend({some})" for some in names), "~backend('NV')"]
    _, run = tiny.gate(*gates, args=["-m", mark], DEV="PYTHON")
    assert list(run.outcomes) == [f"test_{number}" for number in selected]


def test_kind_stands_for_its_first_backend(tiny):
    tiny.pocl()
    gates = ["backend('CL')", "backend('opencl')", "backend('pocl')", "~backend('CL')"]
    assert tiny.gate(*gates, DEV="opencl:pocl")[0] == ["passed"] * 3 + ["skipped"]
    assert default_device(tiny, "--hw-as=t4", DEV="cuda") == "NV"


@pytest.mark.parametrize(
    "args", ["", "--hw-device=auto", "--hw-device=auto -qq", "--hw-device=auto -n1"]
)
def test_auto_asks_its_candidates_side_by_side(project, args):
    project.write(
        "probes.py",
        """
        import os, time
        def first():
            while not os.path.exists("second-began"): time.sleep(0.01)
            return []
        def second():
            open("second-began", "w").close()
            return [{"type": "gpu"}]
        """,
    )
    project.write(
        "conftest.py",
        """
        def pytest_hwgate_register(registry):
            for name in ("first", "second"):
                registry.add_kind(name, f"probes.py:{name}", accelerator=True)
        """,
    )
    project.suite("def test_x(): assert hw.default_device() == 'second'")
    assert project.run("--hw-timeout=10", *args.split()).code == 0


def test_auto_reports_a_build_check_that_raises(project):
    project.write(
        "conftest.py",
        """
        def pytest_hwgate_register(registry):
            backends = {"llvm": "cpu", "nvptx": "cuda"}
            registry.add_framework("compiler", backends, built_with=lambda backend: 1 / 0)
        """,
    )
    project.suite("def test_x(): pass")
    run = project.run("--hw-framework=compiler", "--hw-device=auto")
    run.refused("ZeroDivisionError", code=pytest.ExitCode.TESTS_FAILED)
