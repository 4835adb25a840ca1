"""The device that an installed package adds to PyTorch, such as an NPU, where no kind covers it."""

import re
from typing import Any

from ..hardware.kind import Attrs, Kind, Kinds, NoArchGates
from ..packages import package_folders

# `torch_devices` and `backend` take these names on machines without their packages too.
WELL_KNOWN = ("npu", "hpu", "musa", "mlu")


def entry_points() -> list[str]:
    """Those that `import torch` would call, but for a TPU's, whose library must not be started."""
    if not package_folders("torch"):
        return []
    from importlib import metadata

    values = (entry.value for entry in metadata.entry_points(group="torch.backends"))
    return [value for value in values if "tpu" not in value and "xla" not in value]


def is_a_known_type(device_type: str) -> bool:
    """Whether it can be named without such a device, as "npy" can beside the package torch_npy."""
    words = {word for value in entry_points() for word in re.split("[_.]", value.split(":")[0])}
    return device_type in WELL_KNOWN or device_type in words - {"torch"}


def _absence() -> str | None:
    return None if entry_points() else "no package adds a device to PyTorch"


def _probe_arguments() -> list[Any]:
    return [entry_points()]


def _derived_attrs(device: Attrs) -> Attrs:
    return {"type": "other", "name": device.get("platform"), **device}


KIND = Kind(
    "torch_extension",
    "PyTorch extension device",
    "pytest_hwgate.probes.torch_extension:probe",
    probe_arguments=_probe_arguments,
    absence=_absence,
    keys={"platform": str, "checked_features": list},  # The platform is PyTorch's device type.
    always_gpu=True,
    accelerator=True,
    default_case=False,
    is_rare=True,
    frameworks={"torch": "{platform}:{index}"},
    platform_aliases={name: name for name in WELL_KNOWN},
    archs=NoArchGates(),
    features=("bf16",),
    derived_attrs=_derived_attrs,
)


def leave_to_own_kind(kinds: Kinds, device_type: str) -> None:
    """A project's kind for a device type takes the place of this one, if it is the same package."""
    if KIND.name in kinds and any(device_type in value for value in entry_points()):
        del kinds[KIND.name]
