"""PyTorch's build, from the assignments in torch/version.py."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..packages import package_folders
from .files import BuildFiles, version_constants

# By kind, its name in torch.version and in a sentence. No file says whether MPS is built in.
_TOOLKITS = {"cuda": ("cuda", "CUDA"), "rocm": ("hip", "ROCm"), "xpu": ("xpu", "XPU")}


def read_build(_environ: Mapping[str, str] = {}) -> BuildFiles | None:
    folders = package_folders("torch")
    if not folders:
        return None
    constants = version_constants(folders)
    label = f"PyTorch {constants.get('__version__') or ''}".strip()
    toolkits, lacks = {}, {}
    for kind, (name, title) in _TOOLKITS.items():
        if name not in constants:  # Releases that could drive an XPU came before `xpu` did.
            continue
        if constants[name] is None:
            lacks[kind] = f"{label} is built without {title}"
        elif numbers := re.match(r"\d+(\.\d+)*", str(constants[name])):
            toolkits[kind] = numbers[0]  # HIP's version ends in a commit's hash.
    return BuildFiles(label, toolkits, lacks, ["tpu"] if package_folders("torch_tpu") else [])
