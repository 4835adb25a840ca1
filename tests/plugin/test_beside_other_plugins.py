"""Gates beside popular plugins and pytest's less common modes."""

import os
from xml.etree import ElementTree

import pytest
from drivers import H100
from other_plugins import need_working_forked
from records import outcomes

EXPECTED = {
    "test_runs": "passed",
    "test_skips": "skipped",
    "test_errors": "error",
    "test_asks": "passed",
    "test_target[cuda]": "passed",
}


@pytest.fixture
def mixed(project):
    project.cuda(H100)
    project.enable("randomly", "hypothesispytest", "pytest_cov", "timeout", "rerunfailures")
    project.enable("anyio")
    project.suite("""
        @pytest.mark.requires_cuda
        def test_runs(): pass

        @pytest.mark.requires_cuda_compute_version(10)
        def test_skips(): pass

        @pytest.mark.requires_cuda(90)
        def test_errors(): pass

        def test_asks(): assert not hw.meets("rocm")

        @pytest.mark.requires_cuda
        def test_target(target): assert target.arch == "sm_90"
    """)
    return project


@pytest.mark.parametrize(
    "args",
    [
        "--cov=.",
        "--timeout=60",
        "-p randomly -p no:cacheprovider",
        "--forked",
        "--forked -n2",
        "--reruns=1",
        "--import-mode=importlib",
        "--junitxml=junit.xml",
    ],
)
def test_same_outcomes_and_record(mixed, args):
    if "--forked" in args:
        need_working_forked(mixed)
    run = mixed.run(*args.split(), "--hw-json=record.json")
    assert run.outcomes == EXPECTED
    assert "1 test skipped, 1 test errored by gates" in run.text
    assert outcomes(mixed) == EXPECTED
    assert len(mixed.calls()) == 1


def test_forked_test_in_a_worker_can_still_probe(mixed):
    need_working_forked(mixed)
    assert mixed.run("--forked", "-n1", "-k", "asks").outcomes == {"test_asks": "passed"}


def test_last_failed(mixed):
    mixed.run()
    assert mixed.run("--lf").outcomes == {"test_errors": "error"}


def test_without_a_terminal(mixed):
    run = mixed.python("-m", "pytest", "-p", "no:terminal", "--hw-report", "--hw-json=record.json")
    assert (run.code, len(mixed.record()["tests"])) == (1, 5)


def test_doctest_items(project):
    project.write("kernels.py", 'def double():\n    """\n    >>> 2 * 2\n    4\n    """')
    project.write("test_notes.txt", ">>> 1 / 0")
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_collection_modifyitems(items):
            items[-1].add_marker(pytest.mark.requires_cuda)
        """,
    )
    run = project.run("--doctest-modules", "--hw-report")
    assert run.outcomes == {"kernels.double": "passed", "test_notes.txt": "skipped"}


def test_nothing_is_written_to_a_read_only_project(mixed):
    before = set(os.listdir(mixed.path))
    mixed.env |= {"STANDIN_LOG": os.devnull, "PYTHONDONTWRITEBYTECODE": "1"}
    mixed.path.chmod(0o555)
    try:
        run = mixed.run("-p", "no:cacheprovider", "--hw-report")
    finally:
        mixed.path.chmod(0o755)
    assert run.outcomes == EXPECTED
    assert set(os.listdir(mixed.path)) == before  # For root, whom the mode does not stop.


def test_cooperative_coroutine_does_not_run_where_its_gate_is_not_met(project):
    project.enable("pytest-asyncio-cooperative")
    project.cuda(H100, driver=803)
    project.suite("""
        @pytest.mark.parametrize("kind", [
            pytest.param(kind, marks=pytest.mark.requires_hw(kind))
            for kind in ("cpu", "rocm", "cuda")
        ])
        @pytest.mark.asyncio_cooperative
        async def test_x(kind): open(kind, "w").close()
    """)
    assert list(project.run().outcomes.values()) == ["passed", "skipped", "error"]
    assert [kind for kind in ("cpu", "rocm", "cuda") if (project.path / kind).exists()] == ["cpu"]


def junit(project, *args):
    project.run("--junitxml=junit.xml", *args)
    suite = ElementTree.parse(project.path / "junit.xml").find("testsuite")
    return suite, {one.get("name"): one.get("value") for one in suite.iter("property")}


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_junit_names_the_devices_and_a_simulation(mixed, workers):
    assert junit(mixed, workers)[1]["hwgate.cuda"] == "NVIDIA H100 80GB HBM3 (9.0)"
    assert junit(mixed, workers, "--hw-as=t4")[1]["hwgate.simulated"] == "t4"


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_failed_guard_is_an_error_in_junit(mixed, workers):
    suite, _ = junit(mixed, workers, "--hw-require=rocm")
    assert suite.get("errors") == "1"
    assert "--hw-require is not met: rocm" in suite.find("testcase/error").text


def test_junit_of_an_unrelated_suite_gains_nothing(project):
    project.write("test_plain.py", "def test_x(): pass")
    assert junit(project)[1] == {}
