"""--hw-fleet, and the preview of one profile."""

import re

from drivers import T4
from records import listed


def test_fleet_lists_what_no_profile_runs_and_gives_advice(project):
    project.cuda(T4)
    project.suite("""
        @pytest.mark.requires_cuda("sm_100f")
        @pytest.mark.parametrize("n", range(2))
        def test_blackwell(n): raise SystemExit

        @pytest.mark.requires_multi_gpu(4)
        def test_many(): pass

        @pytest.mark.requires_hw("cuda('>=9') & module('gone') & ~env('PATH')")
        def test_software_is_not_judged(): pass

        @pytest.mark.requires_opencl
        def test_kind_is_not_judged(): pass

        def test_any_case_covers(target): pass

        @pytest.mark.requires_gpu(memory="250GiB")
        @pytest.mark.exclude_targets("rocm", "metal")
        def test_unjudged_case_covers_nothing(target): pass

        def test_ungated(): raise SystemExit
    """)
    run = project.run("--hw-fleet", "T4; h100", "-n2")
    assert (run.code, run.outcomes, project.calls()) == (1, {}, [])
    assert {name.partition("::")[2] for name in listed(run.text)} == {
        "test_blackwell[0]",
        "test_blackwell[1]",
        "test_many",
        "test_unjudged_case_covers_nothing[cuda]",
    }
    assert re.findall(r"adding (\S+) would run (\d) more", run.text) == [
        ("b300", "3"),
        ("b200", "2"),
        ("h100:8", "1"),
    ]
    assert project.run("--hw-fleet=b300:4").code == 0


def test_fleet_wants_coverage_for_each_listed_kind(project):
    project.suite("def test_x(target): pass")
    run = project.run("--hw-fleet=h100", "--hw-targets=cpu,cuda,rocm")
    assert listed(run.text) == {"test_suite.py::test_x[rocm]"}


def test_fleet_looks_inside_modules_that_call_require(project):
    inner = "@pytest.mark.requires_cuda('>=10')\ndef test_new(): pass\ndef test_old(): pass"
    project.suite(f"hw.require('cuda')\n{inner}", name="test_opens.py")
    project.suite("hw.require('rocm')", name="test_amd.py")
    project.suite("hw.require('cuda')\nimport needs_the_driver", name="test_unimportable.py")
    project.suite("hw.require(hw.module('gone'))\nhw.require('metal')", name="test_mac.py")
    run = project.run("--hw-fleet=cpu,h100")
    assert listed(run.text) == {"test_amd.py", "test_mac.py", "test_opens.py::test_new"}
    assert listed(run.text, "Not judged") == {"test_unimportable.py"}
    assert "'needs_the_driver'" in run.text


def test_module_that_pytest_skips_is_named_as_not_judged(project):
    project.suite("pytest.importorskip('gone')", name="test_a.py")
    project.suite("pytest.skip('later', allow_module_level=True)", name="test_b.py")
    project.suite("@pytest.mark.requires_cuda\ndef test_x(): pass")
    run = project.run("--hw-fleet=h100")
    assert (run.code, listed(run.text, "Not judged")) == (0, {"test_a.py", "test_b.py"})
    assert "OK: 1 gated test, and no gap; 2 modules not judged" in run.text


def test_test_that_is_always_skipped_would_not_run(project):
    project.suite("""
        import unittest
        pytestmark = pytest.mark.requires_cuda

        @pytest.mark.skip(reason="flaky")
        def test_mark(): pass

        @pytest.mark.xfail(run=False)
        def test_not_run(): pass

        @unittest.skip("slow")
        def test_function(): pass

        @unittest.skip("old")
        class TestCase(unittest.TestCase):
            def test_method(self): pass

        @pytest.mark.skipif(True, reason="this may be about the machine at hand")
        def test_condition(): pass
    """)
    run = project.run("--hw-fleet=h100")
    names = {nodeid.rpartition("::")[2] for nodeid in listed(run.text)}
    assert names == {"test_not_run", "test_function", "test_method"}
    assert "1 test with pytest.mark.skip" in run.text
    assert "1 would skip on h100: unittest skips it on this machine: old" in run.text
    preview = project.run("--hw-as=h100", "--collect-only", "--hw-report")
    assert re.search("^cuda +1 +4 +0$", preview.text, re.M)


def test_registered_kind_that_no_profile_describes_is_not_judged(project):
    register = "registry.add_kind('npu', probe='npu_probe:probe', schema={}, always_gpu=True)"
    project.write("conftest.py", f"def pytest_hwgate_register(registry): {register}")
    project.write("npu_probe.py", "def probe(): return []")
    project.suite("@pytest.mark.requires_npu\ndef test_x(): pass")
    run = project.run("--hw-fleet=h100")
    assert (run.code, listed(run.text, "Not judged")) == (0, {"test_suite.py::test_x"})
    assert re.search(r"^npu +\? +0$", run.text, re.M)


def test_preview_does_not_import_a_module_that_a_file_requires(project):
    project.write("kernels.py", "import os; os._exit(3)")
    project.suite("hw.require(hw.module('kernels') & hw.cuda)\ndef test_x(): pass")
    run = project.run("--hw-as=h100", "--collect-only", "--hw-report")
    assert run.code == 0
    assert re.search(r"^cuda & module\('kernels'\) +1 +0 +0$", run.text, re.M)


def test_plan_of_a_large_suite_is_short(project):
    functions = [
        f"@pytest.mark.requires_cuda('>={10 if n < 60 else 7}', memory='{n % 20 + 1}GiB')\n"
        f"@pytest.mark.parametrize('n', range(11))\ndef test_{n}(n): pass\n"
        for n in range(360)
    ]
    project.suite("".join(functions))
    project.suite("pytest.importorskip('gone')", name="test_optional.py")
    run = project.python("-m", "pytest", "--hw-fleet=cpu,t4,l4,h100")
    assert listed(run.text, "Not judged") == {"test_optional.py"}
    assert "FAILED: 660 of 3,960 gated tests would run on no machine" in run.text
    assert len(run.text.splitlines()) <= 150
