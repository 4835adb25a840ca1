"""Starts a probe's process, and turns its end, however it came, into an answer."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from time import monotonic, sleep
from typing import Any

_CHILD = os.path.join(os.path.dirname(__file__), "child.py")
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(_CHILD)))
# A process stuck inside a kernel driver ignores even SIGKILL.
_SECONDS_TO_DIE = 1.0
# What this Python was told to keep off its path, the probe's must keep off too.
_PATH_FLAGS = {"-E": sys.flags.ignore_environment, "-s": sys.flags.no_user_site}
_PATH_OPTIONS = [option for option, is_set in _PATH_FLAGS.items() if is_set]


class ProbeRun:
    """One running probe. It uses files and no thread, so that pytest's process may fork."""

    def __init__(
        self, probe: str, args: list[Any], environ: Mapping[str, str], timeout: float
    ) -> None:
        self.owner = os.getpid()
        self._timeout = timeout
        self._deadline = monotonic() + timeout
        self._answer: dict[str, Any] | None = None
        self._files = contextlib.ExitStack()
        path = [*map(str, sys.path), _PACKAGE_PARENT]
        request = {
            "probe": probe,
            "args": args,
            "path": path,
            "timeout": timeout,
            "parent": self.owner,
        }
        try:
            self._channel = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._output = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._channel.write(json.dumps(request).encode() + b"\n")
            self._channel.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, *_PATH_OPTIONS, "-W", "ignore", _CHILD],
                stdin=self._channel,
                stdout=self._output,
                stderr=self._output,
                env={**environ, **_loader_variables(environ)},
                start_new_session=True,
            )
        except OSError as error:
            self._files.close()
            self._answer = _broken(f"its probe could not start: {error}")

    def answer(self) -> dict[str, Any]:
        """Waits for `{"value": ...}`, or for a state and a detail."""
        if self._answer is None:
            # Popen.wait(timeout) would oversleep by up to 50 ms.
            while self._process.poll() is None and monotonic() < self._deadline:
                sleep(0.001)
            timed_out = self._process.returncode is None
            self._kill()
            with self._files:
                self._answer = self._read_answer(timed_out)
        return self._answer

    def cancel(self) -> None:
        if self._answer is None and self.owner == os.getpid():
            self._answer = _broken("its probe was cancelled")
            self._kill()
            self._files.close()

    def _kill(self) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)  # With any helper the driver began.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_DIE)

    def _read_answer(self, timed_out: bool) -> dict[str, Any]:
        self._channel.seek(0)
        lines = self._channel.readlines()[1:]
        whole = [line for line in lines if line.startswith(b"{") and line.endswith(b"}\n")]
        answer: dict[str, Any] = json.loads(whole[-1]) if whole else {"clue": ""}
        if "clue" not in answer:
            return answer
        clue = answer["clue"] and f"; {answer['clue']}"
        code = self._process.returncode
        if timed_out or any(line.startswith(b"Timeout") for line in lines):
            return _broken(
                f"its probe timed out after {self._timeout:g} s; the driver may be hung "
                f"(if it is only slow, raise --hw-timeout){clue}"
            )
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 300))
        printed = self._output.read().decode(errors="replace").strip().splitlines()
        last_words = f" after printing {printed[-1]!r}" if printed else ""
        advice = "check the driver's installation"
        return _broken(f"its probe {_ending(code)}{last_words}; {advice}{clue}")


def _broken(detail: str) -> dict[str, Any]:
    return {"state": "broken", "detail": detail}


def _loader_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Linux's loader reads them once, so this process still has the values that it began with.

    A conftest may have assigned others since. Those serve the tests' subprocesses, and come second.
    """
    merged = {}
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        for entry in os.fsdecode(file.read()).split("\0"):
            name, _, original = entry.partition("=")
            if name in ("LD_LIBRARY_PATH", "LD_PRELOAD") and original != environ.get(name):
                merged[name] = ":".join(filter(None, [original, environ.get(name)]))
    return merged


def _ending(code: int) -> str:
    if code < 0:
        names = (known.name for known in signal.Signals if known == -code)
        return f"was killed by {next(names, f'signal {-code}')}"
    # Windows ends a crashed process with a status that is known by its hexadecimal form.
    return f"exited with code {code}" if code < 0x8000_0000 else f"crashed with code 0x{code:08X}"
