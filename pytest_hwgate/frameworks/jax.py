"""JAX's build: the plugins that it would discover, narrowed by JAX_PLATFORMS."""

from __future__ import annotations

import os
import pkgutil
import re
from importlib.metadata import entry_points

from ..packages import package_folders
from .build import Build, version_constants

_GPUS = {"cuda": "CUDA", "rocm": "ROCm"}
_PLATFORMS = {"cpu", *_GPUS, "tpu"}


def read_build() -> Build | None:
    folders = package_folders("jax")
    if not folders:
        return None
    constants = version_constants(folders)
    label = f"JAX {constants.get('_release_version') or constants.get('_version') or ''}".strip()
    jaxlib = package_folders("jaxlib")
    if not jaxlib:  # Every test will fail to import JAX, and should.
        return Build(label, {}, {})

    plugins = _plugins()
    # Before there were plugins, jaxlib itself was built for a GPU.
    plugins |= {kind for kind in _GPUS if os.path.isdir(os.path.join(jaxlib[0], kind))}
    lacks = {}
    # A plugin that we do not know could drive anything.
    if all(any(kind in plugin for kind in (*_GPUS, "tpu")) for plugin in plugins):
        for kind, title in _GPUS.items():
            if not any(kind in plugin for plugin in plugins):
                lacks[kind] = f"{label} has no {title} plugin"
        if not (any("tpu" in plugin for plugin in plugins) or _has_libtpu()):
            lacks["tpu"] = f"{label} has no libtpu"

    setting = os.environ.get("JAX_PLATFORMS", "")
    named = set(setting.split(","))
    allowed = named - {"gpu"} | set(_GPUS) if "gpu" in named else named
    # JAX fails on a name that is misspelled or has no plugin. That must not become a skip.
    lacks = {kind: reason for kind, reason in lacks.items() if kind not in named}
    if allowed <= _PLATFORMS and not allowed <= lacks.keys():
        for kind in sorted(_PLATFORMS - allowed):
            lacks[kind] = f"JAX_PLATFORMS={setting} keeps {label} from using it"
    toolkits = {kind: version for kind, version in _toolkits(plugins).items() if kind not in lacks}
    return Build(label, toolkits, lacks)


def _plugins() -> set[str]:
    namespace = package_folders("jax_plugins", namespace=True)
    by_path = os.environ.get("PJRT_NAMES_AND_LIBRARY_PATHS", "").split(",")
    return {
        *(module.name for module in pkgutil.iter_modules(namespace)),
        *(entry.value for entry in entry_points(group="jax_plugins")),
        *(entry.partition(os.pathsep)[0] for entry in by_path if entry),
    }


def _toolkits(plugins: set[str]) -> dict[str, str]:
    """From names such as xla_cuda12. Of two plugins, the older asks less of the driver."""
    found = re.findall(r"xla_(cuda|rocm)(\d+)", " ".join(plugins))
    majors = [(6 if digits == "60" else int(digits), kind) for kind, digits in found]  # 60 is 6.0.
    return {kind: str(major) for major, kind in sorted(majors, reverse=True)}


def _has_libtpu() -> bool:
    """Without the package or the variable, JAX asks the system's loader for libtpu.so."""
    if package_folders("libtpu") or os.environ.get("TPU_LIBRARY_PATH"):
        return True
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    folders += ["/lib", "/usr/lib", "/usr/local/lib"]
    return any(os.path.exists(os.path.join(folder, "libtpu.so")) for folder in folders)
