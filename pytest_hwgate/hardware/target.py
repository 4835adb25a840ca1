"""The description of one device."""

import copy
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from types import MappingProxyType
from typing import Any

from .. import current
from ..errors import GateError, WrongKindError
from ..text import plain
from .kind import Kind, Mask


@dataclass(frozen=True)
class Written:
    """An entry of a target list as it was written. Two spellings of one entry are equal."""

    value: Any = field(default=None, compare=False)
    own_part: str = ""  # What only the project understands of it.


@dataclass(frozen=True, repr=False)
class Target:
    """One device. An attribute that the device does not report is None."""

    kind: str
    index: int = 0
    name: str | None = None
    vendor: str | None = None
    type: str | None = None
    arch: str | None = None
    compute_version: tuple[int, int] | None = None
    total_memory: int | None = None
    compute_units: int | None = None
    max_threads_per_block: int | None = None
    max_shared_memory_per_block: int | None = None
    thread_warp_size: int | None = None
    features: frozenset[str] | None = None
    particulars: tuple[tuple[str, Any], ...] = ()
    simulated: bool = False
    backend_name: str = ""  # The framework's own name for it, where the entry gave one.
    written: Written = Written()
    # These two can identify a machine, so they stay out of `attrs` and of saved files.
    identity: str | None = field(default=None, compare=False)
    mask: Mask | None = field(default=None, compare=False)
    index_shift: int = field(default=0, compare=False)  # See `listed_index`.
    definition: Kind = field(default=Kind("", "", ""), compare=False)

    @classmethod
    def from_device(cls, device: str | Mapping[str, Any]) -> Target:
        """The device that "opencl", "opencl:1" or a config from `to_config` stands for."""
        target: Target = current.answerer().read_machine(sys._getframe(1)).find_target(device)
        return target

    @classmethod
    def from_attrs(cls, kind: Kind, index: int, attrs: Mapping[str, Any]) -> Target:
        return cls(kind.name, index, definition=kind).with_attrs(
            {**attrs, **kind.derived_attrs(attrs)}
        )

    def with_attrs(self, attrs: Mapping[str, Any]) -> Target:
        named = {key: value for key, value in attrs.items() if key in _NAMED}
        others = {key: value for key, value in attrs.items() if key not in _NAMED}
        particulars = tuple(sorted({**dict(self.particulars), **others}.items()))
        return replace(self, **named, particulars=particulars)

    @property
    def listed_index(self) -> int:
        """Its index in target lists and ids. Only --hw-spread makes that differ from `index`."""
        return self.index + self.index_shift

    @property
    def entry(self) -> Any:
        """The entry behind this case as it was written, for the project's own constructor."""
        value = self.written.value
        return (
            str(self) if value is None else copy.deepcopy(value) if type(value) is dict else value
        )

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Every attribute, those particular to the kind included."""
        named = {key: getattr(self, key) for key in ("kind", "index", *_NAMED)}
        return MappingProxyType({**named, **dict(self.particulars)})

    def to_data(self) -> dict[str, Any]:
        """The reported attributes, ready for JSON."""
        return {
            key: _json_value(value)
            for key, value in self.attrs.items()
            if value is not None and key not in ("kind", "index")
        }

    def to_config(self) -> dict[str, Any]:
        return {"kind": self.kind, "from_device": self.listed_index, **self.to_data()}

    def is_nvidia_gpu(self) -> bool:
        return self.type == "gpu" and self.vendor == "nvidia"

    def is_amd_gpu(self) -> bool:
        return self.type == "gpu" and self.vendor == "amd"

    def is_apple_gpu(self) -> bool:
        return self.type == "gpu" and self.vendor == "apple"

    def has_feature(self, feature: str) -> bool | None:
        """Whether the device has the feature under any spelling; None if it does not say."""
        spell = self.definition.feature_name
        name, attrs = spell(feature), self.attrs
        if name in (known := self.definition.known_features(attrs)):
            return known[name]
        if self.features is None or not self.definition.may_report(name):
            return None
        if name in map(spell, self.features):
            return True
        checked = attrs.get("checked_features")
        return None if checked and name not in map(spell, checked) else False

    def platform_names(self) -> list[str]:
        """What its platform is called, in lower case; nothing if it has none."""
        platform = self.attrs.get("platform")
        names = (platform, self.definition.platform_aliases.get(platform or ""))
        return [name.lower() for name in names if name]

    def opencl_device(self) -> Any:
        """The `pyopencl.Device`. This loads the driver into the calling process."""
        return self._open("pyopencl", "an OpenCL device")

    def wgpu_adapter(self) -> Any:
        """The `wgpu.GPUAdapter`. This loads the driver into the calling process."""
        return self._open("wgpu", "a WebGPU adapter")

    @property
    def torch_device(self) -> str:
        """What `torch.device` calls this device."""
        spelling = self.definition.frameworks.get("torch")
        if spelling is None:
            raise WrongKindError(
                f"{self} is not a PyTorch device; with hwgate_framework = torch, "
                "`target` has cases only for the kinds that PyTorch drives"
            )
        if self.type != "cpu":
            self._check_real()
        return spelling.format_map(self.attrs)

    def _check_real(self) -> None:
        if self.simulated:
            raise GateError(f"{self} is simulated (--hw-as), so it cannot be opened")

    def _open(self, library: str, what: str) -> Any:
        self._check_real()
        if library not in self.definition.openers:
            raise WrongKindError(f"{self} is not {what}")
        try:
            opened, name = self.definition.openers[library](self.attrs)
            if name.strip() == self.name:
                return opened
        except IndexError:
            pass
        raise GateError(
            f"this process does not see {self} ({self.name}) where detection saw it; "
            "did the environment change after collection?"
        )

    def describe(self) -> str:
        """Such as "NVIDIA H100 80GB HBM3 (9.0)"."""
        arch = ".".join(map(str, self.compute_version)) if self.compute_version else self.arch
        name = self.name or f"an unnamed {self.type or 'device'}"
        return plain(f"{name} ({arch})" if arch else name)

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}"

    def __repr__(self) -> str:
        return f"<Target {self} {self.describe()}{', simulated' if self.simulated else ''}>"


_NAMED = tuple(
    entry.name
    for entry in fields(Target)
    if entry.compare
    and entry.name not in ("kind", "index", "particulars", "simulated", "backend_name", "written")
)


def _json_value(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(value)
    return list(value) if isinstance(value, tuple) else value
