"""The settings, each from an option, else a variable, else an ini key."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .errors import InputError, unknown_name
from .text import parse_size

DEFAULT_TIMEOUT = 30.0
LONGEST_TIMEOUT = 86_400
# The settings that can change the answer of `hw.meets`.
JUDGING = ("targets", "device", "framework", "as", "broken", "timeout")
# Hands a session's options and ini keys to the processes that its tests start.
INHERITED_VARIABLE = "HWGATE_INHERITED"
# Tells a pytest that a test starts that it runs under that test's device lease.
LEASE_VARIABLE = "HWGATE_OUTER_LEASE"
# Tells a worker that is not local to work out its own device list.
SPREAD_VARIABLE = "HWGATE_SPREAD_TURN"
_FLAG_WORDS = {
    **dict.fromkeys(["1", "true", "yes", "on"], True),
    **dict.fromkeys(["0", "false", "no", "off"], False),
}


class Setting(NamedTuple):
    """How one setting is written. "timeout" is --hw-timeout, HWGATE_TIMEOUT and hwgate_timeout."""

    help: str
    argument: str | None = None  # None for a flag.
    is_list: bool = False
    has_option: bool = True
    option_only: bool = False


SETTINGS = {
    "targets": Setting("the targets to test, such as 'cpu,cuda,opencl:1'", "LIST", is_list=True),
    "device": Setting("the device of the tests that take none, such as cuda:1 or auto", "ENTRY"),
    "framework": Setting("judge the machine as this framework's build can use it", "NAME"),
    "timeout": Setting("how long each driver may take to answer (default: 30)", "SECONDS"),
    "broken": Setting("what a broken runtime does to its tests (default: error)", "error|skip"),
    "require": Setting("stop before any test unless the machine meets this", "REQ", is_list=True),
    "deselect": Setting("deselect the tests that this machine's devices rule out"),
    "report": Setting("show the runtimes, their devices, and what each gate decided"),
    "json": Setting("write the run record, for `hwgate merge`", "PATH"),
    "covered_by": Setting(
        "deselect the tests that passed in these records of cheaper runners", "PATHS", is_list=True
    ),
    "as": Setting("simulate: judge devices and host by a profile, such as b200", "PROFILE"),
    # It runs no test, so it must not linger in a shell or a file.
    "fleet": Setting(
        "run nothing; show what each profile would run, and list the tests that none can",
        "P1,P2",
        is_list=True,
        option_only=True,
    ),
    "spread": Setting("under xdist, give each worker a different first GPU"),
    "worker_memory": Setting(
        "with --hw-spread and -n auto, start as many workers per GPU as fit at this size each",
        "SIZE",
    ),
    "ignore_markers": Setting(
        "marker names to leave to the project", "NAMES", is_list=True, has_option=False
    ),
}


class Given(NamedTuple):
    """A setting's value as it was typed, and where."""

    values: list[str]  # Several, from a repeated option or an ini list.
    source: str

    @property
    def text(self) -> str:
        return "\n".join(self.values)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Names this source in any complaint about the input."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None


def variable_of(name: str) -> str:
    return f"HWGATE_{name.upper()}"


def _nothing(_name: str) -> None:
    return None


def look_up(
    option: Callable[[str], Any] = _nothing,
    ini: Callable[[str], Any] = _nothing,
    option_prefix: str = "--hw-",
) -> dict[str, Given]:
    """Every setting that is given, from the first source that has it."""
    _check_variable_names()
    found = {}
    for name, setting in SETTINGS.items():
        value, source = option(name), option_prefix + name.replace("_", "-")
        if value is None and not setting.option_only:
            source = variable_of(name)
            # CI systems pass an unset matrix value as an empty variable.
            value = os.environ.get(source, "").strip() or None
            if value is None and (from_ini := ini(name)) not in ("", []):
                value, source = from_ini, f"the ini key hwgate_{name}"
        if value is not None:
            values = value if isinstance(value, list) else [value]
            texts = (json.dumps(one) if isinstance(one, dict) else str(one) for one in values)
            found[name] = Given(list(map(_unquoted, texts)), source)
    return found


def _unquoted(text: str) -> str:
    """Ini files and docker's --env-file keep the quotes that a shell would remove."""
    quoted = re.fullmatch(r"""\s*(?:"([^"]*)"|'([^']*)')\s*""", text)
    return quoted[1] or quoted[2] or "" if quoted else text


def nearest_setting(name: str) -> str | None:
    from difflib import get_close_matches

    known = [own for own, setting in SETTINGS.items() if not setting.option_only]
    return next(iter(get_close_matches(name, known, n=1, cutoff=0.8)), None)


def _check_variable_names() -> None:
    """A misspelt guard would guard nothing."""
    known = {variable_of(name) for name, setting in SETTINGS.items() if not setting.option_only}
    for variable in os.environ.keys() - known:
        _, ours, rest = variable.lower().replace("hw_gate", "hwgate").partition("hwgate_")
        if ours and os.environ[variable].strip() and (name := nearest_setting(rest)):
            raise InputError(f"{variable} is no setting; did you mean {variable_of(name)}?")


class Settings:
    """The settings that were given. Those that every judgement needs are checked at once."""

    def __init__(self, given: Mapping[str, Given]) -> None:
        self.given = given
        self.timeout = self.read("timeout", _seconds, DEFAULT_TIMEOUT)
        self.skip_broken = self.read("broken", _skip_broken, False)
        self.framework = self.read("framework", _framework, None)

    def read[T](self, name: str, parse: Callable[[str], T], default: T) -> T:
        if name not in self.given:
            return default
        with self.given[name].blamed():
            return parse(self.given[name].text.strip())

    def flag(self, name: str) -> bool:
        return self.read(name, _flag, False)

    def is_recording(self) -> bool:
        return self.flag("report") or "json" in self.given

    def needs_a_testbed(self) -> bool:
        """Whether some setting is about the hardware, even for a suite with no gate."""
        about_hardware = {"as", "fleet", "require", "targets", "device", "framework", "covered_by"}
        return self.is_recording() or not about_hardware.isdisjoint(self.given)

    def worker_memory(self) -> int | None:
        return self.read("worker_memory", _worker_memory, None)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= LONGEST_TIMEOUT:
            return float(text)
    raise InputError(f"{text!r} is not a number of seconds above 0 and up to {LONGEST_TIMEOUT}")


def _worker_memory(text: str) -> int:
    size = parse_size(text)[0]
    if size < 1024**2:
        raise InputError(f"{text!r} is less than any worker needs; give a size such as 8GiB")
    return size


def _skip_broken(text: str) -> bool:
    if text.lower() not in ("error", "skip"):
        raise unknown_name("choice", text, ("error", "skip"))
    return text.lower() == "skip"


def _framework(text: str) -> str | None:
    """The word none lets one job set aside the project's own setting."""
    name = text.lower()
    return {"none": None, "pytorch": "torch"}.get(name, name)


def _flag(text: str) -> bool:
    if text.lower() not in _FLAG_WORDS:
        raise InputError(f"{text!r} is neither true nor false")
    return _FLAG_WORDS[text.lower()]
