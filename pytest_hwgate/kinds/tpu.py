"""Google's TPUs. A device is a chip, and its architecture is its generation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..errors import InputError
from ..hardware.kind import Attrs, Kind, Mask, NamedArchs, Profile

# A chip's memory in GiB, from Google's tpu-info, and whether it has fp8, from JAX's tpu_info.py.
_CHIPS = {
    "v2": (16, False),
    "v3": (32, False),
    "v4": (32, False),
    "v5e": (16, False),
    "v5p": (95, False),
    "v6e": (32, True),
    "7x": (192, True),
}


def _derived_attrs(device: Attrs) -> Attrs:
    attrs: dict[str, object] = {"name": "TPU", "vendor": "google", "type": "other"}
    if (arch := device.get("arch")) in _CHIPS:
        attrs |= {"name": f"TPU {arch}", "total_memory": _CHIPS[arch][0] * 1024**3}
    return {**attrs, **device}


def _known_features(device: Attrs) -> dict[str, bool]:
    arch = device.get("arch")
    return {"bf16": True, **({"fp8": _CHIPS[arch][1]} if arch in _CHIPS else {})}


def _spread(masks: Sequence[Mask], turn: int, _taken: Mapping[str, str]) -> dict[str, str]:
    """A chip serves one process, so each worker is told that it has a host of one chip."""
    if turn >= len(masks):
        raise InputError(
            f"--hw-spread: a TPU chip serves one process, so use at most -n {len(masks)} here"
        )
    variable, entry = masks[turn]
    return {
        variable: entry,
        "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
        "TPU_PROCESS_BOUNDS": "1,1,1",
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    }


KIND = Kind(
    "tpu",
    "TPU",
    "pytest_hwgate.probes.tpu:probe",
    variables=("TPU_VISIBLE_",),
    always_gpu=True,
    accelerator=True,
    default_case=False,
    frameworks={"jax": "tpu"},
    archs=NamedArchs(_CHIPS),
    features=("bf16", "fp8"),
    derived_attrs=_derived_attrs,
    known_features=_known_features,
    spread=_spread,
    profiles={f"tpu-{arch}": Profile({"arch": arch}) for arch in ("v4", "v5e", "v5p", "v6e", "7x")},
)
