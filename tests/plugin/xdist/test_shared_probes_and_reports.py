"""Shared probes, and reports from the controller."""

import re
from collections import Counter

import pytest
from drivers import H100, T4
from records import entries


@pytest.mark.parametrize("args", [[], ["--hw-spread"], ["--hw-report"]])
def test_eight_local_workers_cause_one_probe(project, args):
    project.cuda(H100 * 4, driver="slow")
    outcomes, run = project.gate("cuda", "cuda('>=10')", "gpu(count=4)", args=["-n8", *args])
    assert outcomes == ["passed", "skipped", "passed"]
    assert len(project.calls()) == 1
    assert "via LoadScheduling" in run.text
    assert "1 test skipped by gates" in run.text


def test_hung_driver_is_an_error_on_every_worker(project):
    project.cuda(H100, driver="hang")
    assert project.gate("cuda", "gpu", args=["-n2", "--hw-timeout=1"])[0] == ["error"] * 2


def test_conftest_that_gives_each_worker_its_own_card(project):
    project.cuda(T4, H100)
    project.write(
        "conftest.py",
        """
        import os
        if worker := os.environ.get("PYTEST_XDIST_WORKER"):
            os.environ["CUDA_VISIBLE_DEVICES"] = worker[2:]
        """,
    )
    assert project.gate(*["cuda('>=9')", "cuda('<8')"] * 4, args=["-n2"])[0] == ["passed"] * 8


def test_record_is_the_same_as_without_workers(project):
    project.cuda(H100)
    project.suite("hw.require('rocm')", name="test_amd.py")
    project.suite("""
        def test_target(target): pass
        def test_in_body(): hw.require("cuda('>=10')")

        @pytest.mark.requires_cuda
        def test_left_out(): pass
    """)
    records = []
    for workers in ("-n0", "-n2"):
        args = ["--hw-json=record.json", "--hw-report", "--hw-deselect", "-k", "not left_out"]
        run = project.run(workers, *args)
        text = run.text.replace(str(project.path), "~")  # A worker never sends its home folder.
        records.append(
            (project.record(), re.findall("= hardware report.*hwgate:[^\n]*", text, re.S))
        )
    assert records[0] == records[1]
    assert Counter(test.result.outcome for test in entries(project)) == {
        "passed": 2,
        "skipped": 2,
        "deselected": 6,
    }


def test_simulation_under_workers(project):
    outcomes, run = project.gate("cuda('>=10')", args=["-n2", "--hw-as=b200", "--hw-spread"])
    assert outcomes == ["passed"]
    assert "simulated" in run.text
