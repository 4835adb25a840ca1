"""`hw.torch_devices`: PyTorch's device strings as parameters, each gated on its device."""

from __future__ import annotations

from typing import Any

import pytest

from .kinds.built_in import BUILT_IN
from .text import required_text


def torch_devices(*names: str) -> list[Any]:
    """Parameters such as "cpu" and "cuda", for `parametrize` or a fixture's `params=`."""
    given = [required_text("a device's name", name).lower() for name in names]
    usual = [name for kind in BUILT_IN.values() if (name := kind.torch_name())]
    return [
        pytest.param(name, id=name, marks=pytest.mark.hw_torch_device(name, named=bool(names)))
        for name in dict.fromkeys(given or usual)
    ]
