"""Tells --junitxml's report which devices the run had, and of a guard that failed."""

from __future__ import annotations

from collections.abc import Mapping

import pytest

from .pytest_internals import junit_writer


def add_properties(config: pytest.Config, devices: Mapping[str, str], profile: str | None) -> None:
    if writer := junit_writer(config):
        for name, value in {**({"simulated": profile} if profile else {}), **devices}.items():
            writer.add_global_property(f"hwgate.{name}", value)


def report_error(config: pytest.Config, name: str, message: str) -> None:
    if writer := junit_writer(config):
        writer.pytest_collectreport(pytest.CollectReport(name, "failed", message, []))
