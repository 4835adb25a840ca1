"""`hwgate diff`."""

import pytest
from records import listed, write_record

PORT = """
    @pytest.mark.{gate}
    @pytest.mark.parametrize("n", range(3))
    def test_gated(n): pass

    def test_plain(): pass
"""


def test_port_that_changes_nothing_and_one_that_does(project):
    gates = {
        "old": "skipif(True, reason='no GPU')",
        "new": "requires_cuda",
        "bad": "requires_hw('cpu')",
    }
    for name, gate in gates.items():
        project.suite(PORT.format(gate=gate))
        project.run(f"--hw-json={name}.json")
    run = project.hwgate("diff", "old.json", "new.json")
    assert (run.code, run.text) == (0, "SAME: 4 tests, with the same ids and outcomes\n")
    run = project.hwgate("diff", "old.json", "bad.json")
    assert (run.code, run.text.splitlines()[0]) == (1, "DIFFERENT: 3 tests changed")
    assert "3 tests: skipped -> passed\n  3 skipped in old: no GPU\n" in run.text
    assert "    test_suite.py::test_gated (3 cases)\n" in run.text


def test_ids_that_came_or_went(project):
    module = ("skipped", "", "no module", 0, True)
    write_record(project, "a", {"t::same": "failed", "t::x[0]": "passed", "m::y": "passed"})
    write_record(project, "b", {"t::x[1]": "passed", "t::same": "failed", "m": module})
    run = project.hwgate("diff", "-v", "a.json", "b.json")
    assert listed(run.text, "Only in a") == {"t::x[0]", "m::y"}
    assert listed(run.text, "Only in b") == {"t::x[1]", "m"}
    assert run.code == 1
    assert "1 skipped in b: no module" in run.text


@pytest.mark.parametrize(
    ("results", "head"),
    [({}, {}), ({}, {"collected": False}), ({"t": "not_run"}, {"complete": False})],
)
def test_runs_that_did_not_finish_are_not_called_the_same(project, results, head):
    for name in "ab":
        write_record(project, name, results, **head)
    run = project.hwgate("diff", "a.json", "b.json")
    assert (run.code, run.text[:8]) == (1, "UNKNOWN:")


def test_missing_record(project):
    project.hwgate("diff", "a.json", "b.json").refused("cannot read a.json", code=2)


def test_new_teardown_error_differs(project):
    project.suite("""
        import os

        @pytest.fixture
        def resource():
            yield
            assert "BAD" not in os.environ

        def test_x(resource): pass
    """)
    project.run("--hw-json=a.json")
    project.run("--hw-json=b.json", BAD="1")
    run = project.hwgate("diff", "a.json", "b.json")
    assert run.code == 1
    assert "passed -> passed, with an error in teardown" in run.text


def test_subtests_that_now_skip_differ(project):
    project.suite("""
        import os

        def test_x(subtests):
            for n in range(10):
                with subtests.test():
                    n and "BAD" in os.environ and pytest.skip()
    """)
    project.run("--hw-json=a.json")
    project.run("--hw-json=b.json", BAD="1")
    run = project.hwgate("diff", "a.json", "b.json")
    assert run.code == 1
    assert "subtests: 1 passed, 9 skipped" in run.text


def test_side_may_be_a_folder_or_a_pattern_of_shards(project):
    write_record(project, "whole", {"t::x": "passed", "t::y": "skipped"})
    write_record(project, "shards/1", {"t::x": "passed", "t::y": "deselected"})
    write_record(project, "shards/2", {"t::x": "deselected", "t::y": "skipped"})
    for side in ("shards", "shards/*.json"):
        assert project.hwgate("diff", "whole.json", side).text.startswith("SAME: 2 tests")
    assert project.hwgate("diff", "whole.json", "shards/1.json").code == 1
