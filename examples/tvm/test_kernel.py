"""A TVM kernel, compiled and run on every target that the machine and TVM's build can use.

Run it with `pip install apache-tvm` and `pytest examples/tvm`.
"""

import pytest

import pytest_hwgate as hw

hw.require(hw.module("tvm>=0.27"))  # Without TVM, the whole file is skipped.

import numpy as np  # noqa: E402
import tvm  # noqa: E402
from tvm import te  # noqa: E402

SIZE = 1024


def compile_squares(target):
    values = te.placeholder((SIZE,), "float32")
    squares = te.compute((SIZE,), lambda i: values[i] * values[i], name="squares")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([values, squares]))
    if target.kind != "cpu":
        (loop,) = schedule.get_loops("squares")
        blocks, threads = schedule.split(loop, [None, min(256, target.max_threads_per_block)])
        schedule.bind(blocks, "blockIdx.x")
        schedule.bind(threads, "threadIdx.x")
    return tvm.compile(schedule.mod, target=target.entry)


# A case for each backend: [llvm], [c], [cuda] and so on.
@pytest.mark.requires_hw(~hw.backend("c") | hw.executable("cc"))
def test_squares(target):
    # Vulkan and OpenCL have their own numbers for devices.
    device = tvm.device(target.kind, target.attrs.get("device_index", target.index))
    values = np.arange(SIZE, dtype="float32")
    result = tvm.runtime.empty((SIZE,), "float32", device)
    compile_squares(target)(tvm.runtime.tensor(values, device), result)
    np.testing.assert_allclose(result.numpy(), values * values)


# Keys that hwgate does not know reach TVM as they are.
@pytest.mark.parametrize_targets({"kind": "llvm", "mtriple": "aarch64-linux-gnu"})
def test_cross_compiles_for_arm(target):
    assert "fmul" in compile_squares(target).mod.inspect_source("asm")
