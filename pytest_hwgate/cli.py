"""The `hwgate` command."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from .errors import InputError
from .files import descriptor_of, matching_files, write_atomically
from .profiles import profile_text
from .reports.coverage import Coverage, Policy
from .reports.diff import diff_report
from .reports.machines import machine_lines
from .reports.merged import coverage_report, covered_section
from .reports.record import Record
from .reports.record_reader import joined, read_records, record_names
from .reports.rendering import html, markdown, terminal_text
from .requirements.runner_check import checks_of
from .settings import Given, Settings, look_up
from .testbed import real_testbed
from .text import plain

_BAD_INPUT = 2  # As argparse's own.


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="hwgate", description="Hardware-gated test selection.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    detect = commands.add_parser("detect", help="describe this machine")
    detect.add_argument(
        "--json", action="store_true", help="print a profile, for --hw-as and --hw-fleet"
    )
    detect.add_argument("--targets", "--hw-targets", metavar="LIST", help="probe only these kinds")
    detect.add_argument(
        "--timeout", "--hw-timeout", metavar="SECONDS", help="each driver's deadline (default: 30)"
    )
    detect.add_argument(
        "--require",
        "--hw-require",
        action="append",
        default=[],
        metavar="REQ",
        help="exit with 1 unless the machine meets this; may be repeated",
    )
    detect.set_defaults(run=_detect)

    merge = commands.add_parser("merge", help="list the gated tests that ran on no machine")
    merge.add_argument("records", nargs="+", type=Path, metavar="RECORD", help="from --hw-json")
    merge.add_argument("--html", type=Path, metavar="PATH", help="also write one HTML page")
    merge.add_argument("--markdown", type=Path, metavar="PATH", help="also write Markdown")
    merge.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="GLOB",
        help="a known gap, by test id or requirement; * and ? are wildcards; may be repeated",
    )
    merge.add_argument(
        "--allow-reason",
        action="append",
        default=[],
        metavar="GLOB",
        help="known gaps, by a skip reason that is not a gate's own; may be repeated",
    )
    merge.add_argument("--all", action="store_true", help="any test that ran nowhere is a gap")
    merge.set_defaults(run=_merge)

    diff = commands.add_parser("diff", help="compare the ids and outcomes of two runs")
    diff.add_argument(
        "before",
        type=Path,
        metavar="BEFORE",
        help="a record, or a folder or pattern of a run's shards",
    )
    diff.add_argument("after", type=Path, metavar="AFTER", help="another")
    diff.set_defaults(run=_diff)

    for command in (merge, diff):
        command.add_argument("-v", "--verbose", action="store_true", help="list every test's id")

    options = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.disable()  # It would search millions of tests for cycles, again for each record.
    try:
        text, code = options.run(options)
    except InputError as error:
        print(f"hwgate: error: {error}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return 130
    finally:
        gc.enable()
    try:
        print(text, end="\n" if text else "", flush=True)
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return int(code)


def _detect(options: argparse.Namespace) -> tuple[str, int]:
    given = {"targets": options.targets, "timeout": options.timeout}
    with real_testbed(Settings(look_up(given.get, option_prefix="--"))) as testbed:
        checks = checks_of(Given(options.require, "--require"), testbed.vocabulary, testbed.machine)
        runtimes = testbed.machine.runtimes()
        results = [check.result(testbed.evidence()) for check in checks]
    remarks: list[str] = []
    for check, (is_met, lines) in zip(checks, results, strict=True):
        remarks += map(plain, [check.headline(is_met), *(f"  {line}" for line in lines)])
    code = int(not all(is_met for is_met, _ in results))
    if not options.json:
        return "\n".join([*machine_lines(runtimes), *remarks]), code
    sys.stderr.writelines(f"{line}\n" for line in remarks)
    return profile_text(runtimes), code


def _merge(options: argparse.Namespace) -> tuple[str, int]:
    paths = matching_files(options.records)
    outputs = [path for path in (options.html, options.markdown) if path]
    taken = set(map(os.path.realpath, paths))
    for path in outputs:
        if os.path.realpath(path) in taken or path.suffix.lower() == ".json":
            raise InputError(f"will not write a report over {path}; give it a path of its own")
        taken.add(os.path.realpath(path))
    coverage = Coverage(
        read_records(paths), Policy(options.all, options.allow, options.allow_reason)
    )
    report = coverage_report(coverage)
    if options.html:
        write_atomically(options.html, html(report, covered_section(coverage)))
    if options.markdown:
        write_atomically(options.markdown, markdown(report))
    # A second report on standard output would spoil the first.
    is_printed = 1 in map(descriptor_of, outputs)
    return "" if is_printed else terminal_text(report, options.verbose), 0 if report.is_green else 1


def _diff(options: argparse.Namespace) -> tuple[str, int]:
    sides = [options.before, options.after]
    report = diff_report(*map(_whole_run, sides, record_names(sides), strict=True))
    return terminal_text(report, options.verbose), 0 if report.is_green else 1


def _whole_run(pattern: Path, name: str) -> Record:
    return reduce(joined, read_records(matching_files([pattern])))._replace(name=name)
