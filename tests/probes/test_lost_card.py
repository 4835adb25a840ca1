"""A card that NVML counts, and that the CUDA driver no longer lists."""

import pytest
from drivers import H100, T4, gpu

LOST = gpu("9.0", "lost")
NAMED = "nvidia-smi's GPU 2 has fallen off the bus"


@pytest.fixture
def four(project):
    project.cuda(H100, LOST, H100, H100)
    return project


@pytest.mark.parametrize("args", [[], ["--hw-deselect"], ["-n2"], ["-n2", "--hw-spread"]], ids=str)
def test_test_that_needed_it_errors_and_the_rest_run(four, args):
    outcomes, run = four.gate("cuda(count=4)", "gpu(count=4)", "cuda('>=9', count=3)", args=args)
    assert outcomes == ["error", "error", "passed"]
    assert f"needs 4 CUDA devices; cuda has 3 devices ({NAMED}" in run.text
    assert "cuda has lost 1 device" in run.text


def test_run_that_fits_the_other_cards_is_green_and_says_so(four):
    gates = ["cuda(count=3)", "~cuda(count=4)", "cuda(count=4) | cpu", "cuda(count=5)"]
    outcomes, run = four.gate(*gates)
    assert outcomes == ["passed", "passed", "passed", "skipped"]
    assert run.code == 0
    assert "cuda has lost 1 device" in run.text
    assert NAMED in four.hwgate("detect", "--targets=cuda").stdout


def test_it_may_have_been_the_card_that_a_test_needs(project):
    project.cuda(LOST, T4)
    project.suite("""
        @pytest.mark.requires_cuda(">=9")
        def test_gate(): pass

        @pytest.mark.parametrize("device", hw.torch_devices("cuda:1"))
        def test_index(device): pass

        def test_call():
            hw.require(hw.cuda(count=2))

        @pytest.mark.xfail_hw(hw.cuda(">=9"), reason="only there")
        def test_fits(): pass
    """)
    project.write("torch/__init__.py", "")
    assert [*project.run().outcomes.values()] == ["error", "error", "failed", "passed"]
    assert [*project.run("--hw-broken=skip").outcomes.values()] == [*["skipped"] * 3, "passed"]


@pytest.mark.parametrize(
    ("mask", "outcome"),
    [("0,2,3", "skipped"), ("0,2,3,-1,1", "skipped"), ("0,1,2,3", "error"), ("0,1,2,3,7", "error")],
)
def test_mask_decides_whether_it_was_ours(four, mask, outcome):
    outcomes, run = four.gate("cuda(count=4)", CUDA_VISIBLE_DEVICES=mask)
    assert outcomes == [outcome]
    assert ("has lost" in run.text) == (outcome == "error")


def test_card_that_a_cgroup_withholds_is_not_lost(project):
    project.cuda(H100, gpu("9.0", "withheld, so lost"))
    assert project.gate("cuda(count=2)")[0] == ["skipped"]


def test_guard_blames_it(four):
    _, run = four.gate("cuda", args=["--hw-require=cuda(count=4)"])
    run.refused(NAMED, "likely cause: a device has failed", code=1)
