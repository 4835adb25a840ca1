"""One virtual environment for each contestant, so that none pays for another's plugins."""

import subprocess
import sys
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
FOLDER = CHECKOUT / ".venv-benchmark"

PACKAGES = {
    "static": [],
    "conftest": ["filelock", "nvidia-ml-py", "pyopencl"],
    # The last release that has gating decorators.
    "tvm": ["apache-tvm==0.25.0rc0", "apache-tvm-ffi==0.1.12"],
    "torch": ["torch==2.16.0", "numpy"],
    "hwgate": [str(CHECKOUT)],
    "hwgate-torch": [str(CHECKOUT), "torch==2.16.0"],
    "hwgate-wgpu": [f"{CHECKOUT}[webgpu]"],
    "hwgate-xdist": [f"{CHECKOUT}[xdist]"],
}


@cache
def python_of(name: str) -> Path:
    """Made on first use. pip reinstalls the checkout every time, so it is never stale."""
    python = FOLDER / name / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", FOLDER / name], check=True)
    command = [python, "-m", "pip", "install", "-q", "pytest", "cloudpickle", *PACKAGES[name]]
    installed = subprocess.run(command, capture_output=True, text=True)
    if installed.returncode:
        sys.exit(f"cannot install {name}; leave it out of --peers\n{installed.stderr}")
    return python
