"""Reads and writes the versioned JSON files: profiles and run records."""

import contextlib
import getpass
import glob
import json
import os
import platform
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from .errors import InputError
from .hardware.kind import Kinds
from .hardware.machine import Runtime

_VERSIONS = {"profile": 1, "record": 3}
LARGEST_FILE = 256 * 1024**2  # A record of five million tests.
_WRITERS = {"profile": "hwgate detect --json", "record": "pytest --hw-json"}


def header(what: str) -> dict[str, Any]:
    return {"format": f"pytest-hwgate-{what}", "version": _VERSIONS[what]}


def listed_paths(text: str, folder: Path) -> list[Path]:
    names = [name for name in map(str.strip, re.split("[,;\n]", text)) if name]
    if not names:
        raise InputError("no record is named")
    return [folder / Path(name).expanduser() for name in names]


def matching_files(patterns: Iterable[Path]) -> list[Path]:
    """Each file once; a folder stands for the JSON files in it. Windows' shells expand no `*`."""
    paths = []
    for pattern in patterns:
        if os.path.isdir(pattern):
            if not (inside := sorted(pattern.rglob("*.json"))):
                raise InputError(f"the folder {pattern} has no JSON file")
            paths += inside
        elif os.path.exists(pattern) or not {"*", "?"} & set(str(pattern)):
            paths.append(pattern)
        elif found := glob.glob(str(pattern).replace("[", "[[]")):
            paths += map(Path, sorted(found))
        else:
            raise InputError(f"no file matches {pattern}")
    return list({os.path.realpath(path): path for path in paths}.values())


def read_document[T](path: Path, what: str, parse: Callable[[dict[str, Any]], T]) -> T:
    """Every refusal names the file and the cause."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # A pipe has none.
            text = file.read(size or LARGEST_FILE + 1) if size <= LARGEST_FILE else b""
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if max(size, len(text)) > LARGEST_FILE:
        raise InputError(f"{path} is larger than {LARGEST_FILE >> 20} MiB, the limit for a {what}")
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is cut off or is not JSON: {error}") from None
    if not isinstance(data, dict) or data.get("format") != header(what)["format"]:
        raise InputError(f"{path} is not a pytest-hwgate {what}; `{_WRITERS[what]}` writes one")
    version = data.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} has no valid format version: {version!r}")
    if version > _VERSIONS[what]:
        raise InputError(
            f"{path} has format version {version}, newer than the {_VERSIONS[what]} "
            "that this release reads; upgrade pytest-hwgate"
        )
    try:
        return parse(data)
    except KeyError as error:
        raise InputError(f"{path} is not a valid {what}: {error} is missing") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a valid {what}: {error}") from None


def descriptor_of(path: Path) -> int | None:
    """The open stream that a path such as /dev/stdout or /dev/fd/3 stands for."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,6})", str(path)):
        return int(numbered[1])
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


def is_stream(path: Path) -> bool:
    """A pipe cannot be replaced, and /dev/stdout may stand for a file that is being added to."""
    return bool(descriptor_of(path)) or (os.path.exists(path) and not os.path.isfile(path))


def write_atomically(path: Path, text: str) -> None:
    try:
        if is_stream(path):
            descriptor = descriptor_of(path)
            with open(os.dup(descriptor) if descriptor else path, "a", encoding="utf-8") as stream:
                stream.write(text)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".hwgate-{os.urandom(8).hex()}")
        try:
            draft.write_text(text, encoding="utf-8", newline="\n")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def runtimes_to_data(runtimes: Mapping[str, Runtime]) -> dict[str, Any]:
    return {
        kind: runtime._replace(detail=anonymous(runtime.detail)).to_data()
        for kind, runtime in runtimes.items()
    }


def runtimes_from_data(data: object, kinds: Kinds) -> dict[str, Runtime]:
    if not isinstance(data, dict):
        raise InputError("'runtimes' must be an object")
    # A record is only displayed, so it is read with no kinds and may hold any.
    named = {kinds.find(kind).name if kinds else kind: entry for kind, entry in data.items()}
    return {kind: Runtime.from_data(kind, entry, kinds) for kind, entry in named.items()}


_DEVICE_ID = (
    r"(?i)\b(?:GPU|MIG)-[0-9a-f][0-9a-f-]*\b|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
)
_URL_WITH_SECRETS = r"""(://)(?:[^/\s@]*@)?([^\s?'"]*)(?:\?[^\s'"]*)?"""
_ANYONES_HOME = (
    r"""(?<![\w.])/(?:home|Users)/[^/\s'":;,)]+"""
    # A requirement's text shows each backslash of a Windows path twice.
    r"""|\b[A-Za-z]:[\\/]+Users[\\/]+[^\\/'":;\n]+"""
)
# A host with such a name gives nothing away, and replacing it would garble every message.
_COMMON_WORD = (
    r".{,2}|localhost|host|test|linux|nvidia|amd|intel"
    r"|[cgtx]pu|cuda|rocm|metal|opencl|vulkan|webgpu"
)


def anonymous(text: str) -> str:
    text = re.sub(_DEVICE_ID, "<device id>", text)
    text = re.sub(_URL_WITH_SECRETS, r"\1\2", text)
    home = os.path.expanduser("~")
    if len(home) > 1:
        text = re.sub(rf"{re.escape(home)}(?![\w-])", "~", text)
    text = re.sub(_ANYONES_HOME, "~", text)
    with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
        user = re.escape(getpass.getuser())
        # Only in a path or before a host, since a name such as "runner" is a word too.
        in_a_path = re.compile(rf"(?<=[/\\_-]){user}(?![^\W_])")
        text = re.sub(r"[/\\]\S*", lambda path: in_a_path.sub("<user>", path[0]), text)
        text = re.sub(rf"\b{user}(?=@)", "<user>", text)
    host = platform.node()
    for name in (host, host.partition(".")[0], host.partition(".")[0].lower()):
        if not re.fullmatch(_COMMON_WORD, name, re.I):
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "<host>", text)
    return text
