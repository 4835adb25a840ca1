"""The markers. Each is a typed method, which is called with the mark's own arguments."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import pytest

from ...errors import InputError
from ...hardware.kind import NoArchGates
from ...hardware.target_list import TargetSpec
from ...kinds.cuda_archs import check_major
from ...requirements.arguments import flag, signature, whole_number
from ...requirements.devices import DeviceAtom
from ...requirements.logic import Requirement
from ...requirements.software import Fact
from ...requirements.vocabulary import Vocabulary
from ...testbed import Testbed
from ...text import required_text


class Markers:
    """What a test's marks say. A `requires_` marker returns its requirement; the others note it.

    Each kind and fact also has a marker, which takes the arguments of its atom.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._atoms = vocabulary, vocabulary.atoms
        self.requirements: list[Requirement] = []
        self.xfails: list[tuple[Requirement, pytest.MarkDecorator]] = []
        self.failing_kinds: list[tuple[list[TargetSpec], pytest.MarkDecorator]] = []
        self.targets: list[TargetSpec] = []
        self.each_device = False
        self.excluded: list[TargetSpec] = []
        self.torch_devices: list[tuple[str, bool]] = []
        self.exclusive = False
        self.mistakes: list[str] = []

    def function_of(self, marker: str) -> Callable[..., Any]:
        """A project's kind or fact wins over a marker of ours that has its name."""
        name = marker.removeprefix("requires_")
        is_atom = name != marker and name in self._atoms
        return self._atoms[name] if is_atom else getattr(self, marker)

    def allows(self, spec: TargetSpec) -> bool:
        is_chosen = not self.targets or any(named.covers(spec) for named in self.targets)
        return is_chosen and not any(named.covers(spec) for named in self.excluded)

    def requires_hw(self, requirement: Requirement | str) -> Requirement:
        """needs any requirement, as an object or as text"""
        return self._vocabulary.requirement(requirement)

    def requires_cuda_compute_version(
        self, major_version: int | str, minor_version: int = 0, exact: bool = False
    ) -> Requirement:
        """needs at least this compute capability; for one family, use requires_cuda('sm_100f')"""
        major, minor = _version(major_version, minor_version)
        check_major(major, "requires_cuda_compute_version({0}, {1})")
        return self._atoms["cuda"](f"{'==' if flag('exact=', exact) else '>='}{major}.{minor}")

    def requires_multi_gpu(self, count: int = 2) -> Requirement:
        """needs this many GPUs of one kind"""
        return self._atoms["gpu"](count=count)

    def requires_nvcc_version(
        self, major_version: int | str, minor_version: int = 0, release_version: int = 0
    ) -> Requirement:
        """needs at least this CUDA toolkit"""
        major, minor, release = _version(major_version, minor_version, release_version)
        return self._atoms["nvcc"](f">={major}.{minor}" + (f".{release}" if release else ""))

    def xfail_hw(
        self,
        requirement: Requirement | str,
        reason: str | None = None,
        *,
        strict: bool = True,
        raises: Any = None,
        run: bool = True,
    ) -> tuple[Requirement, pytest.MarkDecorator]:
        """is expected to fail where the requirement is met"""
        condition = self._vocabulary.requirement(requirement)
        text = f"fails on {condition}" if reason is None else required_text("reason=", reason)
        strict, run = flag("strict=", strict), flag("run=", run)
        return condition, pytest.mark.xfail(reason=text, strict=strict, raises=raises, run=run)

    def parametrize_targets(self, *targets: object, each_device: bool = False) -> None:
        """runs on these targets"""
        if _has_a_param(targets):
            raise InputError(
                "it takes no pytest.param; for marks or ids of your own, write "
                'parametrize("target", [...], indirect=True)'
            )
        self.targets += self._vocabulary.read_targets(targets)
        self.each_device |= flag("each_device=", each_device)

    def exclude_targets(self, *kinds: object) -> None:
        """has no case for these kinds"""
        self.excluded += self._kinds(kinds)

    def known_failing_targets(self, *kinds: object, reason: str | None = None) -> None:
        """is expected to fail on these kinds"""
        xfail = pytest.mark.xfail(reason=reason or "known to fail on this target", strict=True)
        self.failing_kinds.append((self._kinds(kinds), xfail))

    def hw_exclusive(self) -> None:
        """has its GPU to itself"""
        self.exclusive = True

    def hw_torch_device(self, name: str, named: bool = False) -> None:
        """runs on this PyTorch device (added by hw.torch_devices)"""
        self.torch_devices.append((required_text("the device", name), named))

    def _kinds(self, entries: tuple[object, ...]) -> list[TargetSpec]:
        specs = self._vocabulary.read_targets(entries)
        if not specs or any(spec.names_a_device() or spec.given for spec in specs):
            raise InputError(f"it takes one or more kinds, such as 'opencl'; got {list(entries)}")
        return specs


def common_keywords(marker: str) -> tuple[str, ...]:
    """Those that a marker takes beyond its own function's."""
    if marker.startswith("requires_"):
        return "reason", "when"
    return ("when",) if marker == "xfail_hw" else ()


def _has_a_param(value: object) -> bool:
    if isinstance(value, type(pytest.param())):
        return True
    return isinstance(value, list | tuple) and any(map(_has_a_param, value))


def _version(first: object, *rest: object) -> list[int]:
    """From separate numbers, or from a first argument such as "8.9" or (8, 9)."""
    spelled = ".".join(map(str, first)) if isinstance(first, tuple) else str(first).strip()
    places = spelled.split(".")
    if not re.fullmatch(r"\d{1,4}(\.\d{1,4})*", spelled) or len(places) > 1 + len(rest):
        raise InputError(f"{first!r} is not a version such as 8 or '8.9'")
    others = [whole_number("each part of a version", part, 0) for part in rest]
    if any(others[: len(places) - 1]):
        raise InputError(f"{first!r} already has a minor version")
    return [*map(int, places), *others[len(places) - 1 :]]


def describe(testbed: Testbed, name: str) -> str:
    if name in (*testbed.kinds, "gpu"):
        need = testbed.kinds[name].label if name in testbed.kinds else "a GPU"
        return f"{name}: cannot run without {need} (added by hwgate)"
    function = Markers(testbed.vocabulary).function_of(name)
    if isinstance(function, DeviceAtom | Fact):
        meaning = f"needs {function.need(testbed.evidence())}"
    else:
        meaning = function.__doc__ or ""
    return f"{name}{_signature(name, function)}: {meaning}"


def _signature(marker: str, function: Callable[..., Any]) -> inspect.Signature:
    takes_no_archs = isinstance(function, DeviceAtom) and isinstance(
        function.definition.archs, NoArchGates
    )
    function = function.function if isinstance(function, Fact) else function
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature(function).parameters.values()
        if not (takes_no_archs and parameter.name == "archs")
    ]
    parameters += [
        inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None)
        for keyword in common_keywords(marker)
    ]
    return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))
