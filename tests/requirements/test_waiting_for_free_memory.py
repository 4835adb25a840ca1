"""`free_memory=` on a card that had enough earlier in the run."""

import pytest

PROBE = """
    from pathlib import Path

    def devices(): return [{"type": "gpu", "total_memory": 80 * 2**30, "identity": "a"}]

    def free(identity):
        figures = Path(__file__).with_name("free").read_text().split()
        Path(__file__).with_name("free").write_text(" ".join(figures[1:] or figures))
        return int(figures[0]) * 2**30
"""
CONFTEST = """
    def pytest_hwgate_register(registry):
        registry.add_kind("card", "card.py:devices", free_memory="card.py:free")
"""
SUITE = """
    from pathlib import Path
    NEEDED = "card(free_memory='60GiB')"

    def test_fills(): Path("free").write_text({!r})

    @pytest.mark.requires_hw(NEEDED)
    def test_marked(): pass
    def test_in_body(): hw.require(NEEDED)

    @pytest.mark.requires_card(free_memory="75GiB")
    def test_never_fitted(): pass
"""


@pytest.fixture
def card(project):
    project.write("card.py", PROBE)
    project.write("conftest.py", CONFTEST)
    project.write("free", "70")
    return project


def test_memory_that_comes_back_late_is_waited_for(card):
    card.suite(SUITE.format("10 10 70"))
    assert list(card.run().outcomes.values()) == ["passed", "passed", "passed", "skipped"]


def test_memory_that_stays_taken_is_an_error(card):
    card.suite(SUITE.format("10"))
    run = card.run()
    assert list(run.outcomes.values()) == ["passed", "error", "failed", "skipped"]
    assert "had enough earlier in this run" in run.text
    assert "torch.cuda.empty_cache()" in run.text
