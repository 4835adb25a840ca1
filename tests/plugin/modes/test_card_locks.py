"""The order in which cards are locked, which is what keeps two runs from a deadlock."""

import contextlib
import itertools

import pytest

from pytest_hwgate.plugin.modes import card_locks

CARDS = ("card-1", "card-2", "card-3")


class WouldWait(Exception):
    pass


def give_up(file):
    raise WouldWait(file.stem)


@contextlib.contextmanager
def locks_in(folder):
    locks = card_locks.CardLocks(folder)
    try:
        yield locks
    finally:
        locks.release()


def first_wait(folder, names):
    with locks_in(folder) as locks, pytest.raises(WouldWait) as wait:
        locks.acquire(names, True, give_up)
    return str(wait.value)


@pytest.mark.parametrize("busy", list(itertools.combinations(CARDS, 2)), ids="+".join)
def test_all_wait_for_the_same_card_first_however_they_name_them(tmp_path, monkeypatch, busy):
    monkeypatch.setattr(card_locks, "_PATIENCE", 0.01)
    with locks_in(tmp_path) as holder:
        holder.acquire(busy, True, give_up)
        orders = [*itertools.permutations(CARDS), [card_locks.ANY_CARD]]
        assert len({first_wait(tmp_path, names) for names in orders}) == 1
