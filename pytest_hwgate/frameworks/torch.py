"""PyTorch's build, from torch/version.py and from its CUDA header."""

import re
from collections.abc import Mapping
from pathlib import Path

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
    also_drives = ["tpu"] if package_folders("torch_tpu") else []
    archs = _cuda_archs(folders[0]) if "cuda" in toolkits else []
    return BuildFiles(label, toolkits, lacks, also_drives, archs=archs)


def _cuda_archs(folder: str) -> list[str]:
    """Such as sm_90 and compute_90. None if the header is missing, or has flags of another form."""
    try:
        header = Path(folder, "include/ATen/cuda/CUDAConfig.h").read_text(errors="replace")
    except OSError:
        return []
    flags = re.search(r'NVCC_FLAGS_EXTRA "((?:-gencode;arch=\w+,code=\w+;?)+)"', header)
    return re.findall(r"code=(\w+)", flags[1]) if flags else []
