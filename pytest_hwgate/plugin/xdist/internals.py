"""Every use of a name that xdist or execnet does not document."""

from collections.abc import Callable, Sequence
from typing import Any

import pytest

type Place = tuple[object, ...]
HERE: Place = (None, None, None, None, None, ())

_STOCK_SCHEDULERS = ("Load", "LoadScope", "LoadFile", "LoadGroup", "WorkStealing")
_SESSION_NAMES = ("_max_worker_restart", "_failed_nodes_count", "_clone_node", "report_line")
_NODE_NAMES = ("_shutdown_sent", "gateway", "shutdown", "send_runtest_some")


def spec_of(node: Any) -> Any:
    """The worker's --tx specification. A crashed worker's replacement has the same object."""
    return node.gateway.spec


def name_of(node: Any) -> str:
    return str(node.gateway.id)


def worker_of(report: pytest.TestReport) -> str | None:
    return getattr(report, "worker_id", None)


def place_of(spec: Any) -> Place:
    """What is equal for workers with the same host, Python and variables."""
    host = spec.socket and spec.socket.rpartition(":")[0]
    return (
        spec.ssh,
        spec.vagrant_ssh,
        host,
        spec.via,
        spec.python,
        tuple(sorted(spec.env.items())),
    )


def are_alike(specs: Sequence[Any]) -> bool:
    """Whether all workers start alike. Two socket servers on one host were started apart."""
    return len({(place_of(spec), spec.socket) for spec in specs}) == 1


def environment_of(spec: Any) -> dict[str, str]:
    """The variables that the worker gets before any conftest, and again after a restart."""
    environment: dict[str, str] = spec.env
    return environment


def new_channel(node: Any) -> Any:
    return node.gateway.newchannel()


def is_stopping(node: Any) -> bool:
    return bool(node._shutdown_sent)


def is_routable(scheduler: object) -> bool:
    """Whether we may replace it: not under --dist each, nor another plugin's scheduler."""
    is_stock = type(scheduler).__name__.removesuffix("Scheduling") in _STOCK_SCHEDULERS
    return is_stock and is_from_xdist(type(scheduler))


def is_from_xdist(definition: object) -> bool:
    return definition.__module__.startswith("xdist.")


class Restarts:
    """How xdist replaces a crashed worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._dsession: Any = config.pluginmanager.get_plugin("dsession")

    def will_replace_the_next(self) -> bool:
        limit = self._dsession._max_worker_restart
        return limit is None or bool(self._dsession._failed_nodes_count < limit)

    def on_failure(self, give_up: Callable[[Any], None]) -> None:
        """Calls `give_up` for a worker that cannot be replaced, where xdist would end the run."""
        clone = self._dsession._clone_node

        def clone_or_give_up(node: Any) -> None:
            try:
                clone(node)
            except Exception as error:
                self._dsession.report_line(f"cannot replace it: {error!r}")
                give_up(node)

        self._dsession._clone_node = clone_or_give_up


def check_names(config: pytest.Config, node: Any) -> None:
    """Raises a usage error if this xdist lacks a name that routing relies on."""
    dsession = config.pluginmanager.get_plugin("dsession")
    wanted = [(dsession, name) for name in _SESSION_NAMES] + [(node, name) for name in _NODE_NAMES]
    if missing := [name for owner, name in wanted if not hasattr(owner, name)]:
        raise pytest.UsageError(
            f"pytest-hwgate cannot work with this release of pytest-xdist, which has no "
            f"{', '.join(missing)}; upgrade pytest-hwgate, or install an earlier pytest-xdist"
        )
