"""The session that `hw.meets` and its like answer for."""

from __future__ import annotations

import sys
import threading
from importlib import import_module
from typing import Any

# The pytest sessions under way in this process, the innermost last. Each is an `api.Session`.
sessions: list[Any] = []
# Tests may ask about the hardware from several threads.
lock = threading.RLock()

# Named, as a probe is, because `Target.from_device` comes here from the lowest layer.
_OUTSIDE_PYTEST = "pytest_hwgate.standalone"


def session() -> Any:
    with lock:
        return sessions[-1] if sessions else import_module(_OUTSIDE_PYTEST).session()


def was_asked_outside_pytest() -> bool:
    return _OUTSIDE_PYTEST in sys.modules
