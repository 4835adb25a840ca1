"""Reads and writes run records for tests, and reads `hwgate merge`'s output."""

import re

from drivers import H100, T4

from pytest_hwgate.reports.record import Record, Result, Test
from pytest_hwgate.reports.record_reader import read_records
from pytest_hwgate.reports.record_writer import record_text


def entries(project, name="record.json"):
    return next(read_records([project.path / name])).tests


def outcomes(project, name="record.json"):
    """By the test's name, without its file."""
    return {t.id.rpartition("::")[2]: t.result.outcome for t in entries(project, name)}


def write_record(project, name, results, **head):
    """`results` maps each id to an outcome, or to the fields of a result."""
    tests = []
    for nodeid, fields in results.items():
        result = Result(fields) if isinstance(fields, str) else Result(*fields)
        tests.append(Test(nodeid, nodeid.partition("[")[0], result, "[*]" if result.target else ""))
    project.write(f"{name}.json", record_text(Record([], tests, **head)))


def listed(text, title="(?:Ran|Would run) on no machine"):
    """The ids in one section of a report that was made with -v."""
    section = re.search(rf"^-- {title}: .*?$(.*?)(?=^-- |\Z)", text, re.M | re.S)
    lines = re.findall(r"^    +(.+)$", section[1], re.M) if section else []
    return {line for line in lines if not line.endswith(" cases)")}


def nowhere(project, *records, args=()):
    """The names of the tests and modules that a merge of these records lists."""
    run = project.hwgate("merge", "-v", *args, *(f"{name}.json" for name in records))
    names = {nodeid.rpartition("::")[2] for nodeid in listed(run.text)}
    assert run.code == (1 if names else 0)
    return names


def on_t4_then_h100(project, *args, between=lambda: None):
    """The names of the tests that the H100 job left out, and its run."""
    project.cuda(T4)
    project.run("--hw-json=t4.json", *args)
    between()
    project.cuda(H100)
    run = project.run("--hw-json=record.json", "--hw-covered-by=t4.json", *args)
    return {t.id.rpartition("::")[2] for t in entries(project) if t.result.covered_by}, run
