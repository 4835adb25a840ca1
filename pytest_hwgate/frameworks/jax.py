"""JAX's build: the plugins that it would discover, narrowed by JAX_PLATFORMS."""

import os
import pkgutil
import re
from collections.abc import Mapping
from importlib.metadata import entry_points

from ..packages import package_folders
from .files import BuildFiles, version_constants

VARIABLES = (
    *("JAX_PLATFORMS", "JAX_PLATFORM_NAME", "PJRT_NAMES_AND_LIBRARY_PATHS"),
    *("TPU_LIBRARY_PATH", "LD_LIBRARY_PATH"),
)
_GPUS = {"cuda": "CUDA", "rocm": "ROCm"}
# By a word in its name, the kind that a plugin drives. They are the platforms' names too.
_PLUGINS = {"cuda": "cuda", "rocm": "rocm", "tpu": "tpu", "oneapi": "xpu", "metal": "metal"}
_PLUGINS["mps"] = "metal"
_PLATFORMS = {"cpu": ["cpu"], "gpu": [*_GPUS, "xpu"], **{n: [k] for n, k in _PLUGINS.items()}}


def read_build(environ: Mapping[str, str] = os.environ) -> BuildFiles | None:
    folders = package_folders("jax")
    if not folders:
        return None
    constants = version_constants(folders)
    label = f"JAX {constants.get('_release_version') or constants.get('_version') or ''}".strip()
    jaxlib = package_folders("jaxlib")
    if not jaxlib:  # Every test will fail to import JAX, and should.
        return BuildFiles(label)

    plugins = _plugins(environ)
    # Before there were plugins, jaxlib itself was built for a GPU.
    plugins |= {kind for kind in _GPUS if os.path.isdir(os.path.join(jaxlib[0], kind))}
    driven = {kind for plugin in plugins for kind in _kinds_of(plugin)}
    lacks = {k: f"{label} has no {title} plugin" for k, title in _GPUS.items() if k not in driven}
    if "tpu" not in driven and not _has_libtpu(environ):
        lacks["tpu"] = f"{label} has no libtpu"

    setting = environ.get("JAX_PLATFORMS", "")
    # JAX fails on a name that is misspelled or has no plugin. That must not become a skip.
    lacks = {kind: reason for kind, reason in lacks.items() if kind not in setting.split(",")}
    allowed = _kinds_named(setting)
    if allowed and not lacks.keys() >= {*allowed} - ({"xpu"} - driven):
        for kind in sorted({"cpu", *_GPUS, "tpu", *driven} - {*allowed}):
            lacks[kind] = f"JAX_PLATFORMS={setting} keeps {label} from using it"
    toolkits = {kind: version for kind, version in _toolkits(plugins).items() if kind not in lacks}
    order = _kinds_named(environ.get("JAX_PLATFORM_NAME", "").lower()) or allowed
    order = [kind for kind in order if kind != "xpu" or kind in driven or "gpu" not in setting]
    return BuildFiles(label, toolkits, lacks, sorted(driven - {*_GPUS, "tpu"}), order or None)


def _kinds_named(platforms: str) -> list[str]:
    """None at all if one of the platforms is unknown, since that could be any kind."""
    names = platforms.lower().split(",")
    is_known = _PLATFORMS.keys() >= {*names} and (platforms.islower() or "metal" in names)
    return [kind for name in names for kind in _PLATFORMS[name]] if is_known else []


def _kinds_of(plugin: str) -> list[str]:
    """A plugin that we do not know could drive anything."""
    return [kind for word, kind in _PLUGINS.items() if word in plugin] or [*_PLUGINS.values()]


def _plugins(environ: Mapping[str, str]) -> set[str]:
    namespace = package_folders("jax_plugins", namespace=True)
    by_path = environ.get("PJRT_NAMES_AND_LIBRARY_PATHS", "").split(",")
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


def _has_libtpu(environ: Mapping[str, str]) -> bool:
    """Without the package or the variable, JAX asks the system's loader for libtpu.so."""
    if package_folders("libtpu") or environ.get("TPU_LIBRARY_PATH"):
        return True
    folders = environ.get("LD_LIBRARY_PATH", "").split(":")
    folders += ["/lib", "/usr/lib", "/usr/local/lib"]
    return any(os.path.exists(os.path.join(folder, "libtpu.so")) for folder in folders)
