"""NVIDIA GPUs."""

from collections.abc import Mapping, Sequence

from ..hardware.kind import SCALAR_TYPES, Attrs, Kind, Mask, Profile, limits, rotate_masks
from .cuda_archs import FEATURES, Arch, CudaArchs, features_in_doubt, features_of, has_kernels_for
from .rocm import twin_masks

MASKS = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_MPS_")
_LIMITS = limits(1024, 49152, 32)
_MIB = 1024**2

# Name, compute version, memory as CUDA reports it, multiprocessors, opt-in shared memory.
_CARDS = {
    "t4": ("Tesla T4", "7.5", 15843721216, 40, 65536),
    "v100": ("Tesla V100-SXM2-16GB", "7.0", 16935682048, 80, 98304),
    "a100": ("NVIDIA A100 80GB PCIe", "8.0", 81049 * _MIB, 108, 166912),
    "a10g": ("NVIDIA A10G", "8.6", 22587 * _MIB, 80, 101376),
    "l4": ("NVIDIA L4", "8.9", 23612293120, 58, 101376),
    "rtx4090": ("NVIDIA GeForce RTX 4090", "8.9", 25386352640, 128, 101376),
    "h100": ("NVIDIA H100 80GB HBM3", "9.0", 84942979072, 132, 232448),
    "h200": ("NVIDIA H200", "9.0", 150109880320, 132, 232448),
    "b200": ("NVIDIA B200", "10.0", 191502876672, 148, 232448),
    "b300": ("NVIDIA B300 SXM6 AC", "10.3", 287416123392, 148, 232448),
    "rtx5090": ("NVIDIA GeForce RTX 5090", "12.0", 33677180928, 170, 101376),
    "gb10": ("NVIDIA GB10", "12.1", 122570 * _MIB, 48, 101376),
    "orin": ("Orin", "8.7", 65893089280, 16, 166912),
}
_ON_ARM = ("gb10", "orin")


def _profile(name: str) -> Profile:
    keys = ("name", "compute_version", "total_memory", "compute_units")
    card = dict(zip((*keys, "max_shared_memory_per_block_optin"), _CARDS[name], strict=True))
    on_arm = name in _ON_ARM
    device = {"type": "gpu", "vendor": "nvidia", "integrated": on_arm, **_LIMITS, **card}
    device["compute_mode"] = "default"
    return Profile(device, {"arch": "aarch64"} if on_arm else {})


def _derived_attrs(device: Attrs) -> Attrs:
    version = device.get("compute_version")
    return {"arch": str(Arch(version, "")), "features": features_of(version)} if version else {}


def _known_features(device: Attrs) -> dict[str, bool | None]:
    """The language always has the scalar types, bar half precision before 5.3."""
    version = device.get("compute_version") or (5, 3)
    in_doubt = dict.fromkeys(features_in_doubt(version))
    return {**dict.fromkeys(SCALAR_TYPES, True), "float16": version >= (5, 3), **in_doubt}


def _build_problem(toolkit: str, codes: Sequence[str], device: Attrs) -> str | None:
    """A driver runs any toolkit of its own major version, and none of a later one."""
    newest = device.get("version") or ""
    built, supported = (version.partition(".")[0] for version in (toolkit, newest))
    if built.isdecimal() and supported.isdecimal() and int(built) > int(supported):
        return (
            f"is built for CUDA {toolkit}, but the driver supports CUDA {newest} at most; "
            f"upgrade the driver, or install a build for CUDA {supported}"
        )
    version = device.get("compute_version")
    if codes and version and not any(has_kernels_for(version, code) for code in codes):
        return (
            f"is built for CUDA {toolkit} with kernels for {', '.join(codes)}, and none of them "
            f"runs on {device['name']} ({device['arch']}); install a build that has this card"
        )
    return None


def _spread(masks: Sequence[Mask], turn: int, taken: Mapping[str, str]) -> dict[str, str]:
    return twin_masks(rotate_masks(masks, turn, taken))


KIND = Kind(
    "cuda",
    "CUDA",
    "pytest_hwgate.probes.cuda:probe",
    free_memory="pytest_hwgate.probes.cuda:free_memory",
    keys={
        "compute_version": list,
        "max_shared_memory_per_block_optin": int,
        "driver_version": str,
        "compute_mode": str,
    },
    defaults=_LIMITS,
    variables=MASKS,
    always_gpu=True,
    accelerator=True,
    default_gpu=True,
    frameworks={"torch": "cuda:{index}", "jax": "cuda"},
    build_problem=_build_problem,
    archs=CudaArchs(),
    features=tuple(FEATURES),
    derived_attrs=_derived_attrs,
    known_features=_known_features,
    spread=_spread,
    profiles={name: _profile(name) for name in _CARDS},
)
