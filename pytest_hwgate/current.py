"""Who answers `hw.meets` and its like: the pytest session under way, or else this process."""

import sys
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

# For each pytest session in this process, the innermost last: what gives its `api.Answerer`.
sessions: list[Callable[[], Any]] = []
# Tests may ask about the hardware from several threads.
lock = threading.RLock()

# Named, as a probe is, because `Target.from_device` comes here from the lowest layer.
_OUTSIDE_PYTEST = "pytest_hwgate.standalone"


def answerer() -> Any:
    with lock:
        return sessions[-1]() if sessions else import_module(_OUTSIDE_PYTEST).answerer()


def was_asked_outside_pytest() -> bool:
    return _OUTSIDE_PYTEST in sys.modules
