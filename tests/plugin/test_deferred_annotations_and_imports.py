"""Suites whose annotations name what only a type checker imports, or that use `lazy import`."""

import sys

import pytest

lazy_imports = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs the lazy keyword")


def test_annotations_are_never_evaluated(project):
    project.write(
        "conftest.py",
        """
        import pytest_hwgate as hw

        @hw.fact
        def has_kernel(dtype: torch.dtype) -> Answer:
            return dtype == "fp16"

        def pytest_hwgate_register(registry):
            registry.add_fact(has_kernel)
        """,
    )
    project.suite(
        """
        def is_narrow(dtype: torch.dtype): return dtype == "fp8"

        @pytest.mark.parametrize("dtype", ["fp16", "fp8"])
        @pytest.mark.requires_cuda(when=is_narrow)
        def test_when(dtype): pass

        @pytest.mark.requires_has_kernel("fp16")
        def test_met(): pass

        @pytest.mark.requires_hw("has_kernel('fp8')")
        def test_unmet(): pass

        @hw.gate(hw.cpu)
        def test_gate(tmp_path: Path) -> Nothing: pass
        """
    )
    run = project.run()
    assert run.named("passed") == ["test_when[fp16]", "test_met", "test_gate"]
    assert run.named("skipped") == ["test_when[fp8]", "test_unmet"]
    assert "requires_has_kernel(dtype, *, reason=None" in project.run("--markers").text


@lazy_imports
def test_our_names_can_be_imported_lazily(project):
    project.write(
        "test_suite.py",
        """
        import pytest
        lazy from pytest_hwgate import cpu, cuda, gate

        @pytest.mark.requires_hw(cuda)
        def test_cuda(): pass

        @gate(cpu)
        def test_cpu(): pass
        """,
    )
    assert project.run().outcomes == {"test_cuda": "skipped", "test_cpu": "passed"}


@lazy_imports
def test_lazily_imported_helper_gates_the_tests_that_use_it(project):
    project.write("kernels.py", "import pytest_hwgate as hw\nhw.require(hw.cuda)\nready = True")
    project.suite(
        """
        lazy import kernels
        def test_first(): assert kernels.ready
        def test_second(): assert kernels.ready
        def test_without(): pass
        """
    )
    run = project.run("--hw-json=cpu.json")
    assert run.named("skipped") == ["test_first", "test_second"]
    assert run.named("passed") == ["test_without"]
    merged = project.hwgate("merge", "cpu.json")
    assert merged.code == 1
    assert "test_second" in merged.text
