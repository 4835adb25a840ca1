"""Where settings come from, and what a bad one says."""

import pytest


def test_option_beats_variable_beats_ini(project):
    project.suite("def test_x(target): pass")
    project.ini("hwgate_targets =", "  rocm", "  metal")
    assert list(project.run(HWGATE_TARGETS=" ").outcomes) == ["test_x[rocm]", "test_x[metal]"]
    assert list(project.run(HWGATE_TARGETS="cuda").outcomes) == ["test_x[cuda]"]
    assert list(project.run("--hw-targets=cpu", HWGATE_TARGETS="cuda").outcomes) == ["test_x[cpu]"]


@pytest.mark.parametrize("table", ["tool.pytest.ini_options", "tool.pytest"])
def test_toml_values(project, table):
    settings = ['hwgate_targets = ["cpu", "cuda"]', "hwgate_timeout = 10", "hwgate_deselect = true"]
    project.write("pyproject.toml", "\n".join([f"[{table}]", *settings]))
    project.suite("def test_x(target): pass")
    assert project.run().outcomes == {"test_x[cpu]": "passed"}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("targets", "cdua", "did you mean 'cuda'"),
        ("targets", "cuda:x", "whole number"),
        ("targets", ",", "no target is named"),
        ("targets", '{"kind": "cuda"', "not valid JSON"),
        ("targets", '{"arch": "sm_90"}', "has no 'kind'"),
        ("targets", '{"kind": "opencl", "threads": 1}', "max_threads_per_block"),
        ("targets", '{"kind": "opencl", "thread_warp_size": true}', "whole number"),
        ("targets", '{"kind": "cuda", "arch": "hopper"}', "sm_90a"),
        ("timeout", "soon", "soon"),
        ("timeout", "0", "above 0"),
        ("timeout", "nan", "above 0"),
        ("broken", "ignore", "error, skip"),
        ("require", "cuda(9)", "ambiguous"),
        ("as", "h1000", "did you mean 'h100'"),
    ],
)
def test_bad_setting_names_its_source(project, name, value, message):
    project.run(f"--hw-{name}={value}").refused(f"--hw-{name}", message)
    project.run(**{f"HWGATE_{name.upper()}": value}).refused(f"HWGATE_{name.upper()}", message)
    project.ini(f"hwgate_{name} = {value}")
    project.run().refused(f"hwgate_{name}", message)


def test_flags_and_marker_names_are_checked(project):
    project.run(HWGATE_REPORT="maybe").refused("HWGATE_REPORT", "neither true nor false")
    project.run("-o", "hwgate_spread=maybe").refused("hwgate_spread")
    project.run("-o", "hwgate_ignore_markers=gpus").refused("did you mean 'gpu'")
    assert "hardware report" in project.run(HWGATE_REPORT=" Yes ", HWGATE_BROKEN="SKIP").text


def test_command_line_tool_checks_its_settings(project):
    project.hwgate("detect", "--timeout=x").refused("--timeout", "'x'", code=2)
    project.hwgate("detect", HWGATE_TARGETS="x").refused("HWGATE_TARGETS", "'x'", code=2)


@pytest.mark.parametrize("name", ["HWGATE_REQUIRES", "HW_GATE_REQUIRE", "PYTEST_HWGATE_REQUIRE"])
def test_near_miss_of_a_variable_is_refused(project, name):
    project.run(**{name: "cuda"}).refused(name, "did you mean HWGATE_REQUIRE?")
    assert project.gate("cpu", HWGATE_VERSION="0.2", HWGATE_REPORT_DIR="out")[0] == ["passed"]


@pytest.mark.parametrize("workers", [[], ["-d", "--tx=popen//chdir=elsewhere"]])
def test_path_that_pytest_could_take_for_a_test_path_never_loses_the_ini(project, workers):
    project.write("repo/pytest.ini", "[pytest]\nhwgate_require = cuda")
    project.write("repo/test_x.py", "def test_x(): pass")
    project.path /= "repo"
    for _ in range(2):
        run = project.run("--hw-json", "../out/r.json", *workers)
        run.refused("write --hw-json=../out/r.json")
        project.write("../out/r.json", "{}")


def test_path_inside_the_project_still_works_without_the_equals_sign(project):
    project.ini("hwgate_require = cuda")
    project.suite("def test_x(): pass")
    assert [project.run("--hw-json", "out/r.json").code for _ in range(2)] == [1, 1]


def test_process_that_a_test_starts_gets_the_sessions_answer(project):
    project.suite("""
        import subprocess, sys

        def test_x(tmp_path):
            code = "import pytest_hwgate as hw; assert hw.meets('cuda') > hw.meets('cpu')"
            subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    """)
    assert project.run("--hw-as=h100", "--hw-targets=cuda").code == 0


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("hwgate_requires", "did you mean hwgate_require?"),
        ("hw-require", "did you mean hwgate_require?"),
        ("HWGATE_REQUIRE", "lower case"),
    ],
)
def test_near_miss_of_an_ini_key_is_refused(project, key, message):
    project.run("-o", f"{key}=cuda").refused(key, message)
    project.ini(f"{key} = cuda")
    project.run().refused(key, message)


def test_ini_values_may_have_comments_and_quotes(project):
    project.suite("def test_x(target): pass")
    project.ini(
        "hwgate_targets = cpu, cuda  # ours",
        'hwgate_timeout = "20"',
        "hwgate_deselect = true # fewer lines",
        """hwgate_require = "cpu | executable('a #b')"  # it's quoted""",
    )
    assert project.run().outcomes == {"test_x[cpu]": "passed"}


def test_worker_memory_as_an_option_needs_spread(project):
    project.run("--hw-worker-memory=8GiB").refused("--hw-worker-memory", "--hw-spread")
    project.ini("hwgate_worker_memory = 8GiB")
    assert project.gate("cpu")[0] == ["passed"]
