"""What tests need to know about other pytest plugins."""

import pytest


def need_working_forked(project):
    """pytest-forked 1.7.5 fails every test under pytest 9.2, with or without this plugin."""
    project.write("plain.py", "def test_plain(): pass")
    if project.run("-p", "no:hwgate", "--forked", "plain.py").code:
        pytest.skip("pytest-forked does not work with this pytest")
