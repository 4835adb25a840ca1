"""The pytest side. `pytest_plugins = ["pytest_hwgate.plugin"]` loads it where autoload is off.

PYTEST_DONT_REWRITE
"""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

# pytest would compile each of our modules anew to rewrite its asserts, which takes most of a second
# on every fresh CI runner. If this undocumented name goes away, only that time is lost.
for _finder in sys.meta_path:
    getattr(_finder, "_must_rewrite", set()).difference_update({"pytest_hwgate", __name__})


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    # The entry point is another module, so that naming this one as well is harmless.
    if not pluginmanager.has_plugin("hwgate") and not pluginmanager.is_blocked("hwgate"):
        from importlib import import_module

        pluginmanager.register(import_module(f"{__name__}.entry"), "hwgate")
