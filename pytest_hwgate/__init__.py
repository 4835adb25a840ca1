"""Hardware-gated test selection for pytest.

PYTEST_DONT_REWRITE
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import (
        default_device,
        detect,
        device_enabled,
        enabled_targets,
        gate,
        meets,
        require,
        torch_devices,
    )
    from .errors import GateError
    from .hardware.kind import Archs, Profile
    from .hardware.machine import Machine
    from .hardware.target import Target
    from .probes import Absent, Broken, Hidden
    from .registry import Registry
    from .requirements.device_cases import backend
    from .requirements.devices import DeviceAtom as _Kind
    from .requirements.host import host
    from .requirements.logic import Requirement
    from .requirements.modules import module
    from .requirements.software import env, executable, fact
    from .requirements.toolkits import nvcc, torch_build

    accelerator: _Kind
    gpu: _Kind
    # Each name of a kind in `kinds` is an atom.
    cpu: _Kind
    cuda: _Kind
    metal: _Kind
    mps: _Kind
    opencl: _Kind
    rocm: _Kind
    tpu: _Kind
    vulkan: _Kind
    webgpu: _Kind
    xpu: _Kind

__all__ = [
    "Absent",
    "Archs",
    "Broken",
    "GateError",
    "Hidden",
    "Machine",
    "Profile",
    "Registry",
    "Requirement",
    "Target",
    "accelerator",
    "backend",
    "cpu",
    "cuda",
    "default_device",
    "detect",
    "device_enabled",
    "enabled_targets",
    "env",
    "executable",
    "fact",
    "gate",
    "gpu",
    "host",
    "meets",
    "metal",
    "module",
    "mps",
    "nvcc",
    "opencl",
    "require",
    "rocm",
    "torch_build",
    "torch_devices",
    "tpu",
    "vulkan",
    "webgpu",
    "xpu",
]

# The other names are in `api`.
_HOMES = {
    **dict.fromkeys(["Absent", "Broken", "Hidden"], "probes"),
    **dict.fromkeys(["Archs", "Profile"], "hardware.kind"),
    "GateError": "errors",
    "Machine": "hardware.machine",
    "Target": "hardware.target",
    "Registry": "registry",
    "Requirement": "requirements.logic",
    "fact": "requirements.software",
}

if not TYPE_CHECKING:
    # Loaded on first use, since every pytest run and every probe imports this package.
    # Not kept here: pytester unloads modules between runs, and stale classes would linger.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        path = f"{__name__}.{_HOMES.get(name, 'api')}"
        __import__(path)  # Far quicker than import_module, and suites come here for every test.
        home = sys.modules[path]
        return getattr(home, name) if name in vars(home) else home.ATOMS[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
