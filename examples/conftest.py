"""Optional: teaches hwgate one more kind of device. The other examples do not need this file."""

from pathlib import Path

import pytest

collect_ignore = ["tvm"]  # It has settings of its own, so run it apart: pytest examples/tvm


@pytest.hookimpl(optionalhook=True)  # So that the suite still starts under -p no:hwgate.
def pytest_hwgate_register(registry):
    # This alone gives `requires_accel`, "accel" in requirements, a target and a report row.
    registry.add_kind(
        "accel",
        probe=f"{Path(__file__).with_name('accel_probe.py')}:find_devices",
        schema={"node": str, "max_threads_per_block": 1},
        label="compute accelerator",
    )
