"""Runs test_real_gpu.py on stand-ins, so that its own logic is known to work."""

import shutil

import pytest
from amd import MI210, RADEON
from drivers import H100, T4, software
from paths import ROOT

NVIDIA_SMI = """
    #!/bin/sh
    [ "$1" != -L ] || exec echo "GPU 0: Tesla T4"
    rest=000000-0000-0000-0000-000000000000
    echo "GPU-a1$rest, NVIDIA H100 80GB HBM3, 9.0, Default, 570.86.15, $H100_MEBIBYTES"
    echo "GPU-a0$rest, Tesla T4, 7.5, Default, 570.86.15, 15360"
"""


@pytest.fixture
def suite(project):
    for name in ("tests/test_real_gpu.py", "examples/test_cuda.py"):
        shutil.copy(ROOT / name, project.write(name, ""))
    project.env["PATH"] = f"{project.path / 'bin'}:{project.env['PATH']}"
    return project


def test_on_nvidia(suite):
    suite.cuda(T4, H100)
    suite.write("bin/nvidia-smi", NVIDIA_SMI).chmod(0o755)
    run = suite.run("tests", "-k", "not rocm", H100_MEBIBYTES="81559")
    assert (len(run.named("passed")), run.named("skipped")) == (6, [])
    # It gets as far as asking for a context, which no stand-in can give.
    assert run.named("failed") == ["test_examples_kernel_runs"]
    assert "cuDevicePrimaryCtxRetain failed with code 801" in run.text
    run = suite.run("tests", "-k", "agrees_with_nvidia_smi", H100_MEBIBYTES="40960")
    assert run.named("failed") == ["test_device_agrees_with_nvidia_smi[cuda:1]"]


@pytest.mark.real_software
def test_on_amd_with_the_real_rocminfo(suite):
    suite.real_rocm(MI210, RADEON)
    command = f"LD_LIBRARY_PATH={software('rocm/lib')} {software('rocm-5/usr/bin/rocminfo')}"
    suite.write("bin/rocminfo", f"#!/bin/sh\n{command}").chmod(0o755)
    suite.write("bin/lsmod", "#!/bin/sh\necho amdgpu").chmod(0o755)
    run = suite.run("tests", "-k", "rocm")
    assert (len(run.named("passed")), run.named("skipped"), run.code) == (5, [], 0)


def test_project_fixture_hides_the_machines_own_gpus(project):
    shutil.copy(ROOT / "tests/conftest.py", project.path)
    project.ini(f"pythonpath = '{ROOT}/tests/helpers'")
    project.cuda(H100)
    project.rocm(MI210)
    project.pocl()
    project.lavapipe()
    project.suite("""
        @pytest.mark.parametrize("kind", ["cuda", "rocm", "opencl", "vulkan"])
        def test_hidden(project, hardware, kind):
            assert hardware.runtime(kind).state == "available"
            assert project.detect(kind)["state"] == "absent"
    """)
    assert len(project.run("-p", "pytester", "--basetemp=inner").named("passed")) == 4
