"""What every report is made of, whether it is shown in a terminal, as Markdown or as a page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from ..text import counted
from .record import Test

# How a page colours a section. Its table counts "failing" and "allowed" tests under "nowhere", and
# leaves "neutral" ones out.
type Look = Literal["failing", "allowed", "passing", "neutral"]


class Reason(NamedTuple):
    """What became of a test in one place, such as "skipped", "t4" and "needs CUDA ..."."""

    fate: str
    place: str = ""
    why: str = ""


class ListedTest(NamedTuple):
    """A test that a report lists. It goes under a heading for its `subject`."""

    test: Test
    subject: str
    reasons: tuple[Reason, ...]
    ran: tuple[bool | None, ...] = ()  # On each machine; None where it was not collected.


class Function(NamedTuple):
    """One line of a report: the listed cases of a test function."""

    name: str
    cases: Sequence[ListedTest]

    @property
    def label(self) -> str:
        if len(self.cases) == 1:
            return self.cases[0].test.id
        return f"{self.name} ({len(self.cases):,} cases)" if self.cases else self.name


class Block(NamedTuple):
    """Functions that have their subjects and their reasons in common."""

    heading: str
    reasons: Sequence[str]
    functions: Sequence[Function]


class Section(NamedTuple):
    """A titled list of tests."""

    name: str
    tally: str
    blocks: Sequence[Block]
    look: Look

    @property
    def title(self) -> str:
        return f"{self.name}: {self.tally}"


class Table(NamedTuple):
    """A titled table. The first column names the row."""

    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    has_figures: bool = False


class Report(NamedTuple):
    """Its parts, in the order in which they are shown."""

    verdict: str
    is_green: bool
    notes: Sequence[str] = ()
    sections: Sequence[Section] = ()
    tables: Sequence[Table] = ()


class Limits(NamedTuple):
    """How much of each long list is shown. The rest becomes a count."""

    lines: int  # For all sections together.
    functions: int  # For each block.
    reasons: int
    rows: int


_MOST_SUBJECTS = 3


def tally(entries: Iterable[ListedTest]) -> str:
    """Such as "3 tests and 1 module"."""
    kinds = Counter(entry.test.result.collector for entry in entries)
    counts = ((kinds[False], "test"), (kinds[True], "module"))
    return " and ".join(counted(count, noun) for count, noun in counts if count)


def section(name: str, entries: Sequence[ListedTest], look: Look = "neutral") -> Section:
    """Each function is in one block, and the largest block comes first."""
    cases: dict[str, list[ListedTest]] = defaultdict(list)
    for entry in entries:
        cases[entry.test.function].append(entry)
    alike: dict[object, list[Function]] = defaultdict(list)
    for function, own in cases.items():
        likeness = frozenset((case.subject, case.reasons) for case in own)
        alike[likeness].append(Function(function, own))
    ordered = sorted(alike.values(), key=lambda block: -len(_cases(block)))
    return Section(name, tally(entries), list(map(_block, ordered)), look)


def _cases(functions: Iterable[Function]) -> list[ListedTest]:
    return [case for function in functions for case in function.cases]


def _block(functions: Sequence[Function]) -> Block:
    cases = _cases(functions)
    subjects = Counter(case.subject for case in cases)
    texts = [
        f"{subject} ({count:,})" if len(subjects) > 1 else subject
        for subject, count in subjects.most_common(_MOST_SUBJECTS)
    ]
    if len(subjects) > _MOST_SUBJECTS:
        texts.append(f"and {len(subjects) - _MOST_SUBJECTS:,} more")
    reasons: Counter[Reason] = Counter()
    for shared, count in Counter(case.reasons for case in cases).items():
        reasons.update(dict.fromkeys(shared, count))
    return Block(f"{tally(cases)}: {'; '.join(texts)}", reason_lines(reasons), functions)


def reason_lines(counts: Mapping[Reason, int]) -> list[str]:
    """Such as "8 skipped on t4, l4: needs ...". Those that explain something come first."""
    places: dict[tuple[int, str, str], list[str]] = defaultdict(list)
    for (fate, place, why), count in counts.items():
        places[count, fate, why] += filter(None, [place])
    ordered = sorted(places.items(), key=lambda line: (not line[0][2], -line[0][0]))
    return [
        f"{count:,} {fate}{' on ' if names else ''}{', '.join(names)}{': ' if why else ''}{why}"
        for (count, fate, why), names in ordered
    ]


def shortened(report: Report, limits: Limits) -> Report:
    """Where something is left out, a line counts it."""
    sections: list[Section] = []
    room = limits.lines
    # The first section matters most, so it gets all that the others leave of their quarter each.
    for place, whole in reversed(list(enumerate(report.sections))):
        lines = limits.lines // 4 if place else room
        shown = _cut_blocks(whole.blocks, limits._replace(lines=lines))
        sections.insert(0, whole._replace(blocks=shown))
        room -= sum(map(_length, shown))
    tables = [table._replace(rows=_cut_rows(table, limits.rows)) for table in report.tables]
    notes = cut(report.notes, limits.rows, "note")
    return report._replace(notes=notes, sections=sections, tables=tables)


def cut(lines: Sequence[str], most: int, noun: str) -> Sequence[str]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], f"and {counted(len(lines) - most, f'more {noun}')}"]


def _cut_blocks(blocks: Sequence[Block], limits: Limits) -> list[Block]:
    shown: list[Block] = []
    for place, (heading, reasons, functions) in enumerate(blocks):
        if len(functions) > limits.functions + 1:
            rest = Function(_more(functions[limits.functions :]), ())
            functions = [*functions[: limits.functions], rest]
        short = Block(heading, cut(reasons, limits.reasons, "reason"), functions)
        if sum(map(_length, [*shown, short])) > limits.lines:
            hidden = [function for block in blocks[place:] for function in block.functions]
            return [*shown, Block(_more(hidden), (), ())]
        shown.append(short)
    return shown


def _length(block: Block) -> int:
    return 1 + len(block.reasons) + len(block.functions)


def _more(functions: Sequence[Function]) -> str:
    cases = _cases(functions)
    if all(case.test.result.collector for case in cases):
        return f"and {counted(len(cases), 'more module')}"
    return f"and {counted(len(functions), 'more function')} ({tally(cases)})"


def _cut_rows(table: Table, most: int) -> list[Sequence[str]]:
    names = cut([row[0] for row in table.rows], most, table.head[0])
    if len(names) == len(table.rows):
        return list(table.rows)
    return [*table.rows[:most], [names[-1], *[""] * (len(table.head) - 1)]]
