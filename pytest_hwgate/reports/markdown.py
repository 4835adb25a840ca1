"""A report as Markdown, for a CI job's summary."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape

from ..text import plain
from .layout import Function, Limits, Report, cut, shortened

# GitHub drops a job summary of more than 1 MiB.
_LIMITS = Limits(lines=250, functions=30, reasons=8, rows=100)
_MOST_IDS = 8
_LONGEST_TEXT = 300


def markdown(report: Report) -> str:
    return "\n".join(_lines(shortened(report, _LIMITS))) + "\n"


def _brief(text: str) -> str:
    text = plain(text)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."


def _code(text: str) -> str:
    """Nothing in a code span is markup, a link or a mention."""
    text = _brief(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " if "`" in text else ""
    return f"{fence}{space}{text}{space}{fence}" if text else ""


def _function(function: Function) -> str:
    if len(function.cases) < 2:
        return _code(function.label)
    ids = cut([case.test.id for case in function.cases], _MOST_IDS, "case")
    label, *cases = (f"<code>{escape(_brief(text))}</code>" for text in (function.label, *ids))
    # It starts the list item, so it is an HTML block, in which nothing is read as Markdown.
    return f"<details><summary>{label}</summary>{'<br>'.join(cases)}</details>"


def _lines(report: Report) -> Iterator[str]:
    yield f"## Hardware coverage {report.verdict}\n"
    yield from (f"- {_code(note)}" for note in report.notes)
    for section in report.sections:
        yield f"\n### {section.title}"
        for heading, reasons, functions in section.blocks:
            yield f"\n**{_code(heading)}**\n"
            yield from (f"> {_code(reason)}  " for reason in reasons)
            yield ""
            yield from (f"- {_function(function)}" for function in functions)
    for table in report.tables:
        yield f"\n### {table.title}\n"
        head, *rows = (
            [_code(cell).replace("|", "\\|") for cell in row] for row in (table.head, *table.rows)
        )
        for cells in (head, ["---"] * len(head), *rows):
            yield f"| {' | '.join(cells)} |"
