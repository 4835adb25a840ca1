"""Intel's GPUs, which PyTorch calls xpu."""

from collections.abc import Mapping, Sequence

from ..hardware.kind import SCALAR_TYPES, Attrs, Kind, Mask, NamedArchs, Profile, limits

_MIB = 1024**2

# By IP version, the name that Intel's compiler takes. From platforms.h in its compute runtime.
_ARCHS = {
    "12.0": "tgl",
    "12.1": "rkl",
    "12.2": "adl-s",
    "12.3": "adl-p",
    "12.4": "adl-n",
    "12.10": "dg1",
    "12.55": "acm-g10",
    "12.56": "acm-g11",
    "12.57": "acm-g12",
    "12.60": "pvc",
    "12.61": "pvc-vg",
    "12.70": "mtl-u",
    "12.71": "mtl-h",
    "12.74": "arl-h",
    "20.1": "bmg-g21",
    "20.2": "bmg-g31",
    "20.4": "lnl-m",
    "30.0": "ptl-h",
    "30.1": "ptl-u",
    "30.3": "wcl",
    "30.4": "nvl-s",
    "30.5": "nvl-u",
    "35.10": "nvl-p",
    "35.11": "cri",
}
# From the same runtime: pvc has tf32, as has everything since Xe2, whose versions start at 20.
_XE2 = 20
_VERSIONS = {arch: version for version, arch in _ARCHS.items()}

# Name, IP version, memory, execution units, shared memory and float types. The figures are those
# that users have published from torch.xpu.get_device_properties.
_CARDS = {
    "a770": ("Intel(R) Arc(TM) A770 Graphics", "12.55", 15473 * _MIB, 512, 65536, [16]),
    "max1100": ("Intel(R) Data Center GPU Max 1100", "12.60", 49136 * _MIB, 448, 131072, [16, 64]),
}


def _profile(name: str) -> Profile:
    *figures, shared_memory, floats = _CARDS[name]
    keys = ("name", "ip_version", "total_memory", "compute_units")
    card = {**dict(zip(keys, figures, strict=True)), **limits(1024, shared_memory, 32)}
    features = [f"float{bits}" for bits in floats]
    return Profile(
        {"type": "gpu", "vendor": "intel", "integrated": False, "features": features, **card}
    )


def _derived_attrs(device: Attrs) -> Attrs:
    arch = _ARCHS.get(device.get("ip_version", ""))
    return {"arch": arch} if arch else {}


def _known_features(device: Attrs) -> dict[str, bool]:
    """PyTorch runs bf16 on every XPU. The driver answers for the other float types."""
    known = {name: True for name in ("bf16", *SCALAR_TYPES) if not name.startswith("float")}
    version = _VERSIONS.get(device.get("arch") or "") or device.get("ip_version", "")
    major = version.partition(".")[0]
    if major.isdecimal() and int(major) >= _XE2:
        known["tf32"] = True
    elif version in _ARCHS:
        known["tf32"] = _ARCHS[version] == "pvc"
    return known


def _spread(masks: Sequence[Mask], turn: int, _taken: Mapping[str, str]) -> dict[str, str]:
    """Intel's masks cannot reorder, so a worker loses the cards before its own."""
    variable, kept = masks[0][0], [entry for _, entry in masks[turn % len(masks) :]]
    return {variable: ("," if variable == "ZE_AFFINITY_MASK" else ";").join(kept)}


KIND = Kind(
    "xpu",
    "XPU",
    "pytest_hwgate.probes.xpu:probe",
    keys={"ip_version": str, "checked_features": list},
    defaults=limits(256, 65536, 32),
    variables=("ZE_", "ZEL_", "ONEAPI_", "NEO"),
    always_gpu=True,
    accelerator=True,
    default_case=False,
    frameworks={"torch": "xpu:{index}"},
    archs=NamedArchs(_ARCHS.values()),
    features=("bf16", "tf32", *SCALAR_TYPES),
    derived_attrs=_derived_attrs,
    known_features=_known_features,
    spread=_spread,
    profiles={name: _profile(name) for name in _CARDS},
)
