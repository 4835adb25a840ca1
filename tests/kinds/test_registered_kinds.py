"""Kinds that a conftest registers."""

import os

import pytest


def register(project, probe_body, call=None, conftest="conftest.py"):
    header = "import os, sys, time\nimport pytest_hwgate as hw\n"
    project.write("npu.py", f"{header}def find():\n    {probe_body}")
    call = call or "'NPU', 'npu.py:find', schema={'cores': int, 'lanes': 8}, aliases=['tpu']"
    project.write(
        conftest,
        f"""
        import pytest, pytest_hwgate as hw

        @pytest.hookimpl(optionalhook=True)
        def pytest_hwgate_register(registry):
            registry.add_kind({call})
        """,
    )


def test_kind_gets_its_marker_text_target_and_report_row(project):
    register(
        project, "return [{'name': 'N1', 'cores': 4, 'features': {str('pytest' in sys.modules)}}]"
    )
    project.suite("""
        @pytest.mark.requires_npu(name="n*", supports="false")
        def test_marker(): pass

        @pytest.mark.requires_hw("tpu(count=2)")
        def test_text(): pass

        def test_target(target):
            assert (target.attrs["cores"], target.attrs["lanes"]) == (4, 8)
    """)
    run = project.run("--hw-report", "-m", "npu")
    assert run.named("passed") == ["test_marker", "test_target[npu]"]
    assert "needs 2 NPU devices; npu has 1 device" in run.text
    assert "npu     available  npu:0 N1" in run.text
    project.run('--hw-targets={"kind": "npu", "cores": "4"}').refused("must be a whole number")
    assert project.python("-m", "pytest", "-p", "no:hwgate", "-k", "marker").code == 0


@pytest.mark.parametrize(
    ("body", "outcome", "detail"),
    [
        ("return []", "skipped", "absent"),
        ("raise hw.Absent('no card')", "skipped", "npu is absent: no card"),
        ("raise hw.Hidden('NPU_MASK')", "skipped", "npu is hidden: NPU_MASK"),
        ("raise hw.Broken('firmware')", "error", "npu is broken: firmware"),
        ("import gone", "error", "ModuleNotFoundError"),
        ("pass", "error", "bad answer"),
        ("return [{'identity': 1}]", "error", "identity must be text, not 1"),
        ("return [{'mask': 'NPU'}]", "error", "mask must be two texts"),
        ("return [{'corez': 1}]", "error", "did you mean 'cores'"),
        ("return [{'name': object()}]", "error", "TypeError"),
        ("os.abort()", "error", "code 0xC0000409" if os.name == "nt" else "SIGABRT"),
        ("time.sleep(99)", "error", "timed out"),
    ],
)
def test_registered_probe_is_isolated_like_any_other(project, body, outcome, detail):
    register(project, body)
    deadline = ["--hw-timeout=2"] if detail == "timed out" else []
    outcomes, run = project.gate("requires_npu", args=deadline)
    assert outcomes == [outcome]
    assert detail in run.text


def test_probe_named_by_module_and_a_conftest_that_asks_while_loading(project):
    register(project, "return [{}]", "'npu', 'npu:find'")
    with open(project.path / "conftest.py", "a") as conftest:
        conftest.write("import pytest_hwgate as hw\nassert hw.meets('cpu')")
    assert project.gate("requires_npu", args=["--hw-targets=cpu,npu"])[0] == ["passed"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("'gpu', 'npu.py:find'", "already taken"),
        ("'npu', 'npu.py:find', aliases=['cuda']", "already taken"),
        ("'npu', 'npu.py:find', allways_gpu=True", "did you mean 'always_gpu'"),
        ("'my npu', 'npu.py:find'", "cannot name a kind"),
        ("'npu', print", "'module:function'"),
        ("'npu', 'gone.py:find'", "does not exist"),
        ("'npu', 'npu.py:find', schema={'cores': dict}", "it can be: bool"),
    ],
)
def test_bad_registration(project, call, message):
    register(project, "pass", call)
    project.run().refused("pytest_hwgate_register", message)


def test_conftest_that_loads_too_late_is_told_where_to_go(project):
    register(project, "return []", conftest="deep/down/conftest.py")
    project.write("deep/down/test_x.py", "def test_x(): pass")
    project.run().refused(
        os.path.normpath("deep/down/conftest.py"),
        f"move the hook to {project.path / 'conftest.py'}",
    )
    assert project.run("deep/down").code == 0


def test_kind_can_do_all_that_a_built_in_one_can(project):
    profiles = "{'n2': hw.Profile({'type': 'gpu', 'arch': 'n2', 'features': ['int4']})}"
    register(
        project,
        "return [{'type': 'gpu', 'arch': 'n1', 'features': ['int4'], 'mask': ['NPUS', n]}"
        " for n in os.environ.get('NPUS', '0,1').split(',')]",
        f"'npu', 'npu.py:find', always_gpu=True, accelerator=True, profiles={profiles}",
    )
    project.suite("""
        import os

        @pytest.mark.requires_accelerator(supports="int4")
        def test_x(target):
            assert target.torch_device == "npu:0"
            assert os.environ["NPUS"][0] == os.environ["PYTEST_XDIST_WORKER"][2]

        @pytest.mark.requires_npu("n2")
        def test_newer(): pass
    """)
    run = project.run("-n2", "--dist=each", "--hw-spread", "-m", "gpu and npu")
    assert "2 passed, 2 skipped" in run.text
    assert project.run("--hw-as=n2", "-k", "newer").outcomes == {"test_newer": "passed"}


def test_replaced_probe_runs_where_the_built_in_kind_is_plainly_absent(project):
    register(project, "return [{'name': 'Remote Mac'}]", "'metal', 'npu.py:find'")
    assert project.gate("metal(name='remote*')")[0] == ["passed"]


def test_kind_may_replace_a_built_in_one(project):
    register(project, "return [{'compute_version': [9, 0]}]", "'cuda', 'npu.py:find'")
    gates = ["requires_cuda_compute_version(9)", "requires_hw(hw.cuda('sm_90a', supports='tma'))"]
    assert project.gate(*gates, "cuda('>=10')")[0] == ["passed", "passed", "skipped"]
