"""Runs one probe. Started as a script, so that it loads neither pytest nor the plugin.

Standard input is a file that holds the request. Answers are appended to it, one JSON line
each, out of the way of whatever a driver prints.
"""

import ctypes
import faulthandler
import gc
import importlib
import json
import os
import sys
import warnings
from types import GeneratorType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_PR_SET_PDEATHSIG, _SIGKILL = 1, 9


def _bind_life_to(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _SIGKILL)
        if os.getppid() == 1 != parent:  # It died before the call above.
            os._exit(1)


def _forbid_error_dialogs() -> None:
    """One about a crash or a missing DLL would wait for a click."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)


def load_function(reference: str) -> Any:
    source, _, function = reference.rpartition(":")
    if not source.endswith(".py"):
        return getattr(importlib.import_module(source), function)
    from importlib import util

    sys.path.append(os.path.dirname(source))  # For the helpers beside it.
    spec = util.spec_from_file_location("hwgate_probe", source)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, function)


def answers(probe: str, args: list[Any]) -> Iterator[str]:
    """Each of the probe's answers, as JSON. The last one counts."""
    from pytest_hwgate.probes import Clue, Incomplete, Unavailable

    def encode(value: object) -> str:
        if isinstance(value, Unavailable):
            return json.dumps({"state": value.state, "detail": str(value)})
        if isinstance(value, Clue):
            return json.dumps({"clue": value})
        lost = {"lost": value.lost} if isinstance(value, Incomplete) else {}
        return json.dumps({"value": value, **lost}, default=sorted)

    try:
        result = load_function(probe)(*args)
        # A generator gives what it knows before it tries something that may crash or hang.
        for value in result if isinstance(result, GeneratorType) else [result]:
            yield encode(value)
    except Unavailable as outcome:
        yield encode(outcome)
    except BaseException as error:
        detail = f"its probe raised {type(error).__name__}: {error}"
        yield json.dumps({"state": "broken", "detail": detail})


def main() -> None:
    gc.disable()  # This process is brief, and collecting only slows its imports.
    channel = os.fdopen(os.dup(0), "r+b")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    request = json.loads(channel.read())
    _bind_life_to(request["parent"])
    _forbid_error_dialogs()
    # This watchdog needs no GIL, and holds while the parent is busy or gone.
    faulthandler.dump_traceback_later(request["timeout"], exit=True, file=channel)
    warnings.simplefilter("ignore")
    # pytest puts test folders first, where one named `random` would shadow the standard library.
    own = [folder for folder in sys.path if folder != os.path.dirname(os.path.realpath(__file__))]
    sys.path[:] = dict.fromkeys(own + request["path"])
    for answer in answers(request["probe"], request["args"]):
        channel.write(answer.encode() + b"\n")
        channel.flush()
    os._exit(0)  # Drivers can crash or hang in their exit handlers.


def read_free_memory(probe: str, identities: list[str | None]) -> list[int | str | None]:
    """For each device its free bytes, None if it does not say, or why the reading failed."""
    read = load_function(probe)
    readings: list[int | str | None] = []
    for identity in identities:
        try:
            figure = read(identity)
            readings.append(None if figure is None else int(figure))
        except Exception as error:
            readings.append(f"{type(error).__name__}: {error}")
    return readings


if __name__ == "__main__":
    main()
