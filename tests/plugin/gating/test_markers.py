"""Markers, and how gates sit among pytest's own marks."""

import pytest
from drivers import H100, T4


def test_everywhere_that_a_mark_can_go(project):
    project.cuda(T4)
    project.suite("""
        import unittest
        needs_hopper = pytest.mark.requires_cuda_compute_version(9)
        pytestmark = pytest.mark.requires_cuda

        def test_module_only(): pass

        @needs_hopper
        class TestClass:
            def test_method(self): pass

        @needs_hopper
        class TestCase(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise AssertionError
            def test_method(self): pass

        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=needs_hopper), 3])
        def test_param(n): pass

        @pytest.mark.requires_cuda_compute_version(9, minor_version=0, reason="TMA")
        @pytest.mark.parametrize("n", [1, 2])
        def test_every_case(n): pass

        @pytest.mark.requires_module("json")
        @pytest.mark.requires_opencl
        def test_stacked(): pass
    """)
    run = project.run()
    assert run.named("passed") == ["test_module_only", "test_param[1]", "test_param[3]"]
    assert len(run.named("skipped")) == 6
    assert "TMA: needs CUDA compute capability >=9.0" in run.text
    assert "hwgate: 6 tests skipped by gates (--hw-report says why)" in run.text


def test_skip_points_at_the_test_and_sets_up_no_fixture(project):
    project.cuda(H100)
    project.suite("""
        @pytest.fixture(scope="session", autouse=True)
        def boom(): raise AssertionError

        @pytest.mark.requires_cuda_compute_version(10)
        def test_x(): pass
    """)
    assert (
        "SKIPPED [1] test_suite.py:7: needs CUDA compute capability >=10.0; "
        "cuda:0 is NVIDIA H100 80GB HBM3 (9.0)\n"
    ) in project.run().text


def test_compute_version_spellings(project):
    project.cuda(H100)
    calls = ["(9)", "(8, 9)", "('8.9')", "(8.9)", "((8, 6))", "(9, exact=True)"]
    unmet = ["(9, 1)", "('10')", "(8, 9, exact=True)"]
    outcomes, _ = project.gate(*(f"requires_cuda_compute_version{call}" for call in calls + unmet))
    assert outcomes == ["passed"] * 6 + ["skipped"] * 3


def test_malformed_marker_errors_its_own_test_and_names_the_mistake(project):
    mistakes = {
        "requires_cuda_compute_version": "missing 1 required positional argument",
        "requires_cuda_compute_version(90)": "write requires_cuda_compute_version(9, 0)",
        "requires_cuda_compute_version(100)": "write requires_cuda_compute_version(10, 0)",
        "requires_cuda_compute_version('nine')": "'nine' is not a version",
        "requires_cuda_compute_version(True)": "True is not a version",
        "requires_cuda_compute_version('8.9', 1)": "already has a minor version",
        "requires_cuda_compute_version(9, exakt=True)": "unexpected keyword argument 'exakt'",
        "requires_cuda_compute_version(9, exact='no')": "exact= must be True or False",
        "requires_cuda('sm_90')": "'>=9.0' (at least) or '==9.0' (exactly) or 'sm_90a'",
        "requires_cuda(memroy=1)": "did you mean 'memory'?",
        "requires_gpu(2)": "only keyword arguments",
        "requires_module": "module needs an import name",
        "requires_module('scikit-learn')": "is not an import name",
        "requires_module(['a'])": "must be text",
        "requires_hw": "missing 1 required positional argument",
        "requires_hw(True)": "expected a requirement or its text, not True",
        "requires_hw(hw.module)": "hw.module without its arguments",
        "requires_hw('cdua')": "did you mean 'cuda'?",
        "requires_cuda(when=dict)": "reading the arguments of when=",
        "requires_cuda(when=True)": "when= must be a function",
        "requires_cuda(when=lambda size: size)": "when= asks for 'size'",
        "requires_cuda(when=lambda: 1 / 0)": "when= raised ZeroDivisionError",
    }
    outcomes, run = project.gate(*mistakes, "cpu")
    assert outcomes == ["error"] * len(mistakes) + ["passed"]
    assert [message for message in mistakes.values() if message not in run.text] == []
    assert "pytest_hwgate/" not in run.text


def test_a_tests_own_skip_wins_and_nothing_is_imported_for_it(project):
    project.cuda(T4, driver=803)
    project.write("crasher.py", "import os\nos._exit(9)")
    project.suite("""
        import unittest

        @pytest.mark.skip(reason="mine")
        class TestSkipped:
            @pytest.mark.requires_cuda
            def test_broken(self): pass

        @pytest.mark.requires_module("crasher")
        @pytest.mark.skipif(True, reason="mine too")
        def test_skipif(): pass

        class TestUnittest(unittest.TestCase):
            @unittest.skip("mine as well")
            @pytest.mark.requires_cuda
            def test_broken(self): pass
    """)
    run = project.run()
    assert (len(run.named("skipped")), run.code) == (3, 0)
    assert "mine too" in run.text


def test_a_gates_error_never_becomes_an_xfail(project):
    project.cuda(T4, driver=803)
    project.suite("""
        import unittest
        pytestmark = pytest.mark.xfail

        @pytest.mark.requires_cuda
        def test_marker(): pass

        @pytest.mark.xfail(run=False)
        @pytest.mark.requires_cuda
        def test_not_run(): pass

        def test_in_body(): hw.require("cuda")

        def test_misspelt(): hw.require("cdua")

        class TestUnittest(unittest.TestCase):
            @unittest.expectedFailure
            def test_expected(self): hw.require("cuda")

        @pytest.mark.xfail(run=False)
        @pytest.mark.requires_hw("cpu")
        def test_met(): pass
    """)
    assert list(project.run().outcomes.values()) == ["error"] * 2 + ["failed"] * 3 + ["xfail"]


def test_xfail_hw(project):
    project.cuda(H100)
    project.suite("""
        @pytest.fixture
        def failing(): raise ValueError

        @pytest.mark.xfail_hw(hw.cuda("==9.*"))
        def test_met(): assert False

        @pytest.mark.xfail_hw("cuda")
        def test_in_fixture(failing): pass

        @pytest.mark.xfail_hw("cuda", run=False, reason="hangs")
        def test_not_run(): raise SystemExit

        @pytest.mark.xfail_hw("cuda", strict=False)
        def test_lenient(): pass

        @pytest.mark.xfail_hw("cuda")
        def test_strict(): pass

        @pytest.mark.xfail_hw("cuda", raises=KeyError)
        def test_other_exception(): assert False

        @pytest.mark.xfail_hw("rocm")
        def test_unmet(): assert False

        @pytest.mark.xfail_hw("opencl")
        def test_unknown(): assert False

        @pytest.mark.xfail_hw("cuda")
        @pytest.mark.requires_rocm
        def test_gated_out(): pass

        @pytest.mark.xfail_hw(hw.fact(lambda: 1 / 0))
        def test_fault(): assert False
    """)
    run = project.run("--hw-targets=cuda,rocm")
    expected = "xfail xfail xfail xpass failed failed failed failed skipped error"
    assert list(run.outcomes.values()) == expected.split()


def test_a_fact_or_a_bare_atom_does_not_swallow_the_test(project):
    project.suite("""
        @hw.fact
        def always(): return True

        @pytest.mark.requires_hw(always)
        def test_fact(): pass

        @pytest.mark.requires_hw(hw.cuda)
        def test_bare(): pass

        @pytest.mark.requires_hw(hw.cuda | "cpu")
        def test_with_text(): pass
    """)
    assert list(project.run().outcomes.values()) == ["passed", "skipped", "passed"]


def test_forgetting_hw_fact_is_loud_even_if_the_function_takes_an_argument(project):
    project.write("helpers.py", "def is_big(device): return False")
    project.suite("""
        import helpers

        test_sizes = (1, 2)

        @pytest.mark.requires_hw(helpers.is_big)
        def test_lost(): pass
    """)
    run = project.run()
    assert run.code == pytest.ExitCode.INTERRUPTED
    assert "test_lost is lost" in run.text


IMPLIED = """
    @pytest.mark.requires_cuda_compute_version(9)
    def test_cuda(): pass

    @pytest.mark.requires_hw("(cuda | rocm) & module('triton')")
    def test_either_gpu(): pass

    @pytest.mark.requires_hw("cuda | cpu")
    def test_falls_back(): pass

    @pytest.mark.requires_hw("~cuda")
    def test_negated(): pass

    @pytest.mark.requires_opencl
    def test_opencl(): pass

    @pytest.mark.requires_opencl(type="gpu")
    def test_opencl_gpu(): pass

    @pytest.mark.requires_cuda(when=lambda n: n == 2)
    @pytest.mark.parametrize("n", [1, 2])
    def test_when(n): pass

    @pytest.mark.parametrize_targets("cpu", "cuda")
    def test_target(target): pass
"""


@pytest.mark.parametrize(
    ("expression", "selected"),
    [
        ("cuda", "cuda when[2] target[cuda]"),
        ("gpu", "cuda either_gpu opencl_gpu when[2] target[cuda]"),
        ("not gpu", "falls_back negated opencl when[1] target[cpu]"),
        ("opencl", "opencl opencl_gpu"),
    ],
)
def test_implied_marks_select_without_probing(project, expression, selected):
    project.cuda(H100)
    project.suite(IMPLIED)
    lines = project.run("-qq", "--collect-only", "-m", expression).stdout.splitlines()
    assert [line.split("::test_")[1] for line in lines if "::" in line] == selected.split()
    assert project.calls() == []


def test_marks_that_a_conftest_adds_are_gates_too(project):
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_collection_modifyitems(items):
            assert items[1].get_closest_marker("rocm")
            items[0].add_marker(pytest.mark.requires_cuda)
        """,
    )
    project.suite("""
        def test_marked_later(): pass

        @pytest.mark.requires_rocm
        def test_rocm(request): pass
    """)
    assert project.run("-m", "cuda").outcomes == {"test_marked_later": "skipped"}


def test_gate_that_a_conftest_removes_is_gone(project):
    project.write(
        "conftest.py", "def pytest_collection_modifyitems(items): items[0].own_markers = []"
    )
    assert project.gate("requires_cuda")[0] == ["passed"]


def test_ignored_markers_are_left_to_the_project(project):
    project.ini(
        "hwgate_ignore_markers = Requires_CUDA, gpu", "markers =", " requires_cuda", " gpu: ours"
    )
    gates = ["requires_cuda('whatever')", "requires_rocm"]
    assert project.gate(*gates)[0] == ["passed", "skipped"]
    assert project.gate(*gates, args=["-m", "gpu"])[0] == [None, None]


def test_deselect_drops_only_what_the_devices_rule_out(project):
    project.cuda(T4)
    project.opencl_standin("abort")
    gates = ["cuda('>=9')", "rocm & module('gone')", "module('gone')", "opencl", "cuda", "cdua"]
    outcomes, run = project.gate(*gates, args=["--hw-deselect"])
    assert outcomes == [None, None, "skipped", "error", "passed", "error"]
    assert "2 deselected" in run.text
    assert (
        "1 test skipped, 2 tests deselected, 2 tests errored by gates; opencl is broken" in run.text
    )


def test_gate_added_by_an_outer_wrapper(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.hookimpl(wrapper=True)
        def pytest_collection_modifyitems(items):
            yield
            items[0].add_marker(pytest.mark.requires_cuda)
        """,
    )
    project.suite("def test_x(): pass")
    assert project.run().outcomes == {"test_x": "skipped"}


def test_when_can_be_any_callable(project):
    project.suite("""
        from dataclasses import dataclass

        @dataclass
        class Above:
            limit: int
            def __call__(self, n): return n > self.limit

        @pytest.mark.requires_cuda(when=Above(1))
        @pytest.mark.parametrize("n", [1, 2])
        def test_x(n): pass
    """)
    assert project.run().outcomes == {"test_x[1]": "passed", "test_x[2]": "skipped"}
