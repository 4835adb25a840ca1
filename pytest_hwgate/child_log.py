"""Carries the questions of a test's child processes to the pytest that records the test."""

import contextlib
import json
import os

# Not among the HWGATE_ variables, which are passed on to xdist's workers.
VARIABLE = "PYTEST_HWGATE_QUESTIONS"


def append(path: str | None, text: str | None, is_met: bool = False, device: str = "") -> None:
    """The text is None for a direct reading of the machine."""
    if path:
        with contextlib.suppress(FileNotFoundError):  # That pytest has ended.
            log = os.open(path, os.O_WRONLY | os.O_APPEND)
            os.write(log, json.dumps([text, is_met, device]).encode() + b"\n")
            os.close(log)


class ChildLog:
    """The file that the children append to."""

    def __init__(self) -> None:
        import tempfile

        descriptor, self.path = tempfile.mkstemp(prefix="pytest-hwgate-questions-")
        self._file = open(descriptor, "rb", buffering=0)  # noqa: SIM115

    def take_new(self) -> list[tuple[str | None, bool, str]]:
        """A forked test that reads them moves its parent's position in the file too."""
        first = self._file.read(1)  # One system call, where there is nothing.
        lines = (first + self._file.readall()).splitlines() if first else ()
        return list(map(tuple, map(json.loads, lines)))

    def close(self) -> None:
        self._file.close()
        with contextlib.suppress(OSError):
            os.unlink(self.path)
