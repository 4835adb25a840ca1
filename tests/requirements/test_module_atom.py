"""The `module` atom."""

import json
import os

import pytest
from drivers import T4


def install(project, name, version, files, record=True, **extra):
    info = f"site/{name}-{version}.dist-info"
    project.write(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    for path, text in files.items():
        project.write(f"site/{path}", text)
    if record:
        project.write(f"{info}/RECORD", "".join(f"{path},,\n" for path in files))
    for file, text in extra.items():
        project.write(f"{info}/{file.replace('_dot_', '.')}", text)
    project.env["PYTHONPATH"] = str(project.path / "site")


def modules(project, *specs, **options):
    return project.gate(*(f"requires_module({spec!r})" for spec in specs), **options)


def test_missing_is_a_skip(project):
    outcomes, run = modules(project, "gone", "gone.sub", "json.gone", "os.gone", "os.path", "json")
    assert outcomes == ["skipped"] * 4 + ["passed"] * 2
    assert "needs module gone; gone is not installed" in run.text


def test_failing_to_import_is_an_error(project):
    project.write("symbol.py", "raise ImportError('_C.so: undefined symbol: cuFoo')")
    project.write("dependent.py", "import gone")
    project.write("partial/__init__.py", "import partial._C")
    project.write("quitter.py", "raise SystemExit(0)")
    project.write("skipper.py", "import pytest\npytest.importorskip('gone')")
    names = ["symbol", "symbol", "dependent", "partial._C", "quitter", "skipper"]
    outcomes, run = modules(project, *names, args=["--hw-broken=skip"])
    assert outcomes == ["error"] * 6
    assert "undefined symbol: cuFoo" in run.text
    assert 'dependent.py", line 1' in run.text
    assert f"pytest_hwgate{os.sep}" not in run.text


def test_warning_on_import_is_no_fault(project):
    project.write("old.py", "import warnings\nwarnings.warn('old', DeprecationWarning)")
    assert modules(project, "old", args=["-Werror"])[0] == ["passed"]


def test_stray_folder_is_not_the_package_but_an_installed_namespace_is(project):
    project.write("triton/notes.py", "")
    install(project, "nvidia_cublas", "12.8.4", {"nvidia/cublas/lib/libcublas.so": ""})
    outcomes, _ = modules(project, "triton", "nvidia.cublas>=12.8", "nvidia.cudnn")
    assert outcomes == ["skipped", "passed", "skipped"]


def test_module_without_a_version_has_that_of_its_distribution(project):
    install(project, "cupy_cuda12x", "13.4.0", {"cupy/__init__.py": ""})
    install(project, "cupy", "1.0", {"something_else.py": ""})
    install(project, "debian", "2.0", {"legacy.py": ""}, record=False, top_level_dot_txt="legacy")
    project.write("loose.py", "__version__ = '3.1'")
    outcomes, run = modules(project, "cupy >= 13, <14", "cupy>=14", "legacy==2.0", "loose~=3.0")
    assert outcomes == ["passed", "skipped", "passed", "passed"]
    assert "needs module cupy>=14; cupy is 13.4.0" in run.text


def test_checkout_does_not_get_the_version_of_the_copy_that_it_shadows(project):
    install(project, "kernels", "1.0", {"kernels/__init__.py": ""})
    project.write("kernels/__init__.py", "__version__ = '2.0'")
    assert modules(project, "kernels>=2")[0] == ["passed"]


def test_editable_install_under_another_name(project):
    source = project.write("clone/src/flash/__init__.py", "").parents[1]
    origin = json.dumps({"url": source.parent.as_uri(), "dir_info": {"editable": True}})
    install(project, "flash_kit", "4.2", {"flash.pth": f"{source}\n"}, direct_url_dot_json=origin)
    project.env["PYTHONPATH"] += f"{os.pathsep}{source}"
    assert modules(project, "flash==4.2")[0] == ["passed"]


def test_version_that_cannot_be_compared_is_an_error(project):
    project.write("plain.py", "")
    project.write("odd.py", "__version__ = 'nightly'")
    assert modules(project, "plain>=1", "odd>=1", "odd")[0] == ["error", "error", "passed"]


def test_pre_release_is_older_than_its_release_and_gets_a_hint(project):
    project.write("framework.py", "__version__ = '2.5.0a0+git9f17037'")
    specs = [">=2.5", "<2.5", ">=2.5.0.dev0", ">=2.4"]
    outcomes, run = modules(project, *(f"framework{spec}" for spec in specs))
    assert outcomes == ["skipped", "passed", "passed", "passed"]
    assert "'>=2.5.0.dev0' would admit it" in run.text


@pytest.mark.parametrize("version", ["2.5.0+cu128", "2.5.0.post1", "2.5.0rc1"])
def test_opposite_comparisons_never_both_fail(project, version):
    project.write("framework.py", f"__version__ = {version!r}")
    outcomes, _ = modules(project, *(f"framework{sign}2.5" for sign in ("<", ">=", "<=", ">")))
    assert sorted(outcomes[:2]) == sorted(outcomes[2:]) == ["passed", "skipped"]


def test_import_waits_for_the_first_test_that_needs_it_and_for_its_hardware(project):
    project.cuda(T4)
    project.write("heavy.py", "")
    project.suite("""
        import sys

        @pytest.mark.requires_module("heavy")
        @pytest.mark.requires_cuda_compute_version(9)
        def test_without_hardware(): pass

        def test_before(): assert "heavy" not in sys.modules

        @pytest.mark.requires_module("json", "heavy")
        def test_needs_it(): assert "heavy" in sys.modules
    """)
    assert list(project.run().outcomes.values()) == ["skipped", "passed", "passed"]


def test_folder_of_tests_is_not_the_package_and_must_not_hide_it(project):
    project.write("triton/__init__.py", "")
    project.write("triton/test_kernels.py", "")
    assert modules(project, "triton")[0] == ["skipped"]
    install(project, "triton", "3.3", {"triton/__init__.py": "__version__ = '3.3'"})
    assert modules(project, "triton")[0] == ["error"]


def test_extension_built_for_another_python_is_an_error(project):
    project.write("kernels/__init__.py", "")
    project.write("kernels/_C.cpython-27m-x86_64-linux-gnu.so", "")
    outcomes, run = modules(project, "kernels._C")
    assert outcomes == ["error"]
    assert "another Python" in run.text


def test_module_that_one_test_hides_is_there_for_the_next(project):
    project.write("kernels.py", "")
    project.suite("""
        import sys

        def test_fallback(monkeypatch):
            monkeypatch.setitem(sys.modules, "kernels", None)
            assert not hw.meets(hw.module("kernels"))

        @pytest.mark.requires_module("kernels")
        def test_later(): pass
    """)
    assert len(project.run().named("passed")) == 2


def test_distributions_name_is_an_error_that_offers_the_import_name(project):
    install(project, "PyKit", "6.0", {"kit/__init__.py": "", "kit/io.py": "", "_kit.py": ""})
    install(project, "wire", "5.0", {"corp/wire/__init__.py": "", "corp/_fast/codec.so": ""})
    install(project, "linked", "1.0", {"__editable___linked.py": ""}, top_level_dot_txt="lnk")
    install(project, "Colours", "2.19", {"colours/__init__.py": "", "colours/lexers.py": ""})
    names = ["Colours", "Colours.lexers", "pykit>=6", "wire", "linked"]
    outcomes, run = modules(project, *names, args=["--hw-broken=skip"])
    assert outcomes == ["error"] * 5
    for offered in ("colours", "kit", "corp.wire", "lnk"):
        assert f"not an import name (did you mean {offered!r}?)" in run.text


def test_distributions_name_with_a_hyphen_gets_the_same_offer(project):
    install(project, "scikit_kit", "1.4", {"skkit/__init__.py": ""})
    _, run = modules(project, "scikit-kit>=1")
    assert run.code != 0
    assert "did you mean 'skkit'?" in run.text


def test_distribution_with_no_other_module_to_offer_is_a_skip(project):
    install(project, "toolkit", "13.0", {"../bin/tool": ""})
    install(project, "kernels", "1.0", {"kernels.py": "", "kernels_cli.py": ""})
    project.write("conftest.py", "import sys\nsys.modules['kernels'] = None")
    assert modules(project, "toolkit", "kernels")[0] == ["skipped"] * 2


@pytest.mark.parametrize("in_metadata", ["0.0.0", "", "2.1"])
def test_modules_own_version_comes_before_the_metadata(project, in_metadata):
    install(project, "kern", in_metadata, {"kern/__init__.py": "__version__ = '2.8.3'"})
    assert modules(project, "kern>=2.5")[0] == ["passed"]


def test_placeholder_from_a_conftest_is_not_the_package(project):
    install(project, "installed", "1.0", {"installed.py": ""})
    project.write("kernels/__init__.py", "")
    project.write(
        "conftest.py",
        """
        import importlib.machinery, sys, types
        from unittest import mock

        class Anything(types.ModuleType):
            def __getattr__(self, name): return self

        sys.modules["flash_attn"] = mock.MagicMock(__version__="2.7", __file__=__file__)
        sys.modules["anything"] = Anything("anything")
        sys.modules["spaced"] = types.SimpleNamespace(run=print)
        for name in ("empty", "dressed", "installed", "kernels._C"):
            sys.modules[name] = types.ModuleType(name)
        sys.modules["dressed"].__spec__ = importlib.machinery.ModuleSpec("dressed", None)
        sys.modules["dressed"].run = print
        """,
    )
    names = ["flash_attn>=2", "flash_attn.ops", "anything", "spaced", "empty", "dressed"]
    outcomes, run = modules(project, *names, "installed", "kernels._C", "kernels")
    assert outcomes == ["skipped"] * 8 + ["passed"]
    assert "needs module flash_attn.ops; sys.modules['flash_attn'] is a placeholder" in run.text


def test_modules_that_a_real_package_makes_by_hand_are_no_placeholders(project):
    project.write("callable_.py", "import sys\nclass Api: pass\nsys.modules[__name__] = Api()")
    project.write(
        "native.py",
        """
        import sys, types
        ops = sys.modules["native.ops"] = types.ModuleType("native.ops")
        ops.add = sum
        """,
    )
    project.write("conftest.py", "import callable_, native")
    assert modules(project, "callable_", "native.ops", "sys")[0] == ["passed"] * 3


def test_module_that_one_test_mocks_is_real_for_the_next(project):
    project.write("kernels.py", "")
    project.suite("""
        import sys
        from unittest import mock

        @pytest.mark.requires_module("kernels")
        def test_before(): pass

        def test_mocked(monkeypatch):
            monkeypatch.setitem(sys.modules, "kernels", mock.Mock())
            assert not hw.meets(hw.module("kernels"))

        @pytest.mark.requires_module("kernels")
        def test_later(): pass
    """)
    assert len(project.run().named("passed")) == 3
