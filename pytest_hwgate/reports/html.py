"""A report as one self-contained page. Its script does the counting, to follow the search."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .layout import Function, Reason, Report, Section


class _History(NamedTuple):
    """All that the page knows of a test, but for its id. Many tests share one."""

    subject: str
    reasons: tuple[Reason, ...]
    ran: tuple[bool | None, ...]
    is_module: bool


def html(report: Report, appendix: Sequence[Section]) -> str:
    histories: dict[_History, int] = {}

    def function_data(function: Function) -> list[object]:
        cases = []
        for test, subject, reasons, ran in function.cases:
            history = _History(subject, reasons, ran, test.result.collector)
            number = histories.setdefault(history, len(histories))
            cases.append((test.id[len(function.name) :], number))
        return [function.name, cases]

    def section_data(section: Section) -> dict[str, object]:
        blocks = [list(map(function_data, block.functions)) for block in section.blocks]
        return {"name": section.name, "look": section.look, "blocks": blocks}

    data = report._asdict() | {
        "sections": list(map(section_data, report.sections)),
        "appendix": list(map(section_data, appendix)),
        "tables": [
            table._replace(rows=()) if table.has_figures else table for table in report.tables
        ],
        "histories": list(histories),
    }
    # With no "<" in it, the data cannot end its script element.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return page.replace("{{data}}", embedded)
