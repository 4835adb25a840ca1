"""hw.gate and hw.require, under unittest and under pytest."""

import re

import pytest
from drivers import H100, T4

SCRIPT = """
    import unittest
    import pytest_hwgate as hw

    @hw.gate("cuda('>=9')", reason="TMA")
    class TestHopper(unittest.TestCase):
        @classmethod
        def setUpClass(cls): print("SET UP CLASS")
        def test_a(self): pass
        def test_b(self): pass

    class TestMethods(unittest.TestCase):
        def setUp(self): print("SET UP", self._testMethodName)

        @hw.gate(hw.cuda)
        @hw.gate(hw.cuda(">=9"))
        def test_stacked(self): pass

        @hw.gate("cpu")
        @unittest.skip("mine")
        def test_own_skip(self): pass

        @hw.gate("cpu")
        def test_met(self): pass

        def test_require(self): hw.require("cuda('>=9')")

    class TestAsync(unittest.IsolatedAsyncioTestCase):
        @hw.gate("cpu")
        async def test_awaited(self): print("AWAITED")

    if __name__ == "__main__":
        unittest.main(verbosity=2)
"""


@pytest.fixture
def script(project):
    project.write("test_script.py", SCRIPT)
    return project


@pytest.mark.parametrize(
    "command",
    [
        ["test_script.py"],
        ["-m", "unittest", "-v"],
        ["-m", "pytest", "-s", "-rs"],
        ["-m", "pytest", "-s", "-rs", "-p", "no:hwgate"],
    ],
)
def test_gates_skip_before_any_set_up(script, command):
    script.cuda(T4)
    run = script.python(*command)
    assert run.code == 0
    assert re.search(r"Ran 7 tests.*OK \(skipped=5\)|2 passed, 5 skipped", run.text, re.S)
    assert "TMA: needs CUDA compute capability >=9; cuda:0 is Tesla T4 (7.5)" in run.text
    assert re.findall(r"SET UP (\w+)", run.text) == ["test_met", "test_require"]
    assert "AWAITED" in run.text
    script.cuda(H100)
    assert re.search(r"OK \(skipped=1\)|6 passed, 1 skipped", script.python(*command).text)


def test_fault_is_an_error_and_the_variables_apply(script):
    script.cuda(H100, driver=803)
    run = script.python("test_script.py")
    assert ("FAILED (errors=4, skipped=1)" in run.text, "SET UP CLASS" in run.text) == (True, False)
    assert "OK (skipped=5)" in script.python("test_script.py", HWGATE_BROKEN="skip").text
    assert "OK (skipped=1)" in script.python("test_script.py", HWGATE_AS="b200").text


def test_gate_holds_under_pytest_without_the_plugin(project):
    project.suite("""
        @hw.gate("cuda")
        def test_function(): assert False

        @hw.gate("cuda")
        class TestPlain:
            def test_method(self): assert False
    """)
    run = project.run("-p", "no:hwgate")
    assert (run.named("skipped"), run.code) == (["test_function", "TestPlain::test_method"], 0)


def test_fault_is_an_error_under_pytest_without_the_plugin(script):
    script.cuda(H100, driver=803)
    run = script.run("-p", "no:hwgate")
    assert run.named("skipped") == ["TestMethods::test_own_skip"]
    assert run.code == 1


def test_importing_a_gated_file_probes_nothing(script):
    script.cuda(H100)
    assert (script.python("-c", "import test_script").code, script.calls()) == (0, [])


def test_gate_is_a_marker_under_pytest_and_also_holds_on_a_helper(project):
    project.suite("""
        @hw.gate("cuda")
        def test_marked(): pass

        @pytest.fixture
        @hw.gate("cuda")
        def stream(): yield

        def test_through_a_fixture(stream): pass
    """)
    assert project.run("-m", "gpu").outcomes == {"test_marked": "skipped"}
    assert set(project.run().outcomes.values()) == {"skipped"}
