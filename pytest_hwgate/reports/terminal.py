"""A report as lines of plain text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..text import plain
from .layout import Limits, Report, shortened

_LIMITS = Limits(lines=85, functions=10, reasons=4, rows=20)
_WIDEST_CELL = 60


def terminal_text(report: Report, verbose: bool) -> str:
    """With `verbose`, every list is whole and every case has its id."""
    shown = report if verbose else shortened(report, _LIMITS)
    lines = list(_lines(shown, verbose))
    if lines != list(_lines(report, verbose=True)):
        lines += ["", "Add -v for the whole lists, with the id of every case."]
    return "\n".join(map(plain, lines))


def _lines(report: Report, verbose: bool) -> Iterator[str]:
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
