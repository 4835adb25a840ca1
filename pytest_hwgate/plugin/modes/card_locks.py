"""Read and write locks on cards, which hold between all of a user's processes.

Each card has a lock file. A device of unknown identity may be any card, so it locks every file,
and holds the turnstile meanwhile. Whoever uses a card's file for the first time passes through the
turnstile, and so waits for the holders that began before the file was there.
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Collection
from pathlib import Path

from filelock import ReadWriteLock, Timeout

from ...hardware.target import Target

ANY_CARD = "any-card"  # The name of the turnstile.
_PATIENCE = 10  # Seconds until a wait is worth a word.


def lock_name(device: Target) -> str:
    if device.type == "cpu":
        return "software"
    return "card-" + re.sub(r"\W", "-", device.identity) if device.identity else ANY_CARD


class CardLocks:
    """The lock files in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._held = contextlib.ExitStack()
        self._passed: set[tuple[str, bool]] = set()

    def acquire(
        self, names: Collection[str], exclusive: bool, on_wait: Callable[[Path], None]
    ) -> None:
        """Takes these locks, with none held. All take them in one order, so none can deadlock."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        for name in names:
            if name.startswith("card-") and (name, exclusive) not in self._passed:
                (self.folder / f"{name}.db").touch(mode=0o600)
                self._lock(ANY_CARD, exclusive, on_wait)
                self.release()
                self._passed.add((name, exclusive))
        if ANY_CARD in names:
            self._lock(ANY_CARD, exclusive, on_wait)
            names = {*names, *(file.stem for file in self.folder.glob("card-*.db"))} - {ANY_CARD}
        for name in sorted(names):
            self._lock(name, exclusive, on_wait)

    def release(self) -> None:
        self._held.close()

    def _lock(self, name: str, exclusive: bool, on_wait: Callable[[Path], None]) -> None:
        file = self.folder / f"{name}.db"
        lock = ReadWriteLock(file, is_singleton=False)  # A fork cannot use its parent's.
        self._held.callback(lock.close)
        acquire = lock.acquire_write if exclusive else lock.acquire_read
        for attempt in itertools.count():  # In steps, since older filelocks hold back Ctrl-C.
            try:
                acquire(timeout=_PATIENCE)
                return
            except Timeout:
                if attempt == 0:
                    on_wait(file)
