"""examples/tvm and the conftest in docs/migration.md, run with TVM's wheel."""

import platform
import re
import shutil
import sys
from pathlib import Path

import pytest
from drivers import need, software
from paths import ROOT

import pytest_hwgate

pytestmark = pytest.mark.real_software

GPUS = ["cuda", "rocm", "vulkan", "opencl", "metal"]


@pytest.fixture
def tvm(project):
    """A project whose Python has TVM, and the very plugin that this suite has imported."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs Linux on x86-64")
    project.launcher = [software("tvm/bin/python")]
    folder = project.path / ".plugin"
    folder.mkdir()
    (folder / "pytest_hwgate").symlink_to(Path(pytest_hwgate.__file__).parent)
    project.env["PYTHONPATH"] = str(folder)
    project.env["PYTEST_PLUGINS"] = "pytest_hwgate.plugin"
    project.env.pop("TVM_TEST_TARGETS", None)
    return project


def test_example_runs_its_kernel_where_the_wheel_can(tvm):
    need(shutil.which("cc"), "a C compiler")
    shutil.copytree(ROOT / "examples", tvm.path / "examples")
    tvm.lavapipe()  # A device of no use to the wheel.
    run = tvm.run("examples/tvm")
    assert run.outcomes == {
        "test_squares[llvm]": "passed",
        "test_squares[c]": "passed",
        **{f"test_squares[{name}]": "skipped" for name in GPUS},
        "test_cross_compiles_for_arm[target0]": "passed",
    }
    assert "needs vulkan; vulkan is absent: TVM has no vulkan runtime" in run.text


PORTED = """
    import tvm

    def test_listed(target):
        assert tvm.target.Target(target).kind.name == "llvm"

    @pytest.mark.parametrize("target", ["c", "llvm", {"kind": "metal"}], indirect=True)
    def test_named(target):
        assert target in ("c", "llvm")

    @pytest.mark.requires_llvm
    @pytest.mark.requires_build_flag("USE_LLVM")
    def test_built(): pass

    @pytest.mark.requires_build_flag("USE_CUTLASS")
    def test_not_built(): pass

    @pytest.mark.requires_vulkan
    @pytest.mark.hw_exclusive
    def test_vulkan(): pass
"""


@pytest.fixture
def port(tvm):
    section = (ROOT / "docs/migration.md").read_text().partition("## `tvm.testing`")[2]
    tvm.write("conftest.py", re.search(r"```python\n(.*?)```", section, re.S)[1])
    tvm.ini(re.search(r"`(hwgate_framework.*?)`", section)[1])
    tvm.suite(PORTED)
    return tvm


def test_conftest_of_the_page_has_tvms_default_targets(port):
    run = port.run()
    assert run.code == 0
    passed = ["test_listed[llvm]", "test_named[c]", "test_named[llvm]", "test_built"]
    assert run.named("passed") == passed
    listed = "cuda nvptx target3 opencl target5 target6 metal rocm hexagon"
    assert run.named("skipped") == [
        *(f"test_listed[{name}]" for name in listed.split()),
        *("test_named[target2]", "test_not_built", "test_vulkan"),
    ]


def test_conftest_of_the_page_follows_tvms_variable(port):
    listed = 'llvm;{"kind": "vulkan", "from_device": 0};opencl'
    on_gpu = ["test_listed[target1]", "test_listed[opencl]", "test_named[target2]", "test_vulkan"]
    assert list(port.run("-m", "gpu", TVM_TEST_TARGETS=listed).outcomes) == on_gpu
