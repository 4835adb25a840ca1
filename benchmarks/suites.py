"""Generates the suites."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SCRATCH = tempfile.TemporaryDirectory(prefix="hwgate-benchmark-")


class Style(NamedTuple):
    """How one contestant gates on CUDA 9.0, on OpenCL and on a module."""

    cuda: str
    opencl: str
    module: str
    imports: str = ""
    conftest: str = ""

    def mixed(self, number: int) -> str:
        return f"@{(self.cuda, self.opencl, self.cuda, self.module)[number % 4]}"


def _skipif(condition: str) -> str:
    return f"pytest.mark.skipif({condition}, reason='not on this machine')"


_HAND_WRITTEN = """
import importlib.util, pynvml, pyopencl

try:
    pynvml.nvmlInit()
    CUDA = pynvml.nvmlDeviceGetCudaComputeCapability(pynvml.nvmlDeviceGetHandleByIndex(0))
except pynvml.NVMLError:
    CUDA = (0, 0)
OPENCL = any(platform.get_devices() for platform in pyopencl.get_platforms())
MODULE = importlib.util.find_spec("cloudpickle") is not None
"""

STYLES = {
    "hwgate": Style(
        "pytest.mark.requires_cuda_compute_version(9)",
        "pytest.mark.requires_opencl",
        "pytest.mark.requires_module('cloudpickle')",
    ),
    "static": Style(_skipif("True"), _skipif("False"), _skipif("False")),
    "conftest": Style(
        *map(_skipif, ("CUDA < (9, 0)", "not OPENCL", "not MODULE")),
        imports="from conftest import CUDA, OPENCL, MODULE",
        conftest=_HAND_WRITTEN,
    ),
    "tvm": Style(
        "tvm.testing.requires_cuda_compute_version(9)",
        "tvm.testing.requires_opencl",
        "tvm.testing.requires_package('cloudpickle')",
        imports="import tvm.testing",
        conftest="pytest_plugins = ['tvm.testing.plugin']",
    ),
    # PyTorch has nothing to say of OpenCL or modules, so it gets those for free.
    "torch": Style(
        *map(_skipif, ("not torch.cuda.is_available()", "False", "False")), imports="import torch"
    ),
}


def write_suite(
    count: int,
    decorator: Callable[[int], str],
    arguments: str = "",
    body: str = "pass",
    imports: str = "",
    conftest: str = "",
    per_file: int = 100,
) -> Path:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "conftest.py").write_text(conftest)
    for first in range(0, count, per_file):
        tests = (
            f"{decorator(number)}\ndef test_{number}({arguments}):\n    {body}\n"
            for number in range(first, min(count, first + per_file))
        )
        (folder / f"test_{first:06}.py").write_text("\n".join(["import pytest", imports, *tests]))
    return folder


def mixed_suite(name: str, count: int, per_file: int = 100) -> Path:
    style = STYLES[name]
    return write_suite(
        count, style.mixed, imports=style.imports, conftest=style.conftest, per_file=per_file
    )
