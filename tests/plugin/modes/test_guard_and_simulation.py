"""--hw-require, --hw-as, profiles and --hw-fleet."""

import json
import re

import pytest
from drivers import H100, T4
from paths import SAMPLES

import pytest_hwgate as hw
from pytest_hwgate.profiles import profile_names

BUILT_IN = profile_names(hw.Registry().kinds)


@pytest.mark.parametrize(
    ("gpus", "driver", "env", "found", "cause"),
    [
        (T4, "", {}, "cuda:0 is Tesla T4 (7.5)", "other hardware"),
        ("", "", {}, "cuda is absent", "a missing driver"),
        (H100, "", {"CUDA_VISIBLE_DEVICES": ""}, "cuda is hidden", "visibility variable"),
        (H100, 803, {"HWGATE_BROKEN": "skip"}, "code 803", "does not work"),
        (H100, "", {"HWGATE_TARGETS": "cpu"}, "not listed in HWGATE_TARGETS", "target list"),
        (H100, "", {}, "gone is not installed", "set-up"),
    ],
)
def test_guard_stops_the_run_with_need_finding_and_cause(project, gpus, driver, env, found, cause):
    project.cuda(gpus, driver=driver)
    outcomes, run = project.gate(
        "cpu", args=["--hw-require", "cuda('>=9') & module('gone')"], **env
    )
    assert (outcomes, run.code) == ([None], 1)
    assert re.search(
        f"needed: .+\n  found: .*{re.escape(found)}.*\n  likely cause: .*{cause}", run.text
    )


def test_guard_that_is_met_changes_nothing_and_each_one_counts(project):
    project.cuda(H100)
    assert project.gate("cuda", args=["--hw-require=cuda"])[0] == ["passed"]
    assert project.run("--hw-require=rocm", "--hw-require=cuda").code == 1
    project.run("--hw-require=").refused("empty")


def test_simulation_probes_nothing_runs_what_passes_and_says_so(project):
    project.cuda(T4)
    project.suite("""
        @pytest.mark.requires_cuda("sm_100f", count=8, free_memory="100GiB")
        def test_compiles(target):
            for open_it in (target.opencl_device, target.wgpu_adapter, lambda: target.torch_device):
                with pytest.raises(hw.GateError, match="simulated"):
                    open_it()

        @pytest.mark.requires_hw("module('gone') | rocm | opencl | ~vulkan | host(arch='arm64')")
        def test_skips(): pass
    """)
    run = project.run("--hw-as", " B200 : 8", "--hw-report", "--hw-json=record.json")
    assert run.outcomes == {"test_compiles[cuda]": "passed", "test_skips": "skipped"}
    assert "simulated as 'b200:8'" in run.text.partition("collect")[0]
    assert "hardware report (simulated" in run.text
    assert "simulated" in project.python("-m", "pytest", "-q", "--hw-as=b200").text
    assert project.record()["simulated"] == "b200:8"
    assert project.calls() == []


def test_preview(project):
    args = ["--hw-as=h100", "--collect-only", "--hw-report"]
    _, run = project.gate("cuda('>=9')", "cuda('>=10')", args=args)
    assert re.search(r"would run +would skip +would error\ncuda\('>=9'\) +1 +0 +0\n", run.text)
    assert re.search(r"cuda\('>=10'\) +0 +1 +0\n +1 would skip: needs CUDA", run.text)


def test_simulation_cannot_satisfy_a_guard(project):
    project.run("--hw-as=h100", "--hw-require=cuda").refused("--hw-as", "--hw-require")
    project.run("--hw-as=h100", HWGATE_REQUIRE="cuda").refused("HWGATE_REQUIRE")


def test_every_built_in_profile(project):
    project.suite("@pytest.mark.requires_accelerator\ndef test_x(): pass")
    run = project.run("--hw-fleet", ",".join(BUILT_IN), COLUMNS="400")
    assert len(BUILT_IN) == 27
    assert re.search(r"^accelerator +0/1( +1/1){26} +0$", run.text, re.M)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_profile_from_detect_gives_the_same_verdicts_however_it_was_saved(project, encoding):
    project.cuda(T4, H100)
    project.pocl()
    gates = ["cuda('==7.5', count=1, version='>=12')", "cuda(count=3)", "opencl", "vulkan"]
    real, _ = project.gate(*gates)
    profile = project.hwgate("detect", "--json").stdout.replace('"available"', '"Available "')
    (project.path / "my rig.json").write_text(profile, encoding=encoding, newline="\r\n")
    assert project.gate(*gates, args=["--hw-as=my rig.json"], STANDIN_GPUS="")[0] == real
    assert real == ["passed", "skipped", "passed", "skipped"]


def test_version_1_profile_opens_whole(project):
    sample = SAMPLES / "profile-v1.json"
    project.suite("@pytest.mark.requires_cuda('sm_90a')\ndef test_x(): pass")
    assert project.run(f"--hw-as={sample}", "--hw-json=record.json").named("passed") == ["test_x"]
    runtimes = project.record()["machines"][0]["runtimes"]
    assert [runtimes.pop(newer)["state"] for newer in ("xpu", "tpu")] == ["disabled"] * 2
    assert runtimes == json.loads(sample.read_text())["runtimes"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "cut off"),
        (lambda text: "", "cut off"),
        (lambda text: "[]", "not a pytest-hwgate profile"),
        (lambda text: text.replace("-profile", "-record"), "not a pytest-hwgate profile"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer"),
        (lambda text: text.replace('"runtimes"', '"runtime"'), "'runtimes' is missing"),
        (lambda text: text.replace('"cuda"', '"cdua"'), "did you mean 'cuda'"),
        (lambda text: text.replace('"total_memory"', '"memory"'), "did you mean 'total_memory'"),
        (lambda text: text.replace('"available"', '"ok"'), "unknown state"),
        (lambda text: text.replace("132", '"many"'), "whole number"),
    ],
)
def test_bad_profile_is_refused_by_name(project, damage, message):
    project.write("rig.json", damage((SAMPLES / "profile-v1.json").read_text()))
    project.run("--hw-as=rig.json").refused("rig.json", message)


def test_missing_profile_and_bad_count(project):
    project.run("--hw-as=gone.json").refused("cannot read", "gone.json")
    project.run("--hw-fleet=t4,h100:0").refused("--hw-fleet", "from 1 to 1024")
