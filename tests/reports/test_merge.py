"""What `hwgate merge` vouches for."""

import re
import shutil

import pytest
from drivers import H100, T4, need_linux
from records import listed, nowhere, write_record

from pytest_hwgate.reports.record import Record, Result
from pytest_hwgate.reports.record import Test as RecordedTest
from pytest_hwgate.reports.record_writer import record_text


def test_merge_across_a_matrix(project):
    project.suite("hw.require('rocm')\ndef test_inside(): pass", name="test_amd.py")
    project.suite("hw.require('cuda')\ndef test_inside(): pass", name="test_nvidia.py")
    project.write("metal/conftest.py", "import pytest_hwgate as hw\nhw.require('metal')")
    project.write("metal/test_mac.py", "def test_inside(): pass")
    project.suite("""
        @pytest.mark.requires_cuda("sm_90a")
        def test_hopper(): pass

        @pytest.mark.requires_cuda("sm_100f")
        def test_blackwell(): pass

        def test_in_body(): hw.require("cuda")
        def test_any(target): pass

        @pytest.mark.skip
        def test_ungated(): pass
    """)
    project.run("--hw-json=cpu.json", "-m", "not gpu")
    project.run("--hw-json=fake.json", "--hw-as=b200")
    project.run("--hw-json=listed.json", "--hw-targets=cpu,vulkan")
    project.cuda(H100)
    project.run("--hw-json=h100.json", "--hw-deselect")
    assert nowhere(project, "cpu", "h100", "fake") == {"test_blackwell", "test_amd.py", "metal"}
    assert {"test_hopper", "test_in_body", "test_nvidia.py"} < nowhere(project, "cpu")
    assert "test_any[vulkan]" in nowhere(project, "h100", "listed")
    assert "simulated as b200, so not coverage" in project.hwgate("merge", "fake.json").text


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_jobs_that_were_killed_vouch_for_nothing(project, workers):
    project.suite("import os\nif 'DIE' in os.environ: os._exit(9)\ndef test_x(): pass")
    project.run("--hw-json=good.json")
    for name in "ab":
        project.run(f"--hw-json={name}.json", workers, "--tb=no", DIE="1")
    run = project.hwgate("merge", "a.json", "b.json", "--allow=*")
    assert (run.code, run.text.splitlines()[0]) == (1, "FAILED: 2 of 2 records cannot be relied on")
    assert project.hwgate("merge", "good.json", "a.json").code == 1
    assert project.hwgate("merge", "good.json").code == 0


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("", "it has no tests"),
        ("pytest.importorskip('gone')", "it has no tests"),
        ("raise KeyboardInterrupt", "before it had collected every test"),
        ("raise ValueError", "before it had collected every test"),
    ],
)
def test_record_without_a_whole_collection_fails_the_merge(project, module, cause):
    project.suite(module)
    project.run("--hw-json=a.json")
    run = project.hwgate("merge", "a.json", "--allow=*")
    assert run.code == 1
    assert cause in run.text


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_module_that_every_job_skipped_is_listed_whatever_skipped_it(project, workers):
    gated = "\n@pytest.mark.requires_cuda\ndef test_inside(): pass"
    project.suite("pytest.importorskip('gone')" + gated, name="test_a.py")
    project.suite("pytest.skip('later', allow_module_level=True)" + gated, name="test_b.py")
    project.suite("import unittest; raise unittest.SkipTest" + gated, name="test_c.py")
    project.write("folder/conftest.py", "import pytest\npytest.importorskip('gone')")
    project.suite(gated, name="folder/test_d.py")
    project.suite("def test_x(): pass", name="test_a_neighbour.py")
    project.run("--hw-json=a.json", workers)
    project.run("--hw-json=b.json", "test_a_neighbour.py")
    assert nowhere(project, "a", "b") == {"test_a.py", "test_b.py", "test_c.py", "folder"}
    assert "skipped on a: could not import 'gone'" in project.hwgate("merge", "a.json").text


def test_module_that_one_job_read_is_judged_by_its_tests(project):
    project.suite("pytest.importorskip('extra')\ndef test_ran(): pass\ndef test_left(): pass")
    project.suite("pytest.importorskip('extra')", name="test_empty.py")
    project.suite("def test_x(): pass", name="test_other.py")
    project.run("--hw-json=a.json")
    project.write("extra.py", "")
    project.run("--hw-json=b.json", "-k", "not left")
    assert nowhere(project, "a", "b") == {"test_left", "test_empty.py"}


def test_subtest_whose_requirement_is_met_nowhere_is_listed(project):
    project.suite("""
        import unittest

        @pytest.mark.parametrize("kinds", ["cpu cuda", "cpu rocm"])
        def test_x(subtests, kinds):
            for kind in kinds.split():
                with subtests.test():
                    hw.require(kind)

        class TestCase(unittest.TestCase):
            def test_y(self):
                for kind in ("cpu", "rocm"):
                    with self.subTest():
                        hw.require(kind)
    """)
    project.run("--hw-json=cpu.json")
    project.cuda(H100)
    project.run("--hw-json=gpu.json", "-n1")
    assert nowhere(project, "cpu") == {"test_x[cpu cuda]", "test_x[cpu rocm]", "test_y"}
    assert nowhere(project, "cpu", "gpu") == {"test_x[cpu rocm]", "test_y"}
    assert "ran only in part on gpu: needs ROCm" in project.hwgate("merge", "gpu.json").text


def test_subtest_needs_one_machine_that_meets_all_of_its_calls(project):
    project.suite("""
        def test_x(subtests):
            for names in ("A", "B", "AB"):
                with subtests.test():
                    for name in names:
                        hw.require(hw.env(f"HAS_{name}"))
    """)
    for names in ("A", "B", "AB"):
        project.run(f"--hw-json={names}.json", **{f"HAS_{name}": "1" for name in names})
    assert nowhere(project, "A", "B") == {"test_x"}
    assert nowhere(project, "A", "B", "AB") == set()


def test_test_that_an_interrupted_run_never_started_is_listed(project):
    project.suite("def test_a(): pytest.exit('', 0)\ndef test_b(): hw.require('rocm')")
    project.run("--hw-json=a.json")
    assert "test_b" in nowhere(project, "a")


def test_case_that_no_machine_could_run_is_not_a_gap_unless_all_are(project):
    impossible = ("skipped", "cpu & cuda", "", 0, False, "cpu", True, True)
    possible = ("passed", "cuda", "", 0, False, "cuda", True)
    results = {"t::x[cpu]": impossible, "t::x[cuda]": possible, "t::y[cpu]": impossible}
    write_record(project, "a", results)
    assert nowhere(project, "a") == {"y[cpu]"}


@pytest.fixture
def gaps(project):
    results = {
        "a.py::test_x[1]": ("skipped", "cuda('>=10')"),
        "a.py::test_x[2]": ("skipped", "cuda('>=10')"),
        "b.py::test_y": ("skipped", "rocm"),
        "b.py::test_ran": ("passed", "cpu"),
        "c.py": ("skipped", "", "no module", 0, True),
    }
    write_record(project, "a", results)
    return project


@pytest.mark.parametrize(
    ("pattern", "allowed"),
    [
        ("a.py::test_x[1]", {"a.py::test_x[1]"}),
        ("a.py::test_x", {"a.py::test_x[1]", "a.py::test_x[2]"}),
        (" cuda('>=10') ", {"a.py::test_x[1]", "a.py::test_x[2]"}),
        ("?.py", {"c.py"}),
        ("b.py*", {"b.py::test_y"}),
        ("a.py::test_x[12]", set()),
        ("cuda", set()),
        ("*test_ran", set()),
        ("", set()),
    ],
)
def test_allow_matches_an_id_or_a_requirement(gaps, pattern, allowed):
    run = gaps.hwgate("merge", "-v", "a.json", f"--allow={pattern}")
    assert listed(run.text, "Known gaps, allowed by --allow") == allowed
    assert (run.code, len(listed(run.text))) == (1, 4 - len(allowed))
    assert (f"--allow '{pattern}' matches no gap" in run.text) == (not allowed)


def test_allowed_gaps_are_counted_and_do_not_fail_the_merge(gaps):
    run = gaps.hwgate(
        "merge", "a.json", "--allow=cuda*", "--allow=rocm", "--allow=*.py", "--allow=x"
    )
    verdict = "OK: 4 gated tests, and no other gap; 3 tests and 1 module allowed to run nowhere"
    assert (run.code, run.text.splitlines()[0]) == (0, verdict)


def test_wildcards_are_expanded_where_the_shell_does_not(project):
    write_record(project, "out [1]/a", {"t::x": ("skipped", "cuda")})
    write_record(project, "out [1]/b", {"t::x": ("passed", "cuda")})
    run = project.hwgate("merge", project.path / "out [1]" / "*.json", "out [1]/a.json")
    assert (run.code, run.text.count("unknown")) == (0, 2)
    project.hwgate("merge", "none/*.json").refused("no file matches", code=2)


def test_merge_does_not_write_over_a_record(gaps):
    shutil.copy(gaps.path / "a.json", gaps.path / "b.json")
    gaps.hwgate("merge", "--html", "b.json", "a.json").refused("b.json", code=2)
    gaps.hwgate("merge", "a.json", "--html", "b.json/x.html").refused("cannot write", code=2)
    assert gaps.record("b.json") == gaps.record("a.json")


LINTER = """
    import pytest

    class Lint(pytest.Item):
        def runtest(self): pass

    class LintedFile(pytest.File):
        def collect(self): yield Lint.from_parent(self, name="lint")

    def pytest_collect_file(file_path, parent):
        if file_path.suffix == ".py":
            return LintedFile.from_parent(parent, path=file_path)
"""


def test_linters_item_does_not_show_that_a_module_was_reached(project):
    project.write("conftest.py", LINTER)
    project.suite("pytest.importorskip('gone')\ndef test_x(): pass", name="test_skipped.py")
    project.suite("def test_y(): pass")
    project.run("--hw-json=a.json")
    project.suite("", name="test_skipped.py")
    project.run("--hw-json=b.json")
    assert nowhere(project, "a") == {"test_skipped.py"}
    assert nowhere(project, "a", "b") == {"test_skipped.py"}


def test_gated_tests_that_a_hook_drops_in_silence_are_gaps(project):
    project.write(
        "conftest.py",
        """
        import os
        def pytest_collection_modifyitems(items): items[:] = items[int(os.environ["SHARD"])::2]
    """,
    )
    project.suite("""
        @pytest.mark.requires_hw("cpu")
        @pytest.mark.parametrize("n", range(4))
        def test_x(n): pass
    """)
    for shard in "01":
        project.run(f"--hw-json={shard}.json", SHARD=shard)
    assert nowhere(project, "0") == {"test_x[1]", "test_x[3]"}
    assert "dropped by a hook" in project.hwgate("merge", "0.json").text
    assert nowhere(project, "0", "1") == set()


def test_case_that_only_the_build_keeps_off_the_machines_device_is_a_gap(project):
    project.write("torch/__init__.py", "")
    project.write("torch/version.py", "cuda = None\nhip = None")
    project.suite("@pytest.mark.parametrize('d', hw.torch_devices())\ndef test_x(d): pass")
    project.run("--hw-json=cpu.json")
    project.cuda(H100)
    project.run("--hw-json=cpu_wheel.json")
    project.write("torch/version.py", "cuda = '12.8'")
    project.run("--hw-json=cuda_wheel.json")
    assert nowhere(project, "cpu") == set()
    assert nowhere(project, "cpu", "cpu_wheel") == {"test_x[cuda]"}
    assert nowhere(project, "cpu_wheel", "cuda_wheel") == set()


def test_run_under_another_requirement_does_not_count(project):
    suite = """
        @pytest.mark.requires_cuda({})
        def test_changed(): pass

        def test_branch():
            if hw.meets("cuda('>=9')"):
                hw.require("module('fa3')")

        def test_chain(): hw.require("cuda('>=9') | rocm"), hw.require("cpu")
    """
    for name, card, gate in (("t4", T4, ""), ("h100", H100, "'>=10.0'")):
        project.cuda(card)
        project.suite(suite.format(gate))
        project.run(f"--hw-json={name}.json")
    assert nowhere(project, "t4", "h100") == {"test_changed", "test_branch"}
    text = project.hwgate("merge", "t4.json", "h100.json").text
    assert re.search(r"^module\('fa3'\) +0/1 +0/1 +1$", text, re.M)
    assert "passed on t4: under another requirement" in text


def test_require_in_a_helper_that_keeps_its_result_makes_no_false_gap(project):
    project.suite("""
        import functools

        @functools.cache
        def model(): hw.require("cuda")

        def test_first(): model()
        def test_second(): model()
    """)
    project.run("--hw-json=cpu.json")
    project.cuda(T4)
    project.run("--hw-json=t4.json")
    assert nowhere(project, "cpu", "t4") == set()


def test_left_out_test_must_have_passed_in_a_merged_job(project):
    project.suite("def test_x(): pass")
    project.run("--hw-json=main.json")
    project.suite("def test_x(): pytest.xfail()")
    project.run("--hw-json=t4.json")
    project.run("--hw-json=h100.json", "--hw-covered-by=main.json")
    assert nowhere(project, "t4", "h100") == {"test_x"}


def test_skip_of_a_cached_fixture_gates_every_test_that_meets_it(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def model(): hw.require("cuda")

        def test_first(request): request.getfixturevalue("model")
        def test_second(request): request.getfixturevalue("model")
    """)
    project.run("--hw-json=cpu.json")
    project.cuda(T4)
    project.run("--hw-json=t4.json")
    assert nowhere(project, "cpu") == {"test_first", "test_second"}
    assert nowhere(project, "cpu", "t4") == set()


def test_tests_of_a_suite_without_gates_are_shown_and_are_gaps_under_all(project):
    project.suite("""
        @pytest.mark.skipif(True, reason="no GPU")
        def test_x(): pass
        def test_y(): pass
    """)
    project.run("--hw-json=a.json")
    run = project.hwgate("merge", "a.json")
    assert run.code == 0
    assert "1 skipped on a: no GPU" in run.text
    assert nowhere(project, "a", args=["--all"]) == {"test_x"}
    assert nowhere(project, "a", args=["--all", "--allow-reason=no gpu"]) == set()


def test_unconditional_skips_are_no_gaps_and_others_can_be_allowed_by_reason(project):
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_collection_modifyitems(items):
            for item in items:
                if item.name == "test_slow":
                    item.add_marker(pytest.mark.skip("too slow"))
    """,
    )
    project.suite("""
        import unittest
        pytestmark = pytest.mark.requires_hw("cpu")

        @pytest.mark.skip("To be deprecated")
        def test_old(): pass
        def test_slow(): pass

        @pytest.mark.requires_cuda(reason="slow without a GPU")
        def test_gated(): pass

        class TestCase(unittest.TestCase):
            @unittest.skip("may be conditional")
            def test_unittest(self): pass
    """)
    project.run("--hw-json=a.json")
    assert nowhere(project, "a") == {"test_slow", "test_gated", "test_unittest"}
    assert nowhere(project, "a", args=["--allow-reason=*slow*"]) == {"test_gated", "test_unittest"}
    text = project.hwgate("merge", "a.json", "--allow-reason=*CUDA*").text
    assert "1 test with pytest.mark.skip" in text
    assert "--allow-reason '*CUDA*' matches no gap" in text


def test_simulated_job_does_not_reach_a_module(project):
    project.suite("hw.require('cuda')\ndef test_x(): pass", name="test_nvidia.py")
    project.suite("def test_y(): pass")
    project.run("--hw-json=cpu.json")
    project.run("--hw-json=fake.json", "--hw-as=t4")
    assert nowhere(project, "cpu", "fake") == {"test_nvidia.py", "test_x"}


@pytest.mark.parametrize("order", [1, -1])
def test_any_run_counts_where_a_test_has_several_entries(project, order):
    results = [Result("passed", "cuda"), Result("skipped", "cuda", "needs CUDA")][::order]
    tests = [RecordedTest("t::x", "t::x", result) for result in results]
    project.write("each.json", record_text(Record([], tests)))
    assert nowhere(project, "each") == set()


def test_records_with_one_file_name_are_told_apart_by_the_shortest_part(project):
    for job in ("t4", "h100"):
        write_record(project, f"jobs/{job}/out/record", {"t::x": ("skipped", "cuda", "no")})
    run = project.hwgate("merge", *sorted(project.path.glob("jobs/*/out/*")), "--html=out.html")
    assert "1 skipped on h100, t4: no" in run.text
    assert project.path.name not in (project.path / "out.html").read_text()


def test_file_that_cannot_be_a_record_is_refused_quickly(project):
    need_linux()
    (project.path / "loop.json").symlink_to("loop.json")
    with open(project.path / "huge.json", "wb") as file:
        file.truncate(4 * 1024**3)
    project.hwgate("merge", "loop.json").refused("cannot read loop.json", code=2)
    project.hwgate("merge", "huge.json").refused("huge.json is larger than", code=2)
    project.hwgate("diff", "/dev/zero", "loop.json").refused("is larger than", code=2)
