"""--hw-covered-by."""

import shutil

import pytest
from drivers import H100, T4
from paths import SAMPLES
from records import listed, nowhere, on_t4_then_h100, outcomes

COVERED = "--hw-covered-by=t4.json"


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_dear_runner_runs_only_what_the_cheap_one_could_not(project, workers):
    project.suite("""
        def test_ungated(): pass

        @pytest.mark.requires_cuda
        def test_any_gpu(): pass

        @pytest.mark.requires_cuda(">=9")
        def test_hopper(): pass

        @pytest.mark.parametrize_targets("cpu", "cuda")
        def test_target(target): pass
    """)
    left_out, run = on_t4_then_h100(project, workers)
    assert left_out == {"test_ungated", "test_any_gpu", "test_target[cpu]"}
    assert run.outcomes == {"test_hopper": "passed", "test_target[cuda]": "passed"}
    assert "hwgate: left out 3 tests that passed elsewhere (3 in t4)" in run.text
    assert nowhere(project, "t4", "record") == set()
    assert nowhere(project, "record") == left_out
    assert "found a pass in t4" in project.hwgate("merge", "record.json").text


DOUBTS = """
    import os
    ON_T4 = "T4" in os.environ["STANDIN_GPUS"]

    @pytest.fixture
    def bad_teardown():
        yield
        assert not ON_T4

    @pytest.fixture
    def asks_last():
        yield
        hw.meets("cuda('>=9')")

    def test_asks_last(asks_last): pass
    def test_late_xfail_hw(request): request.applymarker(pytest.mark.xfail_hw("cuda('>=9')"))
    def test_failed(): assert not ON_T4
    def test_xfailed(): ON_T4 and pytest.xfail()
    def test_skipped(): ON_T4 and pytest.skip()
    def test_teardown(bad_teardown): pass
    def test_meets(): hw.meets("cuda('>=9')")
    def test_meets_no_longer(): hw.meets("cuda('<8')")
    def test_lambda(): hw.meets(hw.cuda(where=lambda device: device.compute_units > 100))
    def test_hardware(hardware): pass
    def test_lists(): hw.enabled_targets()
    def test_detects(): hw.detect()

    @pytest.mark.xfail
    def test_xpassed(): pass

    @pytest.mark.xfail_hw("cuda('>=9')")
    def test_xfail_hw(): pass

    @pytest.mark.requires_hw("cuda('>=9') | cpu")
    def test_other_device(): pass

    @pytest.mark.parametrize_targets("cpu", "cuda")
    def test_case(target): hw.meets("cuda('>=9')")

    def test_same_answer(): hw.require("cuda"), hw.meets("rocm")
"""


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_any_doubt_keeps_the_test(project, workers):
    project.suite(DOUBTS)
    project.suite("NEW = hw.meets('cuda(\">=9\")')\ndef test_module(): pass", name="test_z.py")
    left_out, run = on_t4_then_h100(project, workers)
    assert left_out == {"test_same_answer", "test_case[cpu]"}
    assert set(run.outcomes) == set(outcomes(project, "t4.json")) - left_out


def test_new_test_and_changed_requirement_are_kept(project):
    suite = "@pytest.mark.requires_hw({!r})\ndef test_changed(): pass\n"
    suite += "@pytest.mark.requires_hw({!r})\ndef test_reordered(): pass\n"
    project.suite(suite.format("cuda", "cuda & cpu"))
    after = suite.format("cuda('>=7')", "cpu & cuda") + "def test_new(): pass"
    assert on_t4_then_h100(project, between=lambda: project.suite(after))[0] == {"test_reordered"}


@pytest.mark.parametrize(
    ("plugin", "args"), [("rerunfailures", ["--reruns=1"]), ("flaky", ["--force-flaky"])]
)
def test_pass_that_needed_a_rerun_is_a_doubt(project, plugin, args):
    project.suite("runs = []\ndef test_x():\n    runs.append(1)\n    assert len(runs) > 1")
    project.enable(plugin)
    assert on_t4_then_h100(project, *args)[0] == set()
    assert outcomes(project, "t4.json") == {"test_x": "passed"}


def test_subtest_that_did_not_pass_is_a_doubt(project):
    project.suite("""
        import unittest

        class TestCase(unittest.TestCase):
            def check(self, action):
                for step in (action, int):
                    with self.subTest():
                        step()

            def test_failed(self): self.check(self.fail)
            def test_skipped(self): self.check(lambda: self.skipTest("no"))
            def test_required(self): self.check(lambda: hw.require("cuda('>=9')"))
            def test_passed(self): self.check(int)
    """)
    assert on_t4_then_h100(project)[0] == {"test_passed"}


def test_failure_in_one_record_outweighs_a_pass_in_another(project):
    project.suite("""
        import os
        def test_x(): assert "BAD" not in os.environ
        def test_y(): "BAD" in os.environ and pytest.skip()
    """)
    project.run("--hw-json=a.json")
    project.run("--hw-json=b.json", BAD="1")
    for spelling in (["=a.json, b.json"], ["=b.json", "=a.json"], ["=?.json"]):
        run = project.run(*(f"--hw-covered-by{text}" for text in spelling))
        assert run.outcomes == {"test_x": "passed"}
    assert project.run(HWGATE_COVERED_BY="a.json;b.json").outcomes == {"test_x": "passed"}


@pytest.mark.parametrize("version", [1, 2])
def test_simulated_record_and_older_formats_vouch_for_nothing(project, version):
    project.suite("def test_ungated(): pass")
    project.run("--hw-json=fake.json", "--hw-as=t4")
    sample = SAMPLES / f"record-v{version}.json"
    shutil.copy(sample, project.path / "old.json")
    run = project.run("--hw-covered-by=fake.json,old.json")
    assert run.outcomes == {"test_ungated": "passed"}
    assert "fake is simulated" in run.text
    assert f"old has format {version}" in run.text


def test_broken_driver_is_not_hidden(project):
    project.suite("@pytest.mark.requires_cuda\ndef test_x(): pass\ndef test_y(): hw.meets('cuda')")
    project.cuda(T4)
    project.run("--hw-json=t4.json")
    project.cuda(H100, driver=803)
    assert project.run(COVERED).outcomes == {"test_x": "error", "test_y": "failed"}


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_run_that_this_option_alone_left_empty_exits_0(project, workers):
    project.suite("def test_x(): pass")
    project.run("--hw-json=t4.json")
    assert project.run(COVERED, workers, "-k", "nothing").code == pytest.ExitCode.NO_TESTS_COLLECTED
    run = project.run(COVERED, workers, "--hw-json=t4.json")
    assert (run.code, run.outcomes) == (0, {})
    assert listed(project.hwgate("merge", "t4.json").text) == {"test_suite.py::test_x"}
    assert project.run(COVERED, workers).outcomes == {"test_x": "passed"}


def test_left_out_case_needs_a_run_of_its_own(project):
    project.suite("def test_x(target): pass")
    project.run("--hw-json=cpu.json")
    project.cuda(T4)
    project.run("--hw-json=t4.json")
    project.run("--hw-json=record.json", COVERED)
    assert nowhere(project, "cpu", "record") == {"test_x[cuda]"}


def test_unlike_workers_keep_what_any_of_them_doubts(project):
    project.suite("""
        def test_plain(): pass
        def test_asks(): assert hw.meets("cuda('>=9')") in (True, False)
    """)
    project.cuda(T4, H100)
    project.run("--hw-json=t4.json")
    workers = [f"--tx=popen//env:CUDA_VISIBLE_DEVICES={mask}" for mask in ("0", "1")]
    run = project.run(COVERED, "-d", *workers, "--hw-json=record.json")
    assert (run.code, run.distributed) == (0, [("gw1", "PASSED", "test_asks")])
    assert "left out 1 test " in run.text
    assert outcomes(project) == {"test_plain": "deselected", "test_asks": "passed"}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("gone.json", "cannot read"),
        ("*.jsn", "no file matches"),
        ("bad.json", "cut off"),
        (",", "no record"),
    ],
)
def test_bad_or_missing_record_is_a_usage_error(project, value, message):
    project.write("bad.json", "{")
    project.run(f"--hw-covered-by={value}", "-n1").refused("--hw-covered-by", message)


def test_cpu_job_covers_only_cpu_cases_on_a_gpu_runner(project):
    project.suite("""
        def test_ungated(): pass

        @pytest.mark.requires_hw("~tpu")
        def test_negated(): pass

        @pytest.mark.requires_hw("cpu | accelerator")
        def test_either(): pass

        @pytest.mark.parametrize_targets("cpu", "cuda")
        def test_case(target): pass
    """)
    project.run("--hw-json=cpu.json")
    project.cuda(H100)
    run = project.run("--hw-covered-by=cpu.json")
    assert run.named("passed") == ["test_ungated", "test_negated", "test_either", "test_case[cuda]"]
    assert "kept 3 tests that passed elsewhere: that machine has other kinds of" in run.text


@pytest.mark.parametrize("fixture", ["target", "session_target"])
def test_test_that_receives_a_target_is_covered_only_by_the_same_model(project, fixture):
    project.ini("hwgate_targets = cuda")
    project.suite(f"def test_x({fixture}): {fixture}.has_feature('fp8')")
    assert on_t4_then_h100(project)[0] == set()
    assert project.run("--hw-covered-by=record.json").outcomes == {}


def test_torch_device_is_covered_by_another_model(project):
    project.write("torch/__init__.py", "")
    project.suite("@pytest.mark.parametrize('d', hw.torch_devices('cuda'))\ndef test_x(d): pass")
    assert on_t4_then_h100(project)[0] == {"test_x[cuda]"}


def test_pass_under_an_interpreter_does_not_stand_in_for_the_card(project):
    project.cuda(H100)
    project.suite("""
        EITHER = hw.gpu() | hw.env("TRITON_INTERPRET")

        @pytest.mark.requires_hw(EITHER)
        def test_marked(): pass
        def test_in_body(): hw.require(EITHER)
    """)
    project.run("--hw-json=t4.json", TRITON_INTERPRET="1")
    assert project.run(COVERED).named("passed") == ["test_marked", "test_in_body"]
    assert project.run(COVERED, TRITON_INTERPRET="1").outcomes == {}


@pytest.mark.parametrize("on_h100", ["[complex, int, float]", "[complex]"])
def test_function_with_other_cases_here_is_kept_whole(project, on_h100):
    project.suite(f"""
        import os
        TYPES = {on_h100} if "H100" in os.environ["STANDIN_GPUS"] else [int, float]

        @pytest.mark.parametrize("dtype", [[one] for one in TYPES])
        def test_x(dtype): pass
        def test_y(): pass
    """)
    assert on_t4_then_h100(project)[0] == {"test_y"}


@pytest.mark.parametrize(
    ("mark", "automatic"), [("@pytest.mark.dependency()", "false"), ("", "true")]
)
def test_prerequisite_of_another_test_is_kept(project, mark, automatic):
    project.enable("pytest-dependency")
    project.ini(f"automark_dependency = {automatic}")
    project.suite(f"""
        {mark}
        def test_first(): pass

        @pytest.mark.requires_cuda(">=9")
        @pytest.mark.dependency(depends=["test_first"])
        def test_second(): pass
    """)
    assert on_t4_then_h100(project)[1].named("passed") == ["test_first", "test_second"]


def test_question_or_xfail_hw_that_is_new_since_the_record_keeps_the_test(project):
    def change():
        project.suite("NEW = hw.meets('cpu')\ndef test_a(): pass", name="test_asks.py")
        project.suite("@pytest.mark.xfail_hw('rocm')\ndef test_b(): pass\ndef test_c(): pass")

    project.suite("def test_a(): pass", name="test_asks.py")
    project.suite("def test_b(): pass\ndef test_c(): pass")
    assert on_t4_then_h100(project, between=change)[0] == {"test_c"}


def test_what_is_left_is_split_evenly(project):
    project.enable("pytest-split")
    project.suite("""
        @pytest.mark.requires_cuda(">=9")
        @pytest.mark.parametrize("n", range(9))
        def test_hopper(n): pass

        @pytest.mark.parametrize("n", range(21))
        def test_any(n): pass
    """)
    on_t4_then_h100(project)
    shards = [project.run(COVERED, "--splits=3", f"--group={n}").outcomes for n in (1, 2, 3)]
    assert list(map(len, shards)) == [3, 3, 3]
    assert len({name for shard in shards for name in shard}) == 9
