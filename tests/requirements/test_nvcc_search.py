"""Where the `nvcc` atom finds its compiler."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the compilers are shell scripts")


def program(project, path, script):
    written = project.write(path, f"#!/bin/sh\n{script}")
    written.chmod(0o755)
    return str(written)


def toolkit(project, folder, version):
    banner = f"Cuda compilation tools, release {version}, V{version}.93"
    return program(project, f"{folder}/bin/nvcc", f"echo '{banner}'")


@pytest.fixture
def bare(project):
    """Whatever toolkits this machine has are out of sight."""
    project.write(
        "conftest.py",
        """
        import importlib, os, sys
        importlib.import_module("pytest_hwgate.requirements.toolkits").DEFAULT_HOME = "default"

        def pytest_runtestloop():
            sys.path[:] = [path for path in sys.path if not os.path.isdir(f"{path}/nvidia")]
            sys.path.append("site")
        """,
    )
    project.env |= dict.fromkeys(["NVCC", "CUDACXX", "CUDA_HOME", "CUDA_PATH"], "")
    project.env["PATH"] = str(project.path / "path/bin")
    return project


def test_each_place_is_searched_and_the_more_deliberate_one_wins(bare):
    outcomes, run = bare.gate("nvcc")
    assert outcomes == ["skipped"]
    assert "nvcc is not named by NVCC or CUDACXX, on PATH, in NVIDIA's wheel" in run.text
    places = ["default", "site/nvidia/cu13", "CUDA_PATH", "CUDA_HOME", "path", "CUDACXX", "NVCC"]
    for minor, place in enumerate(places):
        compiler = toolkit(bare, place, f"12.{minor}")
        if place.isupper():
            bare.env[place] = str(bare.path / place) if "_" in place else compiler
        assert f"nvcc is 12.{minor}.93" in bare.gate("nvcc('>=13')")[1].text, place
    assert bare.gate("nvcc")[0] == ["passed"]


def test_variable_may_hold_a_launcher_options_or_a_path_with_spaces(bare):
    compiler = toolkit(bare, "my cuda", "12.8")
    program(bare, "path/bin/ccache", 'exec "$@"')
    for value in (compiler, f"ccache '{compiler}' -ccbin g++"):
        assert bare.gate("nvcc('==12.8')", NVCC=value)[0] == ["passed"]


def test_variable_that_names_another_compiler_or_none_is_passed_over(bare):
    bare.env["CUDACXX"] = program(bare, "clang++", "echo clang version 19.1.0")
    bare.env["NVCC"] = "/removed/bin/nvcc"
    assert bare.gate("nvcc")[0] == ["skipped"]
    toolkit(bare, "default", "12.8")
    assert bare.gate("nvcc")[0] == ["passed"]


def test_chosen_compiler_that_fails_is_an_error_though_another_works(bare):
    toolkit(bare, "default", "12.8")
    broken = program(bare, "broken/nvcc", "echo 'libstdc++ is too old' >&2; exit 127")
    outcomes, run = bare.gate("nvcc", NVCC=broken)
    assert outcomes == ["error"]
    assert "libstdc++ is too old" in run.text
