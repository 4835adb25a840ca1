"""The names of the built-in kinds, markers and fixtures. It is cheap to import."""

# Reports and `target` cases follow this order.
KINDS = ("cpu", "cuda", "rocm", "xpu", "tpu", "opencl", "vulkan", "metal", "webgpu")
RARE_KINDS = ("torch_extension",)  # These have no marker and no `hw.` name.

# No project that has not heard of us would choose these.
UNMISTAKABLE_MARKERS = ("requires_hw", "xfail_hw", "hw_exclusive", "hw_torch_device")
# Each is an atom, or a method of `Markers`.
MARKERS = (
    *UNMISTAKABLE_MARKERS,
    *(f"requires_{name}" for name in (*KINDS[1:], "mps", "gpu", "accelerator", "module")),
    *("requires_cuda_compute_version", "requires_multi_gpu", "requires_nvcc_version"),
    *("parametrize_targets", "exclude_targets", "known_failing_targets"),
)

# Each of these fixtures takes a companion. A test that has that one takes ours, not the project's.
TARGET_FIXTURES = {"target": "_hwgate_target", "session_target": "_hwgate_session_target"}
