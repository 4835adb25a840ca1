"""The JAX example and the porting guide's section on JAX, run as written with the real JAX."""

import importlib.util
import re
import shutil

import pytest
from drivers import H100
from frameworks import use_real_frameworks
from paths import ROOT

pytestmark = pytest.mark.real_software

EXAMPLE = ROOT / "examples/jax/test_softmax.py"
SETTINGS = ["--hw-framework=jax", "--hw-device=auto"]


def section():
    page = (ROOT / "docs/migration.md").read_text()
    (text,) = re.findall(r"^## A JAX library\n(.*?)^## ", page, re.M | re.S)
    return text


def block(language):
    (code,) = re.findall(f"```{language}\n(.*?)```", section(), re.S)
    return code


@pytest.fixture
def with_jax(project):
    """A JAX with no plugin, beside an H100."""
    use_real_frameworks(project).cuda(H100)
    return project


@pytest.fixture
def port(with_jax):
    # The frameworks' Python has no absl, which is pure Python.
    absl = importlib.util.find_spec("absl").submodule_search_locations[0]
    (with_jax.path / "absl").symlink_to(absl)
    with_jax.write("pytest.ini", block("ini"))
    with_jax.write("sum_test.py", block("python"))
    return with_jax


@pytest.mark.parametrize(("count", "sharded"), [("1", [1]), ("4", [1, 2, 4])])
def test_the_example(with_jax, count, sharded):
    shutil.copy(EXAMPLE, with_jax.path)
    run = with_jax.run("-W", "error", *SETTINGS, JAX_NUM_CPU_DEVICES=count)
    expected = ["test_agrees_with_numpy", *(f"test_rows_stay_sharded[{n}]" for n in sharded)]
    assert (run.named("passed"), run.code) == (expected, 0)
    assert run.outcomes["test_long_rows"] == "skipped"
    assert ("needs devices(2); JAX has 1" in run.text) == (count == "1")


def test_the_example_needs_no_settings_to_pass_beside_a_gpu(with_jax):
    shutil.copy(EXAMPLE, with_jax.path)
    run = with_jax.run()
    assert (run.outcomes["test_long_rows"], run.code) == ("passed", 0)


def test_the_example_without_jax(project):
    shutil.copy(EXAMPLE, project.path)
    project.write("conftest.py", "import sys\nsys.modules['jax'] = None")
    project.write("test_other.py", "def test_other(): ...")
    run = project.run()
    assert run.code == 0
    assert "1 passed, 1 skipped" in run.text


UNPORTED = """
    import jax
    from absl.testing import parameterized

    class SumTest(parameterized.TestCase):
        def setUp(self):
            if jax.default_backend() == "tpu": self.skipTest("not on a TPU")

        @parameterized.parameters("float32", "bfloat16")
        def test_across_devices(self, dtype):
            if jax.device_count() < 2: self.skipTest("needs two devices")

        @parameterized.named_parameters(("xla", "xla"), ("triton", "triton"))
        def test_kernel(self, implementation):
            if implementation == "triton" and jax.default_backend() != "gpu": self.skipTest("GPU")
"""


@pytest.mark.parametrize(("count", "skipped"), [("1", 3), ("2", 1)])
def test_the_port_changes_nothing_and_holds_in_a_script(port, count, skipped):
    port.env["JAX_NUM_CPU_DEVICES"] = count
    run = port.run("--hw-json=after.json")
    assert (len(run.named("skipped")), run.code) == (skipped, 0)

    script = port.python("sum_test.py", **dict(re.findall(r"(HWGATE_\w+)=(\w+)", section())))
    assert f"OK (skipped={skipped})" in script.text

    (port.path / "pytest.ini").unlink()
    port.write("sum_test.py", UNPORTED)
    port.run("--hw-json=before.json")
    assert port.hwgate("diff", "before.json", "after.json").code == 0


@pytest.mark.parametrize(("profile", "passed"), [("h100", ["triton", "xla"]), ("tpu-v6e", [])])
def test_the_port_on_other_backends(port, profile, passed):
    run = port.run(f"--hw-as={profile}")
    assert sorted(run.named("passed")) == [f"SumTest::test_kernel_{name}" for name in passed]
    assert run.code == 0


def test_what_the_guide_says_of_markers_and_absl(port):
    port.suite("""
        from absl.testing import parameterized

        class Test(parameterized.TestCase):
            @pytest.mark.requires_tpu
            @parameterized.parameters([1])
            def test_marker_above(self, n): ...

            @parameterized.parameters([1])
            @hw.gate(hw.tpu())
            def test_gate_below(self, n): ...

            @parameterized.parameters([1])
            @pytest.mark.requires_tpu(when=lambda n: n)
            def test_when(self, n): ...
    """)
    assert port.run("test_suite.py").outcomes == {
        "Test::test_marker_above0": "passed",
        "Test::test_gate_below0": "skipped",
        "Test::test_when0": "error",
    }


@pytest.mark.parametrize(
    ("profile", "met"),
    [
        ("cpu", ""),
        ("a100", "gpu not-cpu"),
        ("h100", "gpu not-cpu 9.0"),
        ("tpu-v5p", "not-cpu"),
        ("tpu-v6e", "not-cpu 6"),
        ("tpu-7x", "not-cpu 7x 6"),
    ],
)
def test_the_table_of_jaxs_checks(project, profile, met):
    gates = [row.replace("hw.", "") for row in re.findall(r"\| `(~?hw\..*?)`", section())]
    outcomes, run = project.gate(*gates, args=[*SETTINGS, f"--hw-as={profile}"])
    names = ["gpu", "not-cpu", "7x", "6", "9.0"]
    passed = [name for name, one in zip(names, outcomes, strict=True) if one == "passed"]
    assert (passed, run.code) == (met.split(), 0)
