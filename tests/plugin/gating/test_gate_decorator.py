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
    assert "FAILED (errors=4, skipped=1)" in run.text
    assert "SET UP CLASS" not in run.text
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


RUNNERS = {
    "pytest": ["-m", "pytest", "-s", "-v", "test_suite.py"],
    "pytest without the plugin": ["-m", "pytest", "-s", "-v", "-p", "no:hwgate", "test_suite.py"],
    "unittest": ["-m", "unittest", "-v", "test_suite"],
}
LIKE_SKIP_UNLESS = """
    import unittest
    from absl.testing import parameterized

    def ran(name): print(f"RAN {name};")

    class Base(unittest.TestCase):
        @hw.gate("cuda")
        def test_a(self): ran("super")
        def test_f(self): ran(type(self).__name__)

    class Sub(Base):
        def test_a(self): super().test_a()
        test_f = hw.gate("cuda")(Base.test_f)

    class Absl(parameterized.TestCase):
        @hw.gate("cuda")
        @parameterized.parameters(1, 2, 3)
        def test_p(self, n): ran(f"absl{n}")

    @hw.gate("cuda")
    def testing_launch(): ran("helper")
    testing_launch.__test__ = False

    @hw.gate("cpu")
    class Met: pass

    @hw.gate("cuda")
    class Unmet: pass

    class Both(Met, Unmet, unittest.TestCase):
        def test_b(self): ran("both")

    class Calls(unittest.TestCase):
        def test_c(self): testing_launch()
"""


@pytest.mark.parametrize("runner", RUNNERS)
def test_bodies_run_where_they_would_under_skip_unless(project, runner):
    project.suite(LIKE_SKIP_UNLESS)
    run = project.python(*RUNNERS[runner])
    assert re.findall(r"RAN (\w+);", run.text) == ["Base"]
    assert re.search("1 passed, 8 skipped|skipped=8", run.text)
    project.cuda(T4)
    run = project.python(*RUNNERS[runner])
    assert run.code == 0
    assert len(re.findall(r"RAN (\w+);", run.text)) == 9


@pytest.mark.parametrize("runner", RUNNERS)
def test_fault_is_an_error_of_each_test_that_the_gate_covers(project, runner):
    project.cuda(T4, driver=803)
    project.suite("""
        import unittest

        @hw.gate("cuda")
        class Mixin:
            def test_a(self): pass

        class MixinLast(unittest.TestCase, Mixin):
            @classmethod
            def setUpClass(cls): print("SET UP CLASS")
            def setUp(self): pass
            def test_b(self): pass

        class Expected(unittest.TestCase):
            @unittest.expectedFailure
            @hw.gate("cuda")
            def test_c(self): pass
    """)
    run = project.python(*RUNNERS[runner])
    assert len(set(re.findall(r"^(?:ERROR|FAILED).*?(test_[abc])\b", run.text, re.M))) == 3
    assert "SET UP CLASS" not in run.text


def test_gate_on_fixtures_of_any_name_and_sort(project):
    project.suite("""
        @pytest.fixture
        @hw.gate("cuda")
        def test_data(): return 1

        @hw.gate("cuda")
        @pytest.fixture
        def above(): return 1

        @pytest.fixture
        @hw.gate("cuda")
        async def stream(): yield 1

        @pytest.fixture
        def anyio_backend(): return "asyncio"

        def test_named(test_data): assert test_data == 1
        def test_above(above): assert above == 1

        @pytest.mark.anyio
        async def test_async(stream): assert stream == 1
    """)
    project.enable("anyio")
    skipped = ["test_named", "test_above", "test_async"]
    assert project.run().named("skipped") == skipped
    project.cuda(T4)
    assert len(project.run().named("passed")) == 3


def test_gate_above_parameterized_expand_says_to_swap_the_lines(project):
    project.suite("""
        import unittest
        from parameterized import parameterized

        class TestCase(unittest.TestCase):
            @hw.gate("cuda")
            @parameterized.expand([1, 2])
            def test_x(self, n): pass
    """)
    assert "swap the two lines" in project.run().text


def test_gated_test_is_judged_once_under_pytest(project):
    project.suite("""
        @pytest.fixture
        def without(monkeypatch): monkeypatch.delenv("SET")

        @hw.gate(hw.env("SET"))
        def test_x(without): pass
    """)
    assert project.run(SET="1").outcomes == {"test_x": "passed"}
