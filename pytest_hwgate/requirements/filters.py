"""The keyword arguments of a device atom: how each is checked, judged and worded."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Any, NamedTuple, TypedDict

from ..errors import InputError, unknown_name
from ..hardware.kind import DEVICE_TYPES
from ..hardware.target import Target
from ..text import format_size, parse_size, required_text
from ..versions import release_matches, specifier
from . import arguments
from .arguments import call_predicate, function_text

# Whether the device passes (None if it does not say), and what to add to "cuda:0 is ...".
type Finding = tuple[bool | None, str]


class Filter(NamedTuple):
    """One keyword argument of a device atom."""

    check: Callable[[str, Any], Any]  # Takes "name=" and the value, and gives its one spelling.
    judge: Callable[[Target, Any], Finding]
    need: Callable[[Any], str]


def _unreported(what: str) -> Finding:
    return None, f"and does not report {what}"


def at_least(figure: int | None, wanted: object, what: str) -> Finding:
    if figure is None:
        return _unreported(f"its {what}")
    size, unit = parse_size(wanted)
    return figure >= size, f"with {format_size(figure, unit)} of {what}"


def _size(what: str, judge: Callable[[Target, Any], Finding], usual_unit: str) -> Filter:
    least_meant = 1024**2 if usual_unit == "GiB" else 1024

    def check(keyword: str, value: object) -> object:
        spelled = value.strip() if isinstance(value, str) else value
        if 0 < parse_size(value)[0] < least_meant and str(spelled)[-1].isdigit():
            raise InputError(
                f"{keyword}{spelled} is {spelled} bytes; write the unit, as in "
                f"{keyword}'{spelled}{usual_unit}'"
            )
        return spelled

    return Filter(check, judge, lambda wanted: f"{format_size(*parse_size(wanted))} of {what}")


def _memory(device: Target, wanted: object) -> Finding:
    return at_least(device.total_memory, wanted, "memory")


def _shared_memory(device: Target, wanted: object) -> Finding:
    opt_in = device.attrs.get("max_shared_memory_per_block_optin")
    return at_least(opt_in or device.max_shared_memory_per_block, wanted, "shared memory")


def _is_like(name: str, pattern: str) -> bool:
    name, pattern = name.lower(), pattern.lower()
    return name == pattern or fnmatchcase(name, pattern)


def _name(device: Target, pattern: str) -> Finding:
    return _unreported("its name") if device.name is None else (_is_like(device.name, pattern), "")


def _platform(device: Target, pattern: str) -> Finding:
    if not (names := device.platform_names()):
        return _unreported("its platform")
    return any(_is_like(name, pattern) for name in names), f"on {device.attrs['platform']}"


def supports(device: Target, features: tuple[str, ...]) -> Finding:
    answers = {feature: device.has_feature(feature) for feature in features}
    if missing := [feature for feature, has in answers.items() if has is False]:
        return False, f"without {', '.join(missing)}"
    if unreported := [feature for feature, has in answers.items() if has is None]:
        return _unreported(f"{', '.join(unreported)}, nor do we know that of this model")
    return True, ""


def _check_type(keyword: str, value: object) -> str:
    name = required_text(keyword, value).lower()
    if name not in DEVICE_TYPES:
        raise unknown_name("device type", value, DEVICE_TYPES)
    return name


def _type(device: Target, wanted: str) -> Finding:
    if device.type is None:
        return _unreported("its type")
    return device.type == wanted, "" if device.type == "gpu" == wanted else f"of type {device.type}"


def _integrated(device: Target, wanted: bool) -> Finding:
    integrated = device.attrs.get("integrated")
    if integrated is None:
        return _unreported("whether it is integrated")
    return integrated == wanted, "and is integrated" if integrated else "and is not integrated"


def _version(device: Target, wanted: str) -> Finding:
    version = device.attrs.get("version")
    if version is None:
        return _unreported("its API version")
    return release_matches(version, wanted), f"with API version {version}"


def _vendor(device: Target, wanted: str) -> Finding:
    if device.vendor is None:
        return _unreported("its vendor")
    return _is_like(device.vendor, wanted), f"from {device.vendor}"


def _driver_version(device: Target, wanted: str) -> Finding:
    version = device.attrs.get("driver_version")
    numbers = re.search(r"\d+(\.\d+)*", version or "")
    if numbers is None:
        return _unreported("its driver's version")
    return release_matches(numbers[0], wanted), f"with driver {version}"


def _compute_units(device: Target, wanted: int) -> Finding:
    if device.compute_units is None:
        return _unreported("its compute units")
    return device.compute_units >= wanted, f"with {device.compute_units} compute units"


def _check_function(keyword: str, value: object) -> object:
    if not callable(value):
        raise InputError(f"{keyword} must be a function of a Target, not {value!r}")
    return value


def _where(device: Target, function: Callable[[Target], object]) -> Finding:
    return call_predicate("where=", function, device), ""


class Filters(TypedDict, total=False):
    """Every filter, in the order of judging: `where=` sees only devices that passed the rest."""

    type: Annotated[str | None, Filter(_check_type, _type, "type {}".format)]
    name: Annotated[str | None, Filter(required_text, _name, "a name like {!r}".format)]
    platform: Annotated[str | None, Filter(required_text, _platform, "a platform like {!r}".format)]
    vendor: Annotated[str | None, Filter(required_text, _vendor, "the vendor {}".format)]
    driver_version: Annotated[str | None, Filter(specifier, _driver_version, "driver {}".format)]
    integrated: Annotated[bool | None, Filter(arguments.flag, _integrated, "integrated={}".format)]
    version: Annotated[str | None, Filter(specifier, _version, "API version {}".format)]
    supports: Annotated[Iterable[str] | None, Filter(arguments.names, supports, ", ".join)]
    compute_units: Annotated[
        int | None, Filter(arguments.whole_number, _compute_units, "{} compute units".format)
    ]
    memory: Annotated[int | str | None, _size("memory", _memory, "GiB")]
    shared_memory: Annotated[int | str | None, _size("shared memory", _shared_memory, "KiB")]
    # Here only the bound that needs no reading. The atom takes the live figure.
    free_memory: Annotated[int | str | None, _size("free memory", _memory, "GiB")]
    where: Annotated[
        Callable[[Target], object] | None,
        Filter(_check_function, _where, lambda function: f"where={function_text(function)} true"),
    ]


FILTERS: dict[str, Filter] = {
    name: annotation.__metadata__[0] for name, annotation in Filters.__annotations__.items()
}
