"""hwgate_framework, torch_build and hw.torch_devices, with a made-up PyTorch that never imports."""

import pytest
from drivers import H100, T4


def install_torch(project, cuda=None, hip=None, version="2.13.0"):
    project.write("site/torch/__init__.py", "raise SystemExit('PyTorch was imported')")
    values = {"__version__": version, "cuda": cuda, "hip": hip, "xpu": None}
    project.write("site/torch/version.py", "".join(f"{k} = {v!r}\n" for k, v in values.items()))
    project.env["PYTHONPATH"] = str(project.path / "site")


@pytest.fixture
def without_torch(project):
    project.write("conftest.py", "import sys\nsys.modules['torch'] = None")


def test_cpu_wheel_on_a_gpu_machine(project):
    project.cuda(H100)
    project.pocl()
    install_torch(project, version="2.13.0+cpu")
    gates = ["requires_cuda", "requires_gpu", "accelerator", "~cuda", "requires_opencl"]
    assert project.gate(*gates)[0] == ["passed"] * 3 + ["skipped", "passed"]
    outcomes, run = project.gate(*gates, HWGATE_FRAMEWORK=" PyTorch")
    assert outcomes == ["skipped"] * 3 + ["passed"] * 2
    assert "PyTorch 2.13.0+cpu is built without CUDA" in run.text
    assert project.run("--hw-framework=torch", "--hw-require=cuda").code == 1
    assert project.gate("cuda", args=["--hw-framework=torch", "--hw-as=t4"])[0] == ["passed"]


@pytest.mark.parametrize(("toolkit", "outcome"), [("12.9", "passed"), ("13.0", "error")])
def test_build_for_a_newer_major_than_the_driver_supports(project, toolkit, outcome):
    project.cuda(H100)
    install_torch(project, cuda=toolkit)
    outcomes, run = project.gate("cuda", HWGATE_FRAMEWORK="torch")
    assert outcomes == [outcome]
    assert ("supports CUDA 12.8 at most" in run.text) == (outcome == "error")


@pytest.mark.parametrize("workers", [[], ["-n1"]])
def test_framework_that_is_not_installed(project, without_torch, workers):
    project.suite("def test_x(): pass")
    project.run("--hw-framework=torch", *workers).refused(
        "--hw-framework: PyTorch is not installed"
    )
    assert project.run("--hw-framework=torch", "--hw-as=h100", *workers).code == 0


def test_targets_are_the_frameworks_kinds(project):
    project.cuda(H100)
    project.pocl()
    install_torch(project, cuda="12.8")
    project.suite("def test_x(target): assert target.torch_device")
    run = project.run()
    assert run.named("failed") == ["test_x[opencl]"]
    assert "hwgate_framework = torch" in run.text
    run = project.run(HWGATE_FRAMEWORK="torch")
    assert (run.named("passed"), run.code) == (["test_x[cpu]", "test_x[cuda]"], 0)
    assert "test_x[opencl]" not in run.outcomes


def test_torch_build(project):
    install_torch(project, cuda="12.8")
    met = ["torch_build", "torch_build(cuda='>=12.8')", "torch_build(cuda=True)"]
    unmet = ["torch_build(cuda='>=13')", "torch_build(hip='>=6')"]
    outcomes, run = project.gate(*met, *unmet)
    assert outcomes == ["passed"] * 3 + ["skipped"] * 2
    assert "needs PyTorch built for CUDA >=13; PyTorch 2.13.0 is built for CUDA 12.8" in run.text


DEVICES = """
    @pytest.mark.parametrize("device", hw.torch_devices("cpu", "cuda", "mps"))
    class TestAll:
        def test_plain(self, device):
            assert type(device) is str and hw.meets("cpu") == (device == "cpu")

        @pytest.mark.requires_cuda
        def test_nvidia(self, device): pass

        @pytest.mark.requires_gpu(supports="fp8")
        def test_fp8(self, device): pass
"""


def passed(run):
    assert run.code == 0
    return " ".join(name.partition("test_")[2] for name in run.named("passed"))


def test_torch_devices_are_judged_on_device_0_and_on_the_build(project):
    project.cuda(T4, H100)
    project.suite(DEVICES)
    install_torch(project, cuda="12.8")
    run = project.run()
    assert (len(run.outcomes), passed(run)) == (9, "plain[cpu] plain[cuda] nvidia[cuda]")
    assert passed(project.run("-m", "not gpu")) == "plain[cpu]"
    install_torch(project, version="2.13.0+cpu")
    assert passed(project.run()) == "plain[cpu]"
    assert passed(project.run("--hw-as=mi300x")) == "plain[cpu] plain[cuda] fp8[cuda]"


def test_torch_devices_skip_without_pytorch(project, without_torch):
    project.suite(DEVICES)
    run = project.run()
    assert len(run.named("skipped")) == 9
    assert "PyTorch is not installed" in run.text


def test_torch_devices_in_a_wider_fixture_in_pairs_and_misspelt(project):
    project.cuda(H100)
    install_torch(project, cuda="12.8")
    project.suite("""
        @pytest.fixture(scope="module", params=hw.torch_devices())
        def device(request):
            assert hw.meets("cuda") == (request.param == "cuda")
            return request.param

        def test_fixture(device): pass

        @pytest.mark.requires_cuda
        @pytest.mark.parametrize("source", hw.torch_devices("cpu", "mps"))
        @pytest.mark.parametrize("sink", hw.torch_devices("cuda:0", "cuda:1"))
        def test_copy(source, sink): pass

        @pytest.mark.parametrize("name", hw.torch_devices("cdua"))
        def test_misspelt(name): pass
    """)
    run = project.run()
    assert run.named("passed") == [
        "test_fixture[cpu]",
        "test_fixture[cuda]",
        "test_copy[cuda:0-cpu]",
    ]
    assert run.named("error") == ["test_misspelt[cdua]"]
    assert "did you mean 'cuda'" in run.text
