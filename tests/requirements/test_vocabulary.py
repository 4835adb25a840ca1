"""The requirement vocabulary: atoms, filters, logic, facts, `meets` and `require`."""

import json
import os

import pytest
from drivers import H100, T4, gpu

import pytest_hwgate as hw

ARCH_GATES = ["sm_90a", "sm_100a", "sm_100f", "sm_103f", "sm_101a", "sm_110f", "sm_120f"]
FEATURES = "tensorcore bf16 tf32 cp_async fp8 tma clusters wgmma tcgen05 tcgen05_int8 fp4".split()  # noqa: SIM905
AMPERE = "tensorcore bf16 tf32 cp_async"
BLACKWELL = f"{AMPERE} fp8 tma clusters fp4"


@pytest.mark.parametrize(
    ("version", "archs", "features"),
    [
        ("6.1", "", ""),
        ("7.0", "", "tensorcore"),
        ("8.6", "", AMPERE),
        ("8.9", "", f"{AMPERE} fp8"),
        ("9.0", "sm_90a", f"{AMPERE} fp8 tma clusters wgmma"),
        ("10.0", "sm_100a sm_100f", f"{BLACKWELL} tcgen05 tcgen05_int8"),
        ("10.1", "sm_101a sm_110f", f"{BLACKWELL} tcgen05 tcgen05_int8"),
        ("10.3", "sm_100f sm_103f", f"{BLACKWELL} tcgen05"),
        ("10.7", "sm_100f sm_103f", f"{BLACKWELL} tcgen05"),
        ("10.9", "sm_100f sm_103f", f"{BLACKWELL} tcgen05"),
        ("11.0", "sm_101a sm_110f", f"{BLACKWELL} tcgen05 tcgen05_int8"),
        ("12.1", "sm_120f", BLACKWELL),
        ("13.0", "", BLACKWELL),
    ],
)
def test_architectures_and_features(project, version, archs, features):
    project.cuda(gpu(version))
    gates = [f"cuda({arch!r})" for arch in ARCH_GATES] + [f"cuda(supports={f!r})" for f in FEATURES]
    outcomes, _ = project.gate(*gates)
    met = {name for name, o in zip(ARCH_GATES + FEATURES, outcomes, strict=True) if o == "passed"}
    assert met == {*archs.split(), *features.split()}


@pytest.mark.parametrize(
    ("version", "expected"),
    [("10.0", "+ + + +"), ("10.3", "+ + - +"), ("12.1", "+ + - -"), ("8.0", "- + - +")],
)
def test_versions_compare_as_numbers(project, version, expected):
    project.cuda(gpu(version))
    outcomes, _ = project.gate(
        "requires_cuda_compute_version(10)",
        "requires_cuda_compute_version('7.0')",
        "cuda('==10.*, !=10.3')",
        "cuda('<9', 'SM_100F')",
    )
    assert outcomes == [{"+": "passed", "-": "skipped"}[sign] for sign in expected.split()]


@pytest.mark.parametrize(
    ("profile", "outcome"),
    [("a100", "passed"), ("h100", "passed"), ("l4", "skipped"), ("rtx5090", "skipped")],
)
def test_shared_memory_is_the_opt_in_figure(project, profile, outcome):
    outcomes, run = project.gate("cuda(shared_memory='128KiB')", args=["--hw-as", profile])
    assert outcomes == [outcome]
    assert ("with 99 KiB of shared memory" in run.text) == (outcome == "skipped")


def test_filters(project):
    project.cuda(H100)
    met = [
        "cuda(name='*h100*', type='GPU', version='==12.8', memory=80_000_000_000)",
        "gpu(supports=['fp8', 'TMA', 'float16'], memory='79 gib')",
        "requires_cuda(where=lambda device: device.compute_units > 100)",
    ]
    unmet = ["cuda(name='H100')", "cuda(version='>=13')", "cuda(type='cpu')", "gpu(memory='80GiB')"]
    outcomes, run = project.gate(*met, *unmet, "requires_cuda(where=lambda device: device.nope)")
    assert outcomes == ["passed"] * 3 + ["skipped"] * 4 + ["error"]
    assert "with 79.1 GiB of memory" in run.text


def test_three_valued_logic(project):
    project.cuda(T4, driver=803)
    expected = {
        "cpu | cuda": "passed",
        "rocm & cuda": "skipped",
        "cuda & module('gone')": "skipped",
        "~cuda": "error",
        "rocm | cuda": "error",
        "cpu & cuda": "error",
        "opencl | cuda": "error",
        "~opencl": "passed",
        "rocm | opencl": "skipped",
        "~(rocm & opencl)": "passed",
    }
    outcomes, run = project.gate(*expected, args=["--hw-targets=cpu,cuda,rocm"])
    assert dict(zip(expected, outcomes, strict=True)) == expected
    assert "opencl is disabled: it is not listed in --hw-targets" in run.text


def test_reason_of_a_compound_names_the_part_that_failed(project):
    project.cuda(T4)
    _, run = project.gate("(cuda('>=8.9') | rocm('gfx942', 'gfx950')) & module('json')", "~cuda")
    assert (
        ": needs CUDA compute capability >=8.9 or ROCm gfx942 or gfx950; cuda:0 is Tesla T4 (7.5); "
        "rocm is absent: the amdgpu driver's KFD topology is not there\n"
    ) in run.text
    assert ": needs anything but CUDA; cuda:0 is Tesla T4 (7.5)\n" in run.text


def test_facts_run_once_and_only_if_needed(project):
    project.suite("""
        calls = []

        @hw.fact
        def counted():
            calls.append("counted")
            return False, "the build has no cuBLASLt"

        @hw.fact
        def never(): calls.append("never")

        @pytest.mark.requires_hw(counted)
        @pytest.mark.parametrize("n", [1, 2])
        def test_twice(n): pass

        @pytest.mark.requires_hw(never & hw.cuda)
        def test_hardware_first(): pass

        @pytest.mark.requires_hw((never | hw.cuda) & (hw.rocm | hw.metal & never))
        def test_however_nested(): pass

        @pytest.mark.requires_hw(never | hw.cpu)
        def test_met_already(): pass

        def test_calls(): assert calls == ["counted"]
    """)
    run = project.run()
    assert run.named("passed") == ["test_met_already", "test_calls"]
    assert "needs counted; the build has no cuBLASLt" in run.text


@pytest.mark.parametrize("body", ["1 / 0", "None", "'yes'", "pytest.skip('no')", "hw.cuda()"])
def test_fact_that_raises_or_gives_no_bool_is_an_error(project, body):
    assert project.gate(f"requires_hw(hw.fact(lambda: {body}))")[0] == ["error"]


def test_fact_registered_in_a_conftest(project):
    project.write(
        "conftest.py",
        """
        import numpy, pytest, pytest_hwgate as hw

        @hw.fact
        def nccl(): return numpy.True_

        @pytest.hookimpl(optionalhook=True)
        def pytest_hwgate_register(registry):
            registry.add_fact(nccl)
            registry.add_fact(lambda: (False, "too old"), name="cudnn")
        """,
    )
    outcomes, _ = project.gate("requires_nccl", "nccl() & ~cudnn", "requires_cudnn", "nccl(1)")
    assert outcomes == ["passed", "passed", "skipped", "error"]
    assert project.run("--hw-require=cudnn").code == 1


@pytest.mark.skipif(os.name == "nt", reason="the programs are shell scripts")
def test_nvcc_executable_and_env(project):
    banner = "Cuda compilation tools, release 12.8, V12.8.93"
    project.write("cuda/bin/nvcc", f"#!/bin/sh\necho '{banner}'").chmod(0o755)
    project.write("bin/mpirun", "").chmod(0o755)
    project.env |= {"PATH": str(project.path / "bin"), "SET": "1", "EMPTY": ""}
    project.env |= {"CUDA_HOME": str(project.path / "cuda"), "CUDA_PATH": ""}
    met = ["requires_nvcc_version(12, 8)", "nvcc('==12.8')", "executable('mpirun')", "env('SET')"]
    unmet = ["requires_nvcc_version(12, 8, 94)", "executable('srun')", "env('EMPTY')", "env('NO')"]
    assert project.gate(*met, *unmet)[0] == ["passed"] * 4 + ["skipped"] * 4
    project.write("cuda/bin/nvcc", "#!/bin/sh\nexit 127")
    assert project.gate("nvcc")[0] == ["error"]


def test_require_in_a_test_a_fixture_and_a_module(project):
    project.suite("hw.require('cuda')\nimport would_fail", name="test_whole.py")
    project.suite("""
        hw.require(hw.cpu)

        @pytest.fixture(scope="module")
        def device(): hw.require(hw.rocm, reason="HIP graphs")

        def test_fixture(device): pass
        def test_fixture_again(device): pass
        def test_body(): hw.require("opencl")
        def test_meets(): assert hw.meets("cpu") is True and hw.meets(hw.cuda) is False
    """)
    run = project.run()
    assert (run.named("passed"), run.code) == (["test_meets"], 0)
    assert "test_whole.py:3: needs CUDA" in run.text
    assert "test_suite.py:11: needs OpenCL" in run.text
    assert "HIP graphs: needs ROCm" in run.text
    assert "3 tests skipped, 1 module skipped by gates" in run.text


def test_meets_and_require_raise_on_a_broken_runtime(project):
    project.cuda(T4, driver=802)
    project.suite("""
        def test_meets(): assert hw.meets("cuda") is False
        def test_devices(hardware): assert hardware.devices("cuda") == []
        def test_require(): hw.require("cuda")
    """)
    assert list(project.run().outcomes.values()) == ["failed"] * 3
    assert list(project.run("--hw-broken=skip").outcomes.values()) == [
        "passed",
        "passed",
        "skipped",
    ]
    project.suite("hw.require('cuda')")
    assert project.run().code == pytest.ExitCode.INTERRUPTED


def test_requirement_has_no_truth_value_and_cannot_be_changed():
    with pytest.raises(TypeError, match=r"hw\.meets"):
        bool(hw.cuda() | hw.rocm())
    with pytest.raises(AttributeError):
        hw.cuda().count = 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hw.cuda("9.0"), "'>=9.0'"),
        (lambda: hw.cuda(90), "'sm_90a'"),
        (lambda: hw.cuda("sm_100"), "'==10.0' .* 'sm_100f'"),
        (lambda: hw.cuda(">=90"), "write '>=9.0'"),
        (lambda: hw.cuda("sm_80a"), "starts at sm_90a"),
        (lambda: hw.cuda("sm_90f"), "starts at sm_100f"),
        (lambda: hw.cuda("hopper"), "neither"),
        (lambda: hw.cuda(">=9.*"), "neither"),
        (lambda: hw.cuda("~=9"), "neither"),
        (lambda: hw.cuda(supports="fp6"), "known: tensorcore, bf16"),
        (lambda: hw.vulkan(supports="flaot16"), "did you mean 'float16'"),
        (lambda: hw.gpu(supports="tensorcores"), "did you mean 'tensorcore'"),
        (lambda: hw.cuda(count=0), "count="),
        (lambda: hw.cuda(memory="40 gigs"), "not a size"),
        (lambda: hw.cuda(memory=-1), "not a size"),
        (lambda: hw.cuda(memory=True), "not a size"),
        (lambda: hw.cuda(version="12.8"), "'>=12.8'"),
        (lambda: hw.cuda(type="discrete"), "known: gpu"),
        (lambda: hw.cuda(where="big"), "function"),
        (lambda: hw.rocm(">=9.4"), "gfx942"),
        (lambda: hw.rocm("gfx94"), "gfx94\\*"),
        (lambda: hw.module("torch=2.5"), "specifier"),
        (lambda: hw.nvcc("12.8"), "'>=12.8'"),
        (lambda: hw.env("A=1"), "a variable.s name"),
        (lambda: hw.host(os="linus"), "did you mean 'linux'"),
        (lambda: hw.host("linux"), "os, arch, cpu_features"),
        (lambda: hw.cuda() & True, "not True"),
    ],
)
def test_arguments_are_checked_when_the_requirement_is_made(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_require_in_a_conftest_that_loads_at_start_up_says_what_to_do(project):
    project.write("conftest.py", "import pytest_hwgate as hw\nhw.require('cuda')")
    project.run().refused("needs CUDA", "call hw.require in the test modules")


def test_negation_looks_at_kinds_that_are_not_listed(project):
    assert project.gate("~gpu", "~accelerator", HWGATE_TARGETS="cpu")[0] == ["passed"] * 2
    project.cuda(H100)
    assert project.gate("~rocm", "~~rocm", HWGATE_TARGETS="cpu,cuda")[0] == ["passed", "skipped"]
    assert project.gate("~gpu", "~cuda", HWGATE_TARGETS="cpu,opencl")[0] == ["skipped"] * 2
    project.cuda(H100, driver=803)
    outcomes, run = project.gate("~cuda", HWGATE_TARGETS="cpu")
    assert outcomes == ["skipped"]
    assert "cuda is broken" in run.text


def test_negated_alternative_cannot_be_read_as_neither(project):
    project.cuda(T4)
    _, run = project.gate("~gpu | cuda('>=8.9')")
    assert "needs CUDA compute capability >=8.9, or else anything but a GPU;" in run.text


@pytest.mark.parametrize(
    ("make", "offer"),
    [
        (lambda: hw.cuda(memory=80), "memory='80GiB'"),
        (lambda: hw.gpu(free_memory="16"), "free_memory='16GiB'"),
        (lambda: hw.cuda(shared_memory=128), "shared_memory='128KiB'"),
        (lambda: hw.cuda(">=8.0", "<9.0"), "write '>=8.0,<9.0'"),
        (lambda: hw.cuda("!=8.0", "!=9.0"), "write '!=8.0,!=9.0'"),
        (lambda: hw.cuda(platform="x"), "no platforms"),
        (lambda: hw.cuda(integrated="no"), "True or False"),
    ],
)
def test_likely_slip_is_refused_with_the_right_spelling(make, offer):
    with pytest.raises(ValueError, match=offer):
        make()


@pytest.mark.parametrize("requirement", ["cpu", "cuda"])
def test_require_as_a_decorator_is_refused(project, requirement):
    project.suite(f"@hw.require(\n    {requirement!r}\n)\ndef test_x(): pass")
    run = project.run()
    assert run.code == pytest.ExitCode.INTERRUPTED
    assert "write @hw.gate" in run.text


def test_functions_in_where_are_told_apart():
    def at_least(units):
        return hw.cuda(where=lambda device: device.compute_units >= units)

    assert str(at_least(80)) == (
        "cuda(where=<lambda device: device.compute_units >= units, units=80>)"
    )
    assert str(hw.cuda(where=lambda d: d.index)) == "cuda(where=<lambda d: d.index>)"


def test_free_memory_of_sixteen_cards_takes_one_probe(project):
    project.suite(
        "@pytest.mark.requires_cuda(count=8, free_memory='80GiB')\ndef test_x(target): ..."
    )
    project.cuda(gpu("9.0", memory=90 << 30) * 16)
    project.env["STANDIN_FREE"] = str(project.write("free", f"{85 << 30} " * 7 + "1 " * 9))
    assert project.run().outcomes == {"test_x[cuda]": "skipped"}
    assert len(set(project.calls("NVML"))) == 2  # One of them is detection.


@pytest.mark.parametrize(
    ("profile", "met", "unmet"),
    [
        ("mi300x", "bf16 fp8 tf32", "fp4"),
        ("mi250x", "bf16", "fp8 fp4 tf32"),
        ("rx7900xtx", "bf16", "fp8"),
        ("m2max", "bf16", ""),
        ("t4", "", "bf16"),
    ],
)
def test_features_across_vendors(project, profile, met, unmet):
    gates = [f"accelerator(supports={name!r})" for name in met.split()]
    gates += [f"~accelerator(supports={name!r})" for name in unmet.split()]
    assert set(project.gate(*gates, args=[f"--hw-as={profile}"])[0]) == {"passed"}


def test_architecture_that_no_table_knows_does_not_report_features(project):
    device = {"type": "gpu", "arch": "gfx1400"}
    runtimes = {"rocm": {"state": "available", "devices": [device]}}
    profile = {"format": "pytest-hwgate-profile", "version": 1, "runtimes": runtimes}
    project.write("new.json", json.dumps(profile))
    gates = ["gpu(supports='bf16')", "rocm(supports='fp8')", "~rocm(supports='fp8')"]
    outcomes, run = project.gate(*gates, args=["--hw-as=new.json"])
    assert outcomes == ["passed", "skipped", "skipped"]
    assert "does not report fp8" in run.text


def test_accelerator_mps_and_the_filters_for_size(project):
    gates = ["requires_accelerator", "requires_mps", "MPS(integrated=True)", "requires_gpu"]
    assert project.gate(*gates, args=["--hw-as=m2max"])[0] == ["passed"] * 3 + ["skipped"]
    gates = ["accelerator(compute_units=132, integrated=False)", "gpu(compute_units=133)"]
    assert project.gate(*gates, args=["--hw-as=h100", "-m", "gpu"])[0] == ["passed", "skipped"]
    project.pocl()
    assert project.gate("accelerator", "accelerator(supports='nonsense')")[0] == [
        "skipped",
        "error",
    ]
