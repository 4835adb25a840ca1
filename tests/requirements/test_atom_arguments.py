"""Facts with parameters, values of variables, vendors, drivers and TPU generations."""

import json

import pytest
from drivers import H100

import pytest_hwgate as hw

FACT = """
    @hw.fact
    def has_flag(flag, Level=1):
        with open("asked", "a") as file:
            print(flag, Level, file=file)
        return flag == "ON"

    def pytest_hwgate_register(registry): registry.add_fact(has_flag)
"""


def test_fact_runs_once_for_each_set_of_arguments(project):
    project.suite(FACT, name="conftest.py")
    gates = ["has_flag('ON')", "requires_has_flag(flag='ON')", "has_flag('ON', Level=2)"]
    outcomes, run = project.gate(*gates, "requires_has_flag('OFF')", "has_flag", "has_flag(1,2,3)")
    assert outcomes == ["passed"] * 3 + ["skipped"] + ["error"] * 2
    assert (project.path / "asked").read_text().splitlines() == ["ON 1", "ON 2", "OFF 1"]
    assert "needs has_flag('OFF'); has_flag('OFF') is false" in run.text
    assert "missing a required argument: 'flag'" in run.text


def test_variable_matches_one_of_the_globs(project):
    gates = ["env('DEV', 'cuda', 'cl*')", "env('DEV', 'CL')", "~env('UNSET', '*')"]
    outcomes, run = project.gate(*gates, DEV="CL:s3cret")
    assert outcomes == ["passed", "skipped", "passed"]
    assert "s3cret" not in run.text


def test_vendor_and_driver_version(project):
    project.cuda(H100)
    met = ["gpu(vendor='NVIDIA')", "cuda(driver_version='>=570,<570.87')"]
    outcomes, run = project.gate(*met, "gpu(vendor='amd')", "gpu(driver_version='<570')")
    assert outcomes == ["passed"] * 2 + ["skipped"] * 2
    assert "with driver 570.86.15" in run.text
    with pytest.raises(ValueError, match="reports no driver version"):
        hw.rocm(driver_version=">=6")


@pytest.mark.parametrize(
    ("arch", "met"),
    [
        ("v4", "<6"),
        ("v5e", ">=v5e <6 ==5"),
        ("v5p", ">=v5e >=v5p <6 ==5"),
        ("v6e", ">=v5e >=v5p >=6"),
        ("7x", ">=v5e >=v5p >=6 v7x"),
        (None, ">=v5e >=v5p >=6"),
    ],
)
def test_tpu_generations_are_ordered_and_an_unknown_one_is_the_latest(project, arch, met):
    runtimes = {"tpu": {"state": "available", "devices": [{"arch": arch}]}}
    profile = {"format": "pytest-hwgate-profile", "version": 1, "runtimes": runtimes}
    project.write("tpu.json", json.dumps(profile))
    gates = [">=v5e", ">=v5p", ">=6", "<6", "==5", "v7x"]
    outcomes, _ = project.gate(*(f"tpu({gate!r})" for gate in gates), args=["--hw-as=tpu.json"])
    assert outcomes == ["passed" if gate in met.split() else "skipped" for gate in gates]
