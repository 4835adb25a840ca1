"""The `project` fixture: a small suite on a machine that the test describes, run as users do."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap

import amd
import drivers
import pytest
import warm_python

INSTALLED_PLUGINS = (
    *("randomly", "hypothesispytest", "pytest_cov", "timeout", "rerunfailures"),
    *("anyio", "platformdirs"),
)
KERNEL_DEVICE_FILES = (
    *("/sys/class/kfd", "/dev/dxg", "/dev/dri", "/dev/nvidiactl"),
    *("/dev/vfio", "/dev/accel0"),
)
NO_DRIVER = "/nonexistent"
OUTCOME = "PASSED|FAILED|SKIPPED|ERROR|XFAIL|XPASS"


class Run:
    def __init__(self, process):
        self.code = process.returncode
        self.stdout = process.stdout
        self.text = process.stdout + process.stderr
        print(self.text)
        assert "INTERNALERROR" not in self.text
        plain = re.findall(rf"^\S+?::(.+?)(?: <- \S+)? ({OUTCOME})", self.text, re.M)
        self.distributed = re.findall(
            rf"^\[(gw\d+)\] (?:\[.{{4}}\] )?({OUTCOME}) \S+?::(\S+)", self.text, re.M
        )
        pairs = plain + [(name, outcome) for _, outcome, name in self.distributed]
        self.outcomes = {name: outcome.lower() for name, outcome in pairs}

    def named(self, outcome):
        return [name for name, own in self.outcomes.items() if own == outcome]

    def refused(self, *phrases, code=pytest.ExitCode.USAGE_ERROR):
        assert self.code == code
        assert "Traceback" not in self.text
        for phrase in phrases:
            assert phrase in self.text


class Project:
    """It starts on a machine with a CPU and nothing else, whatever this one has."""

    def __init__(self, path, builds, warm_pythons):
        self.path = path
        self.builds = builds
        self.warm_pythons = warm_pythons
        self.needs_a_new_process = False
        self.vendors = path / ".vendors"
        self.vendors.mkdir()
        self.launcher = [sys.executable]
        self.log = path / ".log"
        inherited = ("HWGATE_", "PYTEST_", "COV_", "RANK", "WORLD_", *drivers.DRIVER_VARIABLES)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(inherited)}
        self.env |= {
            "PYTEST_ADDOPTS": " ".join(f"-p no:{name}" for name in INSTALLED_PLUGINS),
            "COLUMNS": "250",
            "OCL_ICD_VENDORS": str(self.vendors),
            "VK_ICD_FILENAMES": NO_DRIVER,
            "__EGL_VENDOR_LIBRARY_FILENAMES": NO_DRIVER,
            "STANDIN_LOG": str(self.log),
        }
        # Compiling anew makes a run six times slower.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.env.pop("CI", None)  # It changes how pytest shortens its output.
        self._hide_real_gpus()

    def _hide_real_gpus(self):
        if sys.platform == "linux":
            self.search_first(drivers.empty_libraries(self.builds))
            if any(map(os.path.exists, KERNEL_DEVICE_FILES)):
                self.sysroot()
        else:
            self.env["PYTHONPATH"] = str(drivers.STANDINS / "no_gpu")

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # Bytecode passes for fresh if its source was rewritten within a second, at the same size.
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def suite(self, body, name="test_suite.py"):
        self.write(name, "import pytest\nimport pytest_hwgate as hw\n" + textwrap.dedent(body))

    def ini(self, *lines):
        self.write("pytest.ini", "\n".join(["[pytest]", *lines]))

    def enable(self, *plugins):
        for name in plugins:
            self.env["PYTEST_ADDOPTS"] = self.env["PYTEST_ADDOPTS"].replace(f"-p no:{name}", "")
            if name not in INSTALLED_PLUGINS:
                self.env["PYTHONPATH"] = str(drivers.software(f"plugins/{name}"))

    def search_first(self, folder):
        folders = [str(folder), *self.env.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
        self.env["LD_LIBRARY_PATH"] = os.pathsep.join(dict.fromkeys(filter(None, folders)))

    def library(self, source, name, *flags):
        built = drivers.build(self.builds / "".join([source, *flags]), source, name, *flags)
        self.search_first(built.parent)
        return built

    def library_without_its_dependency(self, name):
        folder = self.path / ".incomplete"
        gone = drivers.build(self.builds / "gone", "empty.c", "libgone.so")
        return drivers.build(
            folder, "empty.c", name, "-Wl,--no-as-needed", f"-L{gone.parent}", "-lgone"
        )

    def cuda(self, *gpus, driver="", nvml=""):
        """None leaves a library out. Otherwise it is a result code or a way to misbehave."""
        self.env["STANDIN_GPUS"] = "".join(gpus)
        if driver is not None:
            self.library("cuda.c", "libcuda.so.1")
            self.env["STANDIN_CUDA"] = str(driver)
        if nvml is not None:
            self.library("nvml.c", "libnvidia-ml.so.1")
            self.env["STANDIN_NVML"] = str(nvml)

    def pocl(self, devices=None):
        (self.vendors / "pocl.icd").write_text(drivers.pocl_icd())
        if devices:
            self.env["POCL_DEVICES"] = devices

    def opencl_standin(self, behaviour="nvidia", name="libicd.so"):
        (self.vendors / "standin.icd").write_text(f"{self.library('opencl.c', name)}\n")
        self.env["STANDIN_OPENCL"] = str(behaviour)

    def lavapipe(self):
        self.env["VK_ICD_FILENAMES"] = drivers.vulkan_icd("lvp")

    def preload(self, library):
        loaded = self.env.get("LD_PRELOAD", "").split()
        self.env["LD_PRELOAD"] = " ".join(dict.fromkeys([*loaded, str(library)]))

    def sysroot(self):
        """The folder that stands for / where the kernel's GPU files and cpuinfo are concerned."""
        root = self.path / ".root"
        root.mkdir(exist_ok=True)
        self.preload(drivers.build(self.builds / "sysroot", "sysroot.c", "libsysroot.so", "-ldl"))
        self.env["STANDIN_ROOT"] = str(root)
        return root

    def rocm(self, *gpus, hip="", kfd=True):
        """Each GPU is an `AmdGpu`, or its version. `hip` is as `driver` is for CUDA."""
        gpus = [gpu if isinstance(gpu, amd.AmdGpu) else amd.AmdGpu(gpu) for gpu in gpus]
        root = self.sysroot()
        for name, text in amd.kernel_files(gpus).items() if kfd else [("dev/dxg", "")]:
            self.write(os.path.normpath(f".root/{name}"), text)
        self.env["STANDIN_AMD_GPUS"] = amd.listing(gpus)
        if hip is not None:
            self.library("hip.c", "libamdhip64.so.6")
            self.env["STANDIN_HIP"] = str(hip)
        return root

    def real_rocm(self, *gpus, kfd=True):
        """The real ROCr and HIP, on a stand-in for the kernel's driver."""
        rocm = drivers.software("rocm")
        root = self.rocm(*gpus, hip=None, kfd=kfd)
        # The kernel's header includes libdrm's under another folder's name.
        self.write(".include/drm/drm.h", "#include <libdrm/drm.h>")
        flags = [f"-I{rocm}/include", f"-I{rocm}/include/libdrm", f"-I{self.path}/.include", "-ldl"]
        self.preload(drivers.build(self.builds / "amdgpu", "amdgpu.c", "libamdgpu.so", *flags))
        self.search_first(drivers.empty_libraries(self.builds))  # Ahead of a stand-in HIP.
        self.env |= {"ROCM_PATH": str(rocm), "GPU_TEST_SOFTWARE": str(rocm.parent)}
        self.env["HSA_DISABLE_IMAGE"] = "1"  # Images need more of the kernel's driver.
        return root

    def pretend_system(self, system, machine):
        code = f"import platform\nplatform.system = lambda: {system!r}\n"
        self.write(".site/sitecustomize.py", f"{code}platform.machine = lambda: {machine!r}\n")
        self.env["PYTHONPATH"] = os.pathsep.join([str(self.path / ".site"), str(drivers.STANDINS)])

    def calls(self, library="CUDA"):
        """The process id of each start of a stand-in driver."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [int(line.split()[1]) for line in lines if line.startswith(f"STANDIN_{library} ")]

    def execute(self, *command, **env):
        command = [str(part) for part in command]
        env = self.env | env
        options = {"cwd": self.path, "env": env, "timeout": 120}
        if not self.needs_a_new_process and warm_python.can_fork(command, self.path, env):
            return Run(self.warm_pythons.run(command, **options))
        return Run(
            subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
        )

    def python(self, *args, **env):
        given = self.env | env
        if given.get("VK_ICD_FILENAMES") == NO_DRIVER and "PYTHONPATH" not in given:
            env["PYTHONPATH"] = str(drivers.STANDINS / "no_adapters")
        return self.execute(*self.launcher, *args, **env)

    def start(self, *args):
        # A shell's background jobs ignore SIGINT, and their children would inherit that.
        code = "import signal, pytest; signal.signal(2, signal.default_int_handler); "
        command = [sys.executable, "-c", code + "raise SystemExit(pytest.main())", *args]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, cwd=self.path, env=self.env, **quiet)

    def run(self, *args, **env):
        return self.python("-m", "pytest", "-v", "-rsEfx", "--strict-markers", *args, **env)

    def hwgate(self, *args, **env):
        return self.python("-m", "pytest_hwgate", *args, **env)

    def detect(self, kind, *args, **env):
        run = self.hwgate("detect", "--json", "--targets", kind, *args, **env)
        assert run.text == run.stdout
        return json.loads(run.stdout)["runtimes"][kind]

    def gate(self, *gates, args=(), **env):
        """Runs one test per marker or requirement. Gives the outcomes, and the run."""
        marks = [g if g.startswith("requires_") else f"requires_hw({g!r})" for g in gates]
        self.suite(
            "".join(f"@pytest.mark.{m}\ndef test_{n}(): pass\n" for n, m in enumerate(marks))
        )
        run = self.run(*args, **env)
        return [run.outcomes.get(f"test_{number}") for number in range(len(gates))], run

    def record(self, name="record.json"):
        return json.loads((self.path / name).read_text())


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    return tmp_path_factory.mktemp("standins")


@pytest.fixture(scope="session")
def warm_pythons():
    with contextlib.closing(warm_python.WarmPythons()) as pythons:
        yield pythons


@pytest.fixture
def project(pytester, builds, warm_pythons):
    return Project(pytester.path, builds, warm_pythons)


@pytest.fixture
def new_processes(project):
    """For tests of imports, isolation and death: no run is a fork of a warm Python."""
    project.needs_a_new_process = True
