"""Apple's GPUs, which PyTorch calls mps."""

import platform

from ..hardware.kind import SCALAR_TYPES, Attrs, Kind, NoArchGates, Profile, limits

_M2_MAX = {
    "name": "Apple M2 Max",
    "type": "gpu",
    "vendor": "apple",
    "arch": "apple8",
    "total_memory": 73728 * 1024**2,
    "compute_units": 38,
    "integrated": True,
    **limits(1024, 32768, 32),
}


def _known_features(device: Attrs) -> dict[str, bool]:
    """bf16 came with the families apple6 and metal3, by ggml's Metal back end. The
    language has no double."""
    families = {device.get("arch"), *(device.get("features") or ())} - {None}
    newer = {"metal3", *(f"apple{number}" for number in range(6, 100))}
    scalars = {**dict.fromkeys(SCALAR_TYPES, True), "float64": False}
    return {**scalars, "bf16": not newer.isdisjoint(families)} if families else scalars


def _absence() -> str | None:
    return None if platform.system() == "Darwin" else "this is not macOS"


KIND = Kind(
    "metal",
    "Metal",
    "pytest_hwgate.probes.metal:probe",
    absence=_absence,
    aliases=("mps",),
    keys={"device_index": int},
    defaults=limits(256, 16384, 1),
    variables=("METAL_", "MTL_"),
    always_gpu=True,
    accelerator=True,
    frameworks={"torch": "mps"},
    features=("bf16", "apple*", "mac*", "metal*"),
    known_features=_known_features,
    archs=NoArchGates(),
    profiles={"m2max": Profile(_M2_MAX, {"os": "macos", "arch": "aarch64"})},
)
