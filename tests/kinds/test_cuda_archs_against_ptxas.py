"""What we say of CUDA's architectures, and the example's kernels, against NVIDIA's assembler."""

import re
import runpy
import subprocess
from collections import defaultdict

import pytest
from drivers import software
from paths import ROOT

import pytest_hwgate as hw
from pytest_hwgate.kinds.cuda_archs import Arch

pytestmark = pytest.mark.real_software


@pytest.fixture
def assemble(tmp_path):
    def assemble(ptx, gpu):
        (tmp_path / "kernel.ptx").write_text(ptx)
        command = [software("cuda-toolkit/bin/ptxas"), "--gpu-name", gpu, "kernel.ptx"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return assemble


@pytest.mark.parametrize(
    ("name", "gpu", "assembles"),
    [
        ("SQUARE", "sm_75", True),
        ("SQUARE", "sm_120", True),
        ("CLUSTER_SIZE", "sm_90", True),
        ("CLUSTER_SIZE", "sm_89", False),
    ],
)
def test_examples_kernels_assemble_where_their_gates_admit_them(
    assemble, tmp_path, name, gpu, assembles
):
    """Whether they compute the right values, only a GPU can show."""
    software("cuda-toolkit")
    ptx = runpy.run_path(str(ROOT / "examples/test_cuda.py"))[name]
    result = assemble(ptx, gpu)
    assert (result.returncode == 0) == assembles, result.stderr
    if assembles:
        assert b".text.fill\0" in (tmp_path / "elf.o").read_bytes()


def mma(form, a=4, b=2):
    """A warp's matrix multiplication, with `a` and `b` registers for its inputs."""
    inputs = ", ".join("{" + ", ".join(f"r{n}" for n in range(count)) + "}" for count in (a, b))
    return f"mma.sync.aligned.{form} {SUMS}, {inputs}, {SUMS};"


SUMS = "{f0, f1, f2, f3}"
# For each feature, instructions of which a device needs any one.
INSTRUCTIONS = {
    "tensorcore": [mma("m16n8k8.row.col.f32.f16.f16.f32", a=2, b=1)],
    "bf16": [mma("m16n8k16.row.col.f32.bf16.bf16.f32")],
    "tf32": [mma("m16n8k8.row.col.f32.tf32.tf32.f32")],
    "fp8": [mma("m16n8k32.row.col.f32.e4m3.e4m3.f32")],
    "cp_async": ["cp.async.cg.shared.global [r0], [d0], 16;"],
    "tma": ["cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [d0, {r0}], [r1];"],
    "clusters": ["mov.u32 r0, %cluster_ctarank;"],
    "wgmma": ["wgmma.fence.sync.aligned;"],
    "tcgen05": ["tcgen05.mma.cta_group::1.kind::f16 [r0], d0, d1, r1, p;"],
    "tcgen05_int8": ["tcgen05.mma.cta_group::1.kind::i8 [r0], d0, d1, r1, p;"],
    "fp4": [
        mma("m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32"),
        "tcgen05.mma.cta_group::1.kind::mxf4.block_scale.block32 [r0], d0, d1, r1, [r2], [r3], p;",
    ],
}


def kernel(target, instruction=""):
    registers = ".reg .b32 r<4>; .reg .f32 f<4>; .reg .b64 d<2>; .reg .pred p;"
    header = f".version 9.0\n.target {target}\n.address_size 64"
    return f"{header}\n.visible .entry kernel() {{ {registers} {instruction} ret; }}"


@pytest.fixture(scope="module")
def devices():
    """For each compute capability that ptxas knows, a device and its plain, f and a targets."""
    usage = subprocess.check_output([software("cuda-toolkit/bin/ptxas"), "--help"], text=True)
    targets = defaultdict(list)
    for target, major, minor in sorted(set(re.findall(r"'(sm_(\d+)(\d)[af]?)'", usage))):
        targets[int(major), int(minor)].append(target)
    assert {(7, 5), (9, 0), (10, 3), (12, 1)} <= targets.keys()
    return [(cuda_device(version), names) for version, names in targets.items()]


def cuda_device(version):
    return hw.Target.from_attrs(hw.Registry().kinds["cuda"], 0, {"compute_version": version})


def test_every_feature_has_an_instruction(devices):
    assert set().union(*(device.features for device, _ in devices)) == set(INSTRUCTIONS)


@pytest.mark.parametrize("feature", INSTRUCTIONS)
def test_device_has_a_feature_if_its_instruction_assembles(assemble, devices, feature):
    real = {
        device.arch: any(
            assemble(kernel(target, instruction), target).returncode == 0
            for target in targets
            for instruction in INSTRUCTIONS[feature]
        )
        for device, targets in devices
    }
    assert {device.arch: device.has_feature(feature) for device, _ in devices} == real


def test_device_runs_the_architectures_that_assemble_for_it(assemble, devices):
    pairs = [(arch, *device) for _, archs in devices for arch in archs for device in devices]
    wrong = [
        (arch, device.arch)
        for arch, device, own in pairs
        if Arch.parse(arch).runs_on(device.compute_version)
        != any(assemble(kernel(arch), gpu).returncode == 0 for gpu in own)
    ]
    assert wrong == []
