"""Routes and the routing scheduler, without workers."""

from types import SimpleNamespace

import pytest

from pytest_hwgate.plugin.xdist.internals import check_names
from pytest_hwgate.plugin.xdist.routing import (
    ERRS,
    RUNS,
    SKIPS,
    Routes,
    WorkerForecast,
    WorkerTests,
)
from pytest_hwgate.plugin.xdist.scheduler import RoutingScheduler


def worker(dist="load", **levels):
    """Tests whose names start with the same letter are in one file."""
    files = sorted({name[0] for name in levels})
    forecast = WorkerForecast(
        has_plugin=True,
        levels=list(levels.values()),
        parents=[files.index(name[0]) for name in levels],
        ancestors=[[file] for file in files],
        files=files,
    )
    return WorkerTests(list(levels), forecast, dist)


def drain(routes, seat):
    return [[name for name, _ in unit] for unit in iter(lambda: routes.take(seat), [])]


def test_each_test_goes_where_it_gets_furthest_and_the_rarest_go_first():
    routes = Routes(
        {
            0: worker(anywhere=RUNS, big=SKIPS, faulty=ERRS, nowhere=SKIPS),
            1: worker(anywhere=RUNS, big=RUNS, faulty=SKIPS, nowhere=SKIPS),
        }
    )
    assert (routes.total, routes.count(0), routes.count(1)) == (4, 3, 3)
    assert drain(routes, 1) == [["big"], ["anywhere"], ["nowhere"]]
    assert drain(routes, 0) == [["faulty"]]


def test_file_stays_whole_unless_no_worker_can_run_all_of_it():
    routes = Routes(
        {
            0: worker("loadfile", a1=RUNS, a2=RUNS, b1=RUNS, b2=SKIPS),
            1: worker("loadfile", a1=RUNS, a2=SKIPS, b1=SKIPS, b2=RUNS),
        }
    )
    assert drain(routes, 1) == [["b2"]]
    assert drain(routes, 0) == [["a1", "a2"], ["b1"]]


def test_tests_of_a_lost_worker_are_stranded_until_one_like_it_comes():
    small, big = worker(x=SKIPS, y=RUNS), worker(x=RUNS, y=RUNS)
    routes = Routes({0: small, 1: big})
    routes.reroute({0: small}, routes.take(1))
    assert (routes.stranded, drain(routes, 0)) == ([("x", 0)], [["y"]])
    routes.reroute({0: small, 1: big})
    assert (routes.stranded, drain(routes, 1)) == ([], [["x"]])


class Node:
    _shutdown_sent = False

    def __init__(self):
        self.batches = []

    def send_runtest_some(self, indices):
        self.batches.append(indices)


@pytest.mark.parametrize(("seconds", "in_flight"), [(0.002, 100), (0.00001, 256), (5, 2)])
def test_batches_are_sized_by_time(seconds, in_flight):
    tests, node = worker(**{f"t{number}": RUNS for number in range(5000)}), Node()
    config = SimpleNamespace(getoption=lambda name: None)
    scheduler = RoutingScheduler(config, None, 1, lambda _: 0, lambda _: tests)
    scheduler.add_node(node)
    scheduler.add_node_collection(node, ())
    scheduler.schedule()
    scheduler.mark_test_complete(node, 0, seconds)
    assert sum(map(len, node.batches)) - 1 == in_flight


def test_xdist_without_a_name_that_we_use_is_refused():
    config = SimpleNamespace(pluginmanager=SimpleNamespace(get_plugin=lambda name: object()))
    with pytest.raises(pytest.UsageError, match=r"has no .*_clone_node.*upgrade pytest-hwgate"):
        check_names(config, Node())
