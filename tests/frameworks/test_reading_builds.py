"""Reading what PyTorch and JAX were built for."""

import json
import os

import pytest
from drivers import H100
from frameworks import use_real_frameworks

READ = """
import json, sys
from pytest_hwgate.frameworks import {0}
build = {0}.read_build()
assert not {{"torch", "jax", "jaxlib", "libtpu", "jax_plugins"}} & sys.modules.keys()
print(json.dumps(build and build._asdict()))
"""
NEVER = "raise SystemExit('imported')"


@pytest.fixture
def read(project):
    """Sees the project's folder, and no framework that this Python may have."""
    for name in ("JAX_PLATFORMS", "TPU_LIBRARY_PATH", "PJRT_NAMES_AND_LIBRARY_PATHS"):
        project.env.pop(name, None)
    hide = "import sys, pytest_hwgate.frameworks.jax\n"
    hide += "sys.path[:] = [path for path in sys.path if '-packages' not in path]\n"
    return lambda name, **env: json.loads(
        project.python("-c", hide + READ.format(name), **env).text
    )


def torch_version(version, **toolkits):
    lines = [f"{name}: Optional[str] = {value!r}" for name, value in toolkits.items()]
    return "\n".join(["from typing import Optional", f"__version__ = {version!r}", *lines])


@pytest.mark.parametrize(
    ("source", "toolkits", "lacks"),
    [
        (torch_version("2.13.0+cpu", cuda=None, hip=None, xpu=None), {}, "cuda rocm xpu"),
        (torch_version("2.14.1", cuda="13.0", hip=None, xpu=None), {"cuda": "13.0"}, "rocm xpu"),
        (torch_version("2.5.1", cuda=None, hip="6.2.41133-dd7f957"), {"rocm": "6.2.41133"}, "cuda"),
        (
            torch_version("2.9", cuda=None, hip=None, xpu="20250201"),
            {"xpu": "20250201"},
            "cuda rocm",
        ),
        ("\ufeff__version__ = '1.13.1'\r\ncuda = '11.7'\r\nhip = None", {"cuda": "11.7"}, "rocm"),
        ("cuda = None\nif found():\n    cuda = '12.8'\nhip = detect()\nxpu = ''", {}, ""),
        ("cuda = None\n)", {}, ""),
        ("cuda = None\0", {}, ""),
        (None, {}, ""),
    ],
    ids=["cpu", "cuda", "rocm", "xpu", "old", "computed", "malformed", "binary", "missing"],
)
def test_torch(project, read, source, toolkits, lacks):
    project.write("torch/__init__.py", NEVER)
    if source:
        (project.path / "torch/version.py").write_bytes(source.encode())
    build = read("torch")
    assert (build["toolkits"], list(build["lacks"])) == (toolkits, lacks.split())


@pytest.mark.parametrize("name", ["torch", "jax"])
@pytest.mark.parametrize("stray", ["README", "{}/version.py", "{}/test_ops.py", "{}.py"])
def test_a_stray_folder_is_not_an_install(project, read, name, stray):
    project.write(stray.format(name), "cuda = None")
    assert read(name) is None


@pytest.fixture
def jax(project):
    project.write("jax/__init__.py", NEVER)
    project.write("jax/version.py", "_version = '0.9.3'\n_release_version: str = '0.9.2'")
    project.write("jaxlib/__init__.py", NEVER)
    return project


CUDA_12, CUDA_13, ROCM_60, UNKNOWN = (
    f"jax_plugins/{name}/__init__.py"
    for name in ("xla_cuda12", "xla_cuda13", "xla_rocm60", "other")
)


@pytest.mark.parametrize(
    ("files", "env", "toolkits", "lacks"),
    [
        ([], {}, {}, "cuda rocm tpu"),
        ([CUDA_13], {}, {"cuda": "13"}, "rocm tpu"),
        ([CUDA_12, CUDA_13], {}, {"cuda": "12"}, "rocm tpu"),
        ([ROCM_60], {}, {"rocm": "6"}, "cuda tpu"),
        (["jax_plugins/xla_cuda12/left_behind"], {}, {}, "cuda rocm tpu"),
        (["jaxlib/cuda/_solver.so"], {}, {}, "rocm tpu"),
        ([UNKNOWN], {}, {}, ""),
        (["libtpu/__init__.py"], {}, {}, "cuda rocm"),
        (["lib/libtpu.so"], {"LD_LIBRARY_PATH": "lib"}, {}, "cuda rocm"),
        ([], {"TPU_LIBRARY_PATH": "libtpu.so"}, {}, "cuda rocm"),
        ([], {"PJRT_NAMES_AND_LIBRARY_PATHS": f"rocm{os.pathsep}plugin.so"}, {}, "cuda tpu"),
        ([CUDA_12], {"JAX_PLATFORMS": ""}, {"cuda": "12"}, "rocm tpu"),
        ([CUDA_12], {"JAX_PLATFORMS": "cpu"}, {}, "cuda rocm tpu"),
        ([CUDA_12], {"JAX_PLATFORMS": "cuda"}, {"cuda": "12"}, "cpu rocm tpu"),
        ([CUDA_12], {"JAX_PLATFORMS": "gpu,cpu"}, {"cuda": "12"}, "rocm tpu"),
        # JAX refuses to start under these. Tests must run, and say so.
        ([CUDA_12], {"JAX_PLATFORMS": "cdua"}, {"cuda": "12"}, "rocm tpu"),
        ([], {"JAX_PLATFORMS": "cuda"}, {}, "cpu rocm tpu"),
        ([], {"JAX_PLATFORMS": "gpu"}, {}, "cuda rocm tpu"),
    ],
)
def test_jax(jax, read, files, env, toolkits, lacks):
    for name in files:
        jax.write(name, NEVER)
    build = read("jax", **env)
    assert (build["toolkits"], sorted(build["lacks"])) == (toolkits, lacks.split())


def test_jax_plugin_known_by_its_entry_point_alone(jax, read):
    jax.write("plugin-1.dist-info/METADATA", "Name: plugin\nVersion: 1")
    jax.write("plugin-1.dist-info/entry_points.txt", "[jax_plugins]\na = elsewhere.xla_cuda12")
    assert read("jax")["toolkits"] == {"cuda": "12"}


def test_jax_says_why(jax, read):
    assert read("jax")["lacks"]["cuda"] == "JAX 0.9.2 has no CUDA plugin"
    jax.write(CUDA_12, NEVER)
    assert "JAX_PLATFORMS=cpu" in read("jax", JAX_PLATFORMS="cpu")["lacks"]["cuda"]


@pytest.mark.real_software
def test_real_pytorch_agrees(project):
    use_real_frameworks(project, torch="cuda")
    build = json.loads(project.python("-c", READ.format("torch")).text)
    own = "import torch as t; print(t.__version__, t.cuda._is_compiled(), t.xpu._is_compiled(), "
    own += "t._C._cuda_getCompiledVersion())"
    version, *compiled, toolkit = project.python("-c", own).stdout.split()
    assert compiled == ["True", "False"]
    assert build["toolkits"] == {"cuda": f"{int(toolkit) // 1000}.{int(toolkit) % 1000 // 10}"}
    assert build["lacks"] == {
        kind.lower(): f"PyTorch {version} is built without {kind}" for kind in ("ROCm", "XPU")
    }


@pytest.mark.real_software
def test_real_cpu_wheels_file_rules_out_every_toolkit(project):
    use_real_frameworks(project)
    build = json.loads(project.python("-c", READ.format("torch")).text)
    version = project.python("-c", "import torch; print(torch.__version__)").stdout.strip()
    assert version.endswith("+cpu")
    assert (build["toolkits"], build["archs"]) == ({}, [])
    assert build["lacks"] == {
        kind.lower(): f"PyTorch {version} is built without {kind}"
        for kind in ("CUDA", "ROCm", "XPU")
    }


@pytest.mark.real_software
def test_real_jax_agrees(project):
    use_real_frameworks(project)
    build = json.loads(project.python("-c", READ.format("jax"), JAX_PLATFORMS="").text)
    own = "import jax, jax._src.xla_bridge as b; jax.devices(); "
    own += "print(jax.__version__, b.get_tpu_library_path(), *sorted(b._backend_factories))"
    version, libtpu, *backends = project.python("-c", own).stdout.split()
    # The proxy reaches another machine's devices, which no gate speaks of.
    assert (libtpu, backends) == ("None", ["cpu", "proxy", "tpu"])
    assert (build["label"], list(build["lacks"])) == (f"JAX {version}", ["cuda", "rocm", "tpu"])


@pytest.mark.real_software
def test_real_jax_has_a_device_for_each_case_that_runs(project):
    use_real_frameworks(project).cuda(H100)
    project.suite("""
        def test_it(target):
            import jax
            assert jax.devices(target.kind)
    """)
    run = project.run("--hw-framework=jax")
    assert (run.code, run.named("passed"), len(run.named("skipped"))) == (0, ["test_it[cpu]"], 3)
