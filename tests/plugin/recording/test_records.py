"""--hw-report and --hw-json: what a run saves, and reading it back."""

import getpass
import json
import platform
import re
import shutil
from pathlib import Path

import pytest
from drivers import H100, T4
from paths import SAMPLES
from records import entries, nowhere, outcomes

from pytest_hwgate.files import anonymous
from pytest_hwgate.reports.record_reader import read_records
from pytest_hwgate.reports.record_writer import record_text

SAMPLE_1 = SAMPLES / "record-v1.json"
SAMPLE_2 = SAMPLE_1.with_name("record-v2.json")
SAMPLE = SAMPLE_1.with_name("record-v3.json")


def test_report_counts_and_explains_each_requirement(project):
    project.cuda(T4)
    project.opencl_standin("abort")
    _, run = project.gate("cuda", "cuda", "cuda('>=9')", "opencl", args=["--hw-report"])
    for line in (
        r"cuda +available +cuda:0 Tesla T4 \(7.5\), 14.75 GiB, API 12.8, driver 570.86.15",
        r"opencl +broken +its probe was killed by SIGABRT.*",
        r"requirement +ran +skipped +errored\ncuda +2 +0 +0",
        r"cuda\('>=9'\) +0 +1 +0\n +1 skipped: needs CUDA .* >=9; cuda:0 is Tesla T4 \(7.5\)",
        r"opencl +0 +0 +1\n +1 errored: needs OpenCL; opencl is broken.*",
    ):
        assert re.search(f"^{line}$", run.text, re.M), line


def test_no_summary_line_where_nothing_was_gated_out(project):
    assert "hwgate:" not in project.gate("cpu")[1].text


def test_a_test_has_run_only_where_its_body_ran(project):
    project.suite("""
        pytestmark = pytest.mark.requires_hw("cpu")

        @pytest.fixture
        def bad_setup(): raise ValueError

        @pytest.fixture
        def bad_teardown():
            yield
            raise ValueError

        def test_passed(bad_teardown): pass
        def test_failed(): assert False
        def test_xfailed(): pytest.xfail()
        def test_error(bad_setup): pass
        def test_skipped(): hw.require("cuda")
        def test_deselected(): pass

        @pytest.mark.xfail_hw("cpu", run=False)
        def test_not_run(): pass
    """)
    project.run("--hw-json=record.json", "-k", "not deselected")
    assert all(name == f"test_{outcome}" for name, outcome in outcomes(project).items())
    assert project.record()["complete"] is True
    assert nowhere(project, "record") == {
        *("test_error", "test_skipped", "test_deselected", "test_not_run")
    }
    assert "cpu & cuda" in [test.result.requirement for test in entries(project)]


@pytest.mark.parametrize(
    ("body", "args"),
    [
        ("raise KeyboardInterrupt", []),
        ("pytest.exit('enough', returncode=0)", []),
        ("import os; os._exit(0)", []),
        ("assert False", ["-x"]),
        ("import os; os._exit(0)", ["-n1", "--max-worker-restart=0"]),
        ("pass", ["--hw-require=cuda"]),
    ],
)
def test_record_of_an_interrupted_run_says_so(project, body, args):
    project.suite(f"def test_first(): {body}\ndef test_second(target): pass")
    shutil.copy(SAMPLE, project.path / "record.json")
    project.run("--hw-json=record.json", *args)
    assert project.record()["complete"] is False
    merge = project.hwgate("merge", "record.json")
    assert "interrupted" in merge.text
    assert merge.code == 1


def test_output_path_is_checked_before_any_test_and_survives_chdir(project):
    project.suite("def test_x(): import os; os.chdir('/')")
    for path in ("test_suite.py/record.json", ".", "test_suite.py"):
        run = project.run(f"--hw-json={path}", "test_suite.py")
        run.refused("--hw-json")
        assert run.outcomes == {}
    project.run("--hw-json=new/folder/record.json")
    assert project.record("new/folder/record.json")["complete"]
    assert [path.name for path in (project.path / "new/folder").iterdir()] == ["record.json"]


def test_saved_files_identify_no_device_user_or_host(project):
    project.cuda(T4, H100)
    project.write(
        "failing.py",
        f"raise ImportError('{Path.home()}/lib/x.so in /tmp/pytest-of-{getpass.getuser()}/')",
    )
    project.env["CUDA_VISIBLE_DEVICES"] = "0,GPU-a1000000-0000-0000-0000-000000000000"
    project.gate("cuda('>=9')", "module('failing')", args=["--hw-json=record.json"])
    saved = (project.path / "record.json").read_text() + project.hwgate("detect", "--json").text
    saved += project.hwgate("detect", "--json", CUDA_VISIBLE_DEVICES="GPU-a7000000").text
    assert "would do" in saved
    assert not re.search(rf"a\d000000|{getpass.getuser()}", saved)


@pytest.mark.parametrize("workers", [[], ["-d", "--tx=popen//env:ELSEWHERE=1"]])
def test_host_name_and_home_folders_are_not_saved(project, workers):
    name = f"'dgx042' if {not workers} or 'ELSEWHERE' in os.environ else 'login01'"
    project.write(".site/sitecustomize.py", f"import os, platform\nplatform.node = lambda: {name}")
    project.write("failing.py", "raise ImportError('dgx042:1234:1234 NCCL WARN no network')")
    project.suite("""
        @pytest.mark.requires_module("failing")
        def test_message(): pass

        def test_skips(): pytest.skip("no /home/someone/bin/nvcc")

    """)
    project.run("--hw-json=record.json", *workers, PYTHONPATH=str(project.path / ".site"))
    saved = (project.path / "record.json").read_text()
    assert "<host>:1234:1234 NCCL" in saved
    assert "no ~/bin/nvcc" in saved
    assert not re.search("dgx042|someone", saved)


@pytest.mark.parametrize(
    ("host", "text", "saved"),
    [
        ("dgx042", "dgx042_gpu0, not dgx0421", "<host>_gpu0, not dgx0421"),
        ("zeus.lab.example", "zeus is zeus.lab.example", "<host> is <host>"),
        ("BUILD-7", "build-7", "<host>"),
        ("cuda", "cuda is absent", "cuda is absent"),
        ("", "nothing", "nothing"),
        ("n01", r"'C:\\Users\\Two Words\\a.dll'", r"'~\\a.dll'"),
        ("n01", "at https://me:secret@a.example/x?token=1, sadly", "at https://a.example/x sadly"),
        ("n01", "/usr/home/x and /home/a.b/c", "/usr/home/x and ~/c"),
    ],
)
def test_scrubbing(monkeypatch, host, text, saved):
    monkeypatch.setattr(platform, "node", lambda: host)
    assert anonymous(text) == saved


def test_requirement_that_holds_the_users_name_is_saved_as_written(project):
    project.gate("executable('mlir-runner')", args=["--hw-json=record.json"], LOGNAME="runner")
    (test,) = entries(project)
    assert test.result.requirement == "executable('mlir-runner')"
    assert "mlir-runner is not on PATH" in test.result.reason


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_only_the_type_of_the_projects_own_error_is_saved(project, workers):
    project.suite("""
        @pytest.fixture
        def weights(): raise ConnectionError("Bearer s3cret\\ns3cret")

        @pytest.mark.requires_hw("cpu")
        def test_x(weights): pass
    """)
    project.write("test_import.py", "raise ImportError('s3cret')")
    project.run("--hw-json=record.json", "--continue-on-collection-errors", workers)
    assert [test.result.reason for test in entries(project)] == ["ImportError", "ConnectionError"]
    assert "s3cret" not in (project.path / "record.json").read_text()


def test_a_long_reason_is_saved_once(project):
    project.suite("""
        @pytest.mark.requires_cuda(reason="long " * 1000)
        @pytest.mark.parametrize("n", range(500))
        def test_x(n): pass
    """)
    project.run("--hw-json=record.json")
    assert (project.path / "record.json").stat().st_size < 100 * 500
    assert {test.result.reason.count("long") for test in entries(project)} == {1000}


def test_format_1_opens_whole():
    old, (record,) = json.loads(SAMPLE_1.read_text()), read_records([SAMPLE_1])
    assert json.loads(record_text(record))["machines"] == old["machines"]
    assert record.collected is True
    assert record.complete is True
    assert record.simulated is None
    for entry, (nodeid, function, result, family) in zip(old["tests"], record.tests, strict=True):
        fields = result._asdict() | {"listed": result.named, "id": nodeid}
        fields |= {"family": family and function + family}
        assert {key: fields[key] or None for key in entry} == entry


def test_format_2_opens_whole():
    old, new = json.loads(SAMPLE_2.read_text()), json.loads(record_text(*read_records([SAMPLE_2])))
    by_gate = [result.pop("by_gate", False) for result in new["results"]]
    assert new == old | {"version": 3, "shared": []}
    assert by_gate == [True, False, False, True, *[False] * 6]


def test_format_3_opens_whole():
    assert record_text(*read_records([SAMPLE])) == SAMPLE.read_text()


def test_formats_mix(project):
    for sample in (SAMPLE_1, SAMPLE_2):
        shutil.copy(sample, project.path)
    assert nowhere(project, "record-v1") == {"test_blackwell", "test_amd.py"}
    assert "test_hopper" in nowhere(project, "record-v2")
    assert nowhere(project, "record-v1", "record-v2") == {"test_amd.py", "test_optional.py"}


def test_format_1_requirement_shares_a_row_with_its_equivalent(project):
    written = "(rocm | cuda('>=9')) & module('a') & ~(metal | cpu) & module('a')"
    project.write("old.json", SAMPLE_1.read_text().replace("cuda('sm_100f')", written))
    project.gate(written, args=["--hw-json=record.json"])
    assert (
        entries(project)[0].result.requirement == entries(project, "old.json")[1].result.requirement
    )


def test_format_1_record_of_a_killed_run_fails_the_merge(project):
    killed = json.loads(SAMPLE_1.read_text()) | {"complete": False, "machines": [], "tests": []}
    project.write("killed.json", json.dumps(killed))
    run = project.hwgate("merge", "killed.json")
    assert run.code == 1
    assert "was killed" in run.text


@pytest.mark.parametrize(
    ("sample", "old", "new", "message"),
    [
        (SAMPLE, "\n]}", "", "cut off"),
        pytest.param(SAMPLE, "{", "[" * 100_000, "cut off or is not JSON", id="nested"),
        (SAMPLE, "-record", "-other", "not a pytest-hwgate record"),
        (SAMPLE, '"version": 3', '"version": 4', "upgrade pytest-hwgate"),
        (SAMPLE, '"passed"', '"fine"', "malformed"),
        (SAMPLE, '"passed"', "[]", "not a valid record"),
        (SAMPLE, '"tests"', '"test"', "'tests' is missing"),
        (SAMPLE, '"", 0]', '"", -1]', "'results' has no entry -1"),
        (SAMPLE, '"", 0]', "0]", "malformed"),
        (SAMPLE, '"requirement": 0', '"requirement": 99', "'texts' has no entry 99"),
        (SAMPLE, '"collector": true', '"collector": "no"', "'collector' cannot be 'no'"),
        (SAMPLE, '"collected": true', '"collected": "no"', "must be true or false"),
        (SAMPLE, '"at": ', '"file": ', "not a valid record"),
        (SAMPLE, '"tests"', '"updates": [7], "tests"', "not a valid record"),
        (SAMPLE_2, '"reason": 1', '"reason": []', "not a valid record"),
        (SAMPLE_1, '"passed"', '"fine"', "malformed"),
        (SAMPLE_1, '"passed"', "[]", "not a valid record"),
        (SAMPLE_1, '"test_amd.py"', "7", "malformed"),
        (SAMPLE_1, '"requirement": "cpu"', '"requirement": 7', "not a valid record"),
    ],
)
def test_bad_record_is_refused_by_name(project, sample, old, new, message):
    project.write("bad.json", sample.read_text().replace(old, new, 1))
    project.hwgate("merge", SAMPLE, "bad.json").refused("bad.json", message, code=2)


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("def pytest_runtest_teardown(item):\n    if item.name == 'test_x': os._exit(1)", "failed"),
        ("def pytest_runtest_logreport(report):\n    if report.failed: leave()", "failed"),
        ("def pytest_runtest_setup(item):\n    if item.name == 'test_x': os._exit(1)", "error"),
    ],
)
def test_failure_stands_when_the_project_then_ends_the_worker(project, ending, outcome):
    leave = "def leave():\n    if 'PYTEST_XDIST_WORKER' in os.environ: os._exit(1)"
    project.write("conftest.py", f"import os\n{leave}\n{ending}")
    project.suite("@pytest.mark.requires_hw('cpu')\ndef test_x(): assert False\ndef test_y(): pass")
    project.run("-n1", "--hw-json=record.json")
    assert outcomes(project) == {"test_x": outcome, "test_y": "passed"}
    assert nowhere(project, "record") == ({"test_x"} if outcome == "error" else set())


def test_results_outlast_the_replacement_of_a_worker(project):
    project.suite("import os\ndef test_a(): pass\ndef test_b(): os._exit(1)\ndef test_c(): pass")
    project.run("-n1", "--hw-json=record.json")
    assert outcomes(project) == {"test_a": "passed", "test_b": "failed", "test_c": "passed"}


def test_workers_that_start_from_different_cards_are_one_host(project):
    project.cuda(H100, T4)
    project.gate("cuda", args=["-n2", "--hw-spread", "--hw-json=r.json"])
    text = project.hwgate("merge", "r.json").text
    assert text.endswith("cuda: NVIDIA H100 80GB HBM3 (9.0), Tesla T4 (7.5)\n")


def test_group_suffix_of_older_xdist_is_not_part_of_the_id(project):
    project.cuda(H100)
    project.suite("""
        @pytest.mark.xdist_group("a@b")
        @pytest.mark.requires_cuda
        @pytest.mark.parametrize("to", ["x@y"])
        def test_x(to): pass
    """)
    project.run("--hw-json=cpu.json", "-m", "not gpu")
    project.run("--hw-json=record.json", "-n2", "--dist=loadgroup")
    assert outcomes(project) == {"test_x[x@y]": "passed"}
    assert nowhere(project, "cpu", "record") == set()


def test_unlike_workers_are_one_job(project):
    project.cuda(H100)
    workers = [f"--tx=popen//env:CUDA_VISIBLE_DEVICES={mask}" for mask in ("0", "-1")]
    _, run = project.gate("cuda", "rocm", args=["-d", *workers, "--hw-json=r.json", "--hw-report"])
    assert len(re.findall("^ *cpu +available", run.text, re.M)) == 1
    assert re.search("^on gw0:\n  cuda +available.*^on gw1:\n  cuda +hidden", run.text, re.M | re.S)
    text = project.hwgate("merge", "r.json").text
    assert "not collected" not in text
    assert text.count("cpu: ") == 1
    assert "cuda: NVIDIA H100 80GB HBM3 (9.0) on gw0 / hidden on gw1" in text
    assert re.search("^cuda +1/1 +0$", text, re.M)


def test_test_whose_subtests_all_skip_has_not_run(project):
    project.suite("""
        @pytest.mark.parametrize("kinds", ["rocm cuda", "cpu cuda"])
        def test_x(subtests, kinds):
            for kind in kinds.split():
                with subtests.test():
                    hw.require(kind)
    """)
    project.run("--hw-json=record.json")
    assert outcomes(project) == {"test_x[rocm cuda]": "skipped", "test_x[cpu cuda]": "passed"}
