"""Whether a framework's build has kernels, or a plugin, for the device that is there."""

import json
import re

import pytest
from apple import pretend_mac
from drivers import H100, gpu
from frameworks import use_real_frameworks
from intel import level_zero
from made_up_frameworks import made_up_jax, made_up_torch

from pytest_hwgate.kinds.cuda_archs import has_kernels_for

CU126, CU128 = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90", "sm_70 sm_75 sm_80 sm_90 sm_100 sm_120"


def torch_built_with(project, flags):
    made_up_torch(project, "12.6")
    project.write("torch/include/ATen/cuda/CUDAConfig.h", f'#define NVCC_FLAGS_EXTRA "{flags}"')


def gencode(codes):
    return ";".join(f"-gencode;arch=compute_{c.split('_')[1]},code={c}" for c in codes.split())


@pytest.mark.parametrize(
    ("flags", "card", "works"),
    [
        (gencode(CU128), "6.1", False),
        (gencode("sm_75 sm_80"), "7.0", False),
        (gencode(CU126), "10.0", False),
        (gencode("sm_100a"), "10.3", False),
        (gencode(CU126), "8.9", True),
        (gencode(CU128), "12.1", True),
        (gencode(f"{CU126} compute_90"), "10.0", True),
        (gencode("sm_50 sm_130x"), "13.0", True),
        (f"{gencode('sm_50')};-arch=native", "9.0", True),
        ("", "6.1", True),
    ],
)
def test_pytorch_without_kernels_for_the_card_is_broken(project, flags, card, works):
    project.cuda(gpu(card))
    torch_built_with(project, flags)
    outcomes, run = project.gate("cuda")
    assert outcomes == ["passed" if works else "error"]
    assert works or ", ".join(re.findall(r"code=(\w+)", flags)) in run.text


def test_the_guard_stops_such_a_run(project):
    project.cuda(gpu("6.1"))
    torch_built_with(project, gencode(CU128))
    _, run = project.gate("cuda", args=["--hw-require=cuda"])
    run.refused("PyTorch is built for CUDA 12.6 with kernels for sm_70", "Card 6.1 (sm_61)", code=1)


def test_source_build_with_no_header_runs(project):
    project.cuda(gpu("6.1"))
    made_up_torch(project, "12.8")
    assert project.gate("cuda")[0] == ["passed"]


OWN_ARCHS = """
import json, torch
from pytest_hwgate.frameworks.torch import read_build

compiled = torch._C._cuda_getArchFlags().split()  # As get_arch_list() does, given a card.
rules = torch.cuda.DEVICE_REQUIREMENT_POST_JETSON_SBSA_UNIFICATION
serves = {code: [card for card in rules if card in rules[code]] for code in rules}
print(json.dumps([read_build().archs, compiled, serves]))
"""


@pytest.mark.real_software
def test_real_cuda_wheel_agrees_with_its_own_library_and_rules(project):
    use_real_frameworks(project, torch="cuda")
    archs, compiled, serves = json.loads(project.python("-c", OWN_ARCHS).stdout)
    assert len(archs) > 3
    assert archs == compiled
    for arch in archs:
        ours = [int(card) for card in serves if has_kernels_for(divmod(int(card), 10), arch)]
        assert ours == serves[arch.removeprefix("sm_")]


@pytest.mark.parametrize(
    ("plugin", "outcome"),
    [("metal_plugin", "passed"), ("mps", "passed"), ("new", "passed"), ("oneapi", "skipped")],
)
def test_jax_plugin_drives_apples_gpu(project, plugin, outcome):
    made_up_jax(pretend_mac(project), plugin)
    assert project.gate("accelerator", STANDIN_METAL="Apple M4|9")[0] == [outcome]


@pytest.mark.real_software
@pytest.mark.parametrize(("plugin", "outcome"), [("oneapi", "passed"), ("xla_cuda12", "skipped")])
def test_jax_plugin_drives_intels_gpu(project, plugin, outcome):
    made_up_jax(project, plugin)
    level_zero(project, gpu("20.1", "Intel(R) Arc(TM) B580 Graphics"))
    assert project.gate("accelerator")[0] == [outcome]


def test_jax_platforms_from_a_nested_conftest_counts(project):
    project.cuda(H100)
    made_up_jax(project, "xla_cuda12")
    test = "@pytest.mark.requires_cuda\ndef test_it(): pass"
    project.suite(f"hw.meets('cuda')\n{test}", "a/test_first.py")
    project.suite(test, "b/test_second.py")
    assert project.run().text.count("PASSED") == 2
    project.write("b/conftest.py", "import os\nos.environ['JAX_PLATFORMS'] = 'cpu'")
    run = project.run()
    assert run.named("passed") == []
    assert "JAX_PLATFORMS=cpu keeps JAX from using it" in run.text
