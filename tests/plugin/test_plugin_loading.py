"""How the plugin is loaded, and that it changes nothing for a suite that does not use it."""

import re

import pytest
from drivers import H100

pytestmark = pytest.mark.usefixtures("new_processes")

UNRELATED = """
    import pytest

    @pytest.fixture(scope="module", params=[1, 2])
    def shared(request): return request.param

    @pytest.mark.parametrize("target", ["a", "b"], scope="module")
    def test_order(shared, target): pass

    def test_fails(): assert False

    @pytest.mark.skipif(True, reason="mine")
    def test_skips(): pass

    @pytest.mark.xfail
    def test_xfails(): assert False
"""


def test_unrelated_suite_is_untouched_and_starts_no_process(project):
    project.write("test_unrelated.py", UNRELATED)
    project.write(
        "conftest.py",
        """
        import sys

        started = []
        sys.addaudithook(lambda event, args: event == "subprocess.Popen" and started.append(args))

        def pytest_unconfigure():
            assert not started and "pytest_hwgate.registry" not in sys.modules
        """,
    )
    with_plugin, without = (
        re.sub(r"plugins: .*|=* 1 failed, (.*) in .*", r"\1", project.run(*args).text)
        for args in ([], ["-p", "no:hwgate"])
    )
    assert with_plugin == without
    assert "4 passed" in without


@pytest.mark.parametrize("autoload", ["", "1"])
@pytest.mark.parametrize(
    ("conftest", "args"),
    [
        ("", ["-p", "hwgate"]),
        ("", ["-p", "pytest_hwgate.plugin"]),
        ("pytest_plugins = ['pytest_hwgate.plugin']", []),
        ("import pytest_hwgate as hw\nhw.cuda\npytest_plugins = ['pytest_hwgate.plugin']", []),
    ],
)
def test_named_explicitly(project, autoload, conftest, args):
    project.write("conftest.py", conftest)
    project.suite("def test_x(target): pass")
    options = [*args, "--hw-targets", "cpu,cuda", "--hw-report", "-Werror"]
    run = project.run(*options, PYTEST_DISABLE_PLUGIN_AUTOLOAD=autoload)
    assert run.outcomes == {"test_x[cpu]": "passed", "test_x[cuda]": "skipped"}
    assert run.text.count("hardware report") == 1


ASKS_BEFORE_LOADING = """
    import pytest_hwgate as hw

    HAS_CUDA = hw.meets("cuda")
    pytest_plugins = ["pytest_hwgate.plugin"]
"""


def test_conftest_that_asks_before_it_loads_the_plugin(project):
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.write("conftest.py", ASKS_BEFORE_LOADING)
    project.suite("from conftest import HAS_CUDA\ndef test_x(): assert HAS_CUDA")
    project.run("--hw-as=h100").refused("--hw-as came too late", "-p hwgate")
    assert project.run("--hw-as=h100", "-p", "hwgate").outcomes == {"test_x": "passed"}
    assert project.run(HWGATE_AS="h100").outcomes == {"test_x": "passed"}


def test_early_question_keeps_a_covered_test(project):
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.write("conftest.py", ASKS_BEFORE_LOADING)
    project.suite("def test_x(): pass")
    project.run("--hw-json=cpu.json")
    project.cuda(H100)
    assert project.run("--hw-covered-by=cpu.json").outcomes == {"test_x": "passed"}


def test_blocking_wins_over_a_conftest(project):
    project.write("conftest.py", "pytest_plugins = ['pytest_hwgate.plugin']")
    assert "--hw-report" not in project.run("-p", "no:hwgate", "--help").text


def test_two_sessions_in_one_process_each_detect_afresh(project):
    project.cuda(H100)
    project.suite("@pytest.mark.requires_hw(hw.cuda)\ndef test_x(): assert hw.meets('cuda')")
    code = """if True:
        import os, pytest, pytest_hwgate as hw
        hw.cuda()
        assert pytest.main(["-Werror"]) == 0
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        assert pytest.main(["-Werror"]) == 0
    """
    run = project.python("-c", code)
    assert (re.findall(r"1 (passed|skipped) in", run.text), run.code) == (["passed", "skipped"], 0)


def test_under_a_projects_own_in_process_pytester(project):
    project.write(
        "test_outer.py",
        """
        import pytest

        INNER = '''
        import pytest, pytest_hwgate as hw

        @pytest.mark.requires_hw(hw.cuda("sm_90a") | "module('gone')")
        def test_x(target): assert target == hw.Target.from_device("cuda")
        '''

        @pytest.mark.parametrize("turn", range(3))
        def test_inner(pytester, turn):
            pytester.makepyfile(INNER)
            run = pytester.runpytest("--hw-as=h100", "--hw-targets=cuda,cpu", "--hw-json=r.json")
            run.assert_outcomes(passed=1, skipped=1)
        """,
    )
    assert project.run("-p", "pytester").code == 0


def test_named_twice_with_warnings_as_errors(project):
    project.write("conftest.py", "pytest_plugins = ['pytest_hwgate.plugin']")
    args = ["-p", "hwgate", "-Werror"]
    assert project.gate("cuda", args=args, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")[0] == ["skipped"]


def test_unrelated_suite_is_untouched_under_xdist(project):
    project.write("test_unrelated.py", "def test_x(): pass")
    with_plugin, without = (
        re.sub(r"plugins: .*|=* 1 passed in .*", "", project.run("-n1", *args).text)
        for args in ([], ["-p", "no:hwgate"])
    )
    assert with_plugin == without
    assert "via LoadScheduling" in without


OWN_GUARD = """
    import pytest

    def pytest_runtest_setup(item):
        if item.get_closest_marker("requires_gpu"):
            pytest.fail("this job must have a GPU")
"""
OWN_MARKERS = """
    import pytest

    @pytest.mark.requires_gpu
    def test_label(): pass

    @pytest.mark.requires_cuda(min_devices=2)
    def test_arguments(): pass
"""
DECLARING_HOOK = """
    @pytest.hookimpl(trylast=True)
    def pytest_configure(config):
        config.addinivalue_line("markers", "requires_gpu: ours")
        config.addinivalue_line("markers", "requires_cuda(min_devices): ours")
"""


@pytest.mark.parametrize("in_ini", [True, False])
def test_marker_that_the_project_declares_is_the_projects(project, in_ini):
    project.write("conftest.py", OWN_GUARD + DECLARING_HOOK * (not in_ini))
    project.ini(*["markers =", " requires_gpu", " requires_cuda(min_devices): ours"] * in_ini)
    project.write("test_own.py", OWN_MARKERS)
    run = project.run()
    assert run.outcomes == {"test_label": "error", "test_arguments": "passed"}
    assert "hwgate:" not in run.text


@pytest.mark.parametrize(
    ("extra", "args"),
    [
        ("import pytest_hwgate", []),
        ("from pytest_hwgate import cuda", []),
        ("import pytest\n@pytest.mark.requires_rocm\ndef test_x(): pass", ["-n1"]),
        ("", ["--hw-timeout=9"]),
    ],
)
def test_suite_that_knows_us_is_told_which_markers_are_not_gates(project, extra, args):
    project.ini("markers =", " requires_gpu", " requires_cuda", " requires_metal", " requires_hw")
    project.write("test_own.py", OWN_MARKERS)
    project.write("test_more.py", f"{extra}\ndef test_more(): pass")
    named = re.findall(r"hwgate: (\w+) is not a gate", project.run(*args).text)
    assert named == ["requires_cuda", "requires_gpu"]
    run = project.run(*args, HWGATE_IGNORE_MARKERS="requires_cuda requires_gpu")
    assert "is not a gate" not in run.text


def test_marker_that_a_nested_conftest_declares_is_the_projects(project):
    project.suite(DECLARING_HOOK, name="tests/unit/conftest.py")
    project.suite("@pytest.mark.requires_gpu\ndef test_x(): pass", name="tests/unit/test_own.py")
    assert project.run().outcomes == {"test_x": "passed"}


def test_our_own_names_are_ours_whoever_declares_them(project):
    project.ini("markers =", " requires_hw", " gpu")
    assert project.gate("cuda", "cpu", args=["-m", "gpu"])[0] == ["skipped", None]


def test_markers_are_listed_with_their_real_signatures(project):
    listed = re.findall(r"^@pytest.mark.(.*?): ", project.run("--markers").stdout, re.M)
    assert {
        "requires_cuda(*archs, count=1, reason=None, when=None, **filters)",
        "requires_gpu(*, count=1, reason=None, when=None, **filters)",
        "requires_module(*specs, reason=None, when=None)",
        "requires_multi_gpu(count=2, *, reason=None, when=None)",
        "xfail_hw(requirement, reason=None, *, strict=True, raises=None, run=True, when=None)",
        "known_failing_targets(*kinds, reason=None)",
    } <= set(listed)


def test_pytest_does_not_compile_our_modules_anew(project):
    project.suite("def test_x(): assert 'Rewrit' not in repr(hw.meets.__globals__['__loader__'])")
    assert project.run().code == 0
