"""Every use of a name that pytest does not document."""

import contextlib
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import pytest


def parametrized_names(metafunc: pytest.Metafunc) -> Container[str]:
    """The names that are parametrized so far.

    Also drops from `fixturenames` what only a parametrized name asked for, as pytest will.
    """
    if not metafunc._calls:
        return ()
    metafunc.definition._fixtureinfo.prune_dependency_tree()
    return metafunc._calls[0].params


def parameter_ids(item: pytest.Item) -> Sequence[str]:
    """The parts of a test's id between the brackets, one for each call of `parametrize`."""
    return getattr(getattr(item, "callspec", None), "_idlist", ())


def fixtures_used(item: pytest.Item) -> Sequence[str]:
    """The names of the test's fixtures, with those that it has asked for at run time."""
    return getattr(getattr(item, "_request", None) or item, "fixturenames", ())


def read_xfail_marks_again(item: pytest.Item) -> None:
    """Has pytest read the xfail marks, which it did just before the gates had their turn."""
    if skipping := item.config.pluginmanager.get_plugin("skipping"):
        skipping.pytest_runtest_setup(item)


def raised_in_collection(report: pytest.CollectReport) -> BaseException | None:
    excinfo = getattr(getattr(report, "call", None), "excinfo", None)
    return excinfo.value if excinfo else None


def junit_writer(config: pytest.Config) -> Any:
    plugins = config.pluginmanager.get_plugins()
    return next((plugin for plugin in plugins if type(plugin).__name__ == "LogXML"), None)


def ini_as_written(config: pytest.Config) -> dict[str, object]:
    """Every key of the ini file and of -o, known or not, with its value before any conversion."""
    return {key: entry.value for key, entry in getattr(config, "_inicfg", {}).items()}


@contextlib.contextmanager
def around_selection(
    config: pytest.Config, before: Callable[[], object] = tuple, after: Callable[[], object] = tuple
) -> Iterator[None]:
    """Acts just before or after -k and -m, which follow every plain modifyitems hook.

    No hook order gives those places: the hooks of plugins that were loaded earlier lie between.
    """
    impls = config.hook.pytest_collection_modifyitems.get_hookimpls()
    selection: Any = next(impl for impl in impls if impl.plugin_name == "mark")
    select = selection.function

    def act_and_select(*args: object) -> None:
        before()
        select(*args)
        after()

    selection.function = act_and_select
    try:
        yield
    finally:
        selection.function = select
