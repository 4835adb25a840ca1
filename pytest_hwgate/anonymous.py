"""Takes what identifies a device, a user or a host out of text that is to be saved."""

from __future__ import annotations

import contextlib
import getpass
import os
import platform
import re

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
