"""Renders a report as text for a terminal, as Markdown, or as an HTML page."""

import json
import re
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from ..text import plain
from .layout import Function, Limits, Reason, Report, Section, cut, shortened

_TERMINAL_LIMITS = Limits(lines=85, functions=10, reasons=4, rows=20)
_WIDEST_CELL = 60


def terminal_text(report: Report, verbose: bool) -> str:
    """With `verbose`, every list is whole and every case has its id."""
    shown = report if verbose else shortened(report, _TERMINAL_LIMITS)
    lines = list(_terminal_lines(shown, verbose))
    if lines != list(_terminal_lines(report, verbose=True)):
        lines += ["", "Add -v for the whole lists, with the id of every case."]
    return "\n".join(map(plain, lines))


def _terminal_lines(report: Report, verbose: bool) -> Iterator[str]:
    yield report.verdict
    yield from (f"  {note}" for note in report.notes)
    for section in report.sections:
        yield from _title(section.title)
        for heading, reasons, functions in section.blocks:
            yield heading
            yield from (f"  {reason}" for reason in reasons)
            for function in functions:
                yield f"    {function.label}"
                if verbose and len(function.cases) > 1:
                    yield from (f"      {case.test.id}" for case in function.cases)
    for table in report.tables:
        yield from _title(table.title)
        head = [table.head] if table.has_figures else []
        yield from aligned([*head, *table.rows], table.has_figures)


def _title(text: str) -> list[str]:
    return ["", f"-- {text} --"]


def aligned(rows: Sequence[Sequence[str]], has_figures: bool = False) -> list[str]:
    """An overlong cell pushes its own row aside, and no other."""
    rows = [[plain(cell) for cell in row] for row in rows]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_CELL), default=0)
        for column in zip(*rows, strict=True)
    ]
    return [
        "  ".join(
            cell.rjust(width) if place and has_figures else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


# GitHub drops a job summary of more than 1 MiB.
_MARKDOWN_LIMITS = Limits(lines=250, functions=30, reasons=8, rows=100)
_MOST_IDS = 8
_LONGEST_TEXT = 300


def markdown(report: Report) -> str:
    return "\n".join(_markdown_lines(shortened(report, _MARKDOWN_LIMITS))) + "\n"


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


def _markdown_lines(report: Report) -> Iterator[str]:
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


class _History(NamedTuple):
    """All that the page knows of a test, but for its id. Many tests share one."""

    subject: str
    reasons: tuple[Reason, ...]
    ran: tuple[bool | None, ...]
    is_module: bool


def html(report: Report, appendix: Sequence[Section]) -> str:
    """One self-contained page. Its script does the counting, to follow the search."""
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
