"""Google's TPUs. A device is a chip, and its architecture is its generation."""

import re
from collections.abc import Mapping, Sequence
from operator import eq, ge, gt, le, lt

from ..errors import InputError
from ..hardware.kind import Attrs, Kind, Mask, NamedArchs, Profile
from ..text import required_text

# A chip's memory in GiB, from Google's tpu-info, and whether it has fp8, from JAX's tpu_info.py.
_CHIPS = {
    "v2": (16, False),
    "v3": (32, False),
    "v4": (32, False),
    "v5e": (16, False),
    "v5p": (95, False),
    "v6e": (32, True),
    "7x": (192, True),
    "8i": (288, True),
    "8t": (216, True),
}
_NEWEST = 8
_COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq}


class TpuGenerations(NamedArchs):
    """Names and globs, and comparisons such as ">=v5e"."""

    def name(self, text: str) -> str:
        """Google has written no "v" since 7x, and people do."""
        return re.sub(r"^v(?=[7-9]|\d\d)", "", super().name(text))

    def patterns(self, kind: str, given: Sequence[object]) -> tuple[str, ...]:
        patterns: list[str] = []
        for value in given:
            text = "".join(required_text("a TPU generation", value).lower().split())
            if text[0] not in "<>=":
                patterns += super().patterns(kind, [self.name(text)])
            elif all(map(_comparison, text.split(","))):
                patterns.append(text)
            else:
                raise InputError(f"{value!r} is not a comparison such as '>=v5e' or '>=6'")
        return tuple(patterns)

    def matches(self, device: Attrs, patterns: Sequence[str]) -> bool | None:
        names = [pattern for pattern in patterns if pattern[0] not in "<>="]
        answers = [_is_within(device.get("arch"), one) for one in patterns if one not in names]
        answers += [super().matches(device, names)] if names else []
        return max(answers, key=(False, None, True).index)


def _comparison(text: str) -> re.Match[str] | None:
    return re.fullmatch(r"([<>]=?|==)v?(\d{1,2})([a-z]?)", text)


def _is_within(arch: str | None, comparisons: str) -> bool | None:
    own = _comparison(f"=={arch}")
    answers = []
    for wanted in filter(None, map(_comparison, comparisons.split(","))):
        # Of two chips of one generation, only v5p is the later.
        ranks = [(int(one[2]), one[3] == "p" and bool(wanted[3])) for one in (own, wanted) if one]
        answers.append(_COMPARISONS[wanted[1]](*ranks) if own else _unnamed_chip_is(wanted))
    return min(answers, key=(False, None, True).index)


def _unnamed_chip_is(wanted: re.Match[str]) -> bool | None:
    """A chip that we cannot name is at least as new as all that we can."""
    if ">" in wanted[1]:
        return True
    newest_admitted = int(wanted[2]) - (wanted[1] == "<")
    return None if newest_admitted >= _NEWEST else False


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
    archs=TpuGenerations(_CHIPS),
    features=("bf16", "fp8"),
    derived_attrs=_derived_attrs,
    known_features=_known_features,
    spread=_spread,
    profiles={f"tpu-{arch}": Profile({"arch": arch}) for arch in [*_CHIPS][2:]},
)
