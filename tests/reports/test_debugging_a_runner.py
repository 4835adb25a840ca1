"""What `hwgate detect`, the guard and a skip's reason tell someone who has only the log."""

import json

import pytest
from drivers import H100, T4

MASK = "CUDA_VISIBLE_DEVICES"


@pytest.mark.parametrize(
    ("driver", "requirement", "code", "words"),
    [
        ("", "cuda('>=9')", 0, "--require is met: cuda('>=9')\n  found: cuda has NVIDIA H100"),
        ("", "cuda(count=2)", 1, "is not met: cuda(count=2)\n  needed: 2 CUDA devices"),
        ("", "module('no_such_module')", 1, "the job's set-up did not install or set it"),
        (803, "cuda", 1, "likely cause: the driver is installed but does not work"),
        ("", "cdua", 2, "error: --require: "),
    ],
)
def test_detect_as_a_health_check(project, driver, requirement, code, words):
    project.cuda(H100, driver=driver)
    run = project.hwgate("detect", "--require", "cpu", "--require", requirement)
    assert run.code == code
    assert words in run.text


def test_plain_detect_succeeds_on_a_broken_runtime(project):
    project.cuda(H100, driver=803)
    assert project.hwgate("detect", HWGATE_REQUIRE="cuda").code == 0


def test_profile_stays_json_beside_a_failed_check(project):
    run = project.hwgate("detect", "--json", "--require=cuda")
    assert json.loads(run.stdout)["runtimes"]["cuda"]["state"] == "absent"
    run.refused("--require is not met: cuda", code=1)


def test_detect_takes_the_option_that_it_advises(project):
    project.cuda(H100, driver="hang")
    run = project.hwgate("detect", "--hw-targets=cuda", "--hw-timeout=0.5")
    assert "timed out after 0.5 s" in run.stdout
    assert "raise --hw-timeout" in run.stdout


def test_detect_shows_the_platform_that_an_entry_selects_by(project):
    project.pocl()
    assert "platform Portable Computing Language" in project.hwgate("detect").stdout


@pytest.mark.parametrize("requirement", ["cuda(count=2)", "cuda('>=9')", "gpu(memory='40GiB')"])
def test_mask_that_hides_some_cards_is_named(project, requirement):
    project.cuda(H100, T4)
    project.env[MASK] = "1"
    assert f"under {MASK}='1'" in project.hwgate("detect").stdout
    _, run = project.gate("cuda", args=[f"--hw-require={requirement}"])
    run.refused(f"under {MASK}='1'", "likely cause: a visibility variable", code=1)


@pytest.mark.parametrize("args", [[], ["-n2"]], ids=str)
def test_guard_that_passes_says_what_it_found(project, args):
    project.cuda(T4, T4)
    outcomes, run = project.gate("cuda", args=["--hw-require=cuda", *args])
    assert outcomes == ["passed"]
    assert "--hw-require is met: cuda\n" in run.text
    assert "  found: cuda has 2 x Tesla T4 (7.5)\n" in run.text


@pytest.mark.parametrize("atom", ["accelerator", "gpu"])
def test_the_devices_that_are_there_are_a_skips_reason(project, atom):
    project.cuda(T4)
    _, run = project.gate(f"{atom}(supports='bf16')")
    assert "with bf16; cuda:0 is Tesla T4 (7.5) without bf16\n" in run.text
