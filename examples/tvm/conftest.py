"""Teaches hwgate TVM's names for targets, and how to ask TVM's build about them."""


def built_with(backend):
    import tvm

    return backend == "c" or tvm.runtime.enabled(backend), f"TVM has no {backend} runtime"


def pytest_hwgate_register(registry):
    gpus = {name: name for name in ("cuda", "rocm", "vulkan", "opencl", "metal")}
    # "c" only writes source code, so it needs no device.
    backends = {"llvm": "cpu", "c": None, **gpus}
    registry.add_framework("tvm", backends, built_with=built_with, gpu_backends=gpus)
