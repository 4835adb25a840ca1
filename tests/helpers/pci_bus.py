"""Describes a PCI bus and its device files to the probes, in place of this machine's."""

import json
import os

from drivers import need_linux

# It changes the calls that the probes make, and nothing in the probes.
SITE = """
import builtins, errno, os

def moved(path):
    if isinstance(path, str) and path.startswith(("/sys/bus/pci", "/sys/class/drm", "/dev/dri", "/dev/vfio", "/dev/accel")):
        return os.environ["STANDIN_PCI"] + path
    return path

def refusal(path):
    if moved(path) is not path and os.path.exists(moved(path) + ".errno"):
        with open(moved(path) + ".errno") as file:
            return int(file.read())

def move(owner, name):
    real = getattr(owner, name)
    def call(path=".", *args, **options):
        if name == "access" and args[0] != os.F_OK and refusal(path):
            return False
        if name == "open" and owner is os and (number := refusal(path)):
            raise OSError(number, os.strerror(number), path)
        return real(moved(path), *args, **options)
    setattr(owner, name, call)

move(builtins, "open")
for name in ("open", "listdir", "readlink", "access", "stat"):
    move(os, name)
"""  # noqa: E501


class PciBus:
    def __init__(self, project):
        need_linux()
        self.project = project
        self.root = project.path / ".pci"
        project.write(".pci/sitecustomize.py", SITE)
        project.env |= {"STANDIN_PCI": str(self.root), "PYTHONPATH": str(self.root)}
        self.add("0000:00:00.0", 0x8086, 0x1237, 0x060000)  # A host bridge.

    def add(self, address, vendor, device, pci_class, subsystem=0, **links):
        folder = f".pci/sys/bus/pci/devices/{address}"
        numbers = {"vendor": vendor, "device": device, "class": pci_class}
        for name, number in {**numbers, "subsystem_device": subsystem}.items():
            self.project.write(f"{folder}/{name}", f"{number:#06x}\n")
        for name, target in links.items():
            if target is not None:
                os.symlink(f"../../{target}", self.project.path / folder / name)
        return folder

    def device_file(self, path, errno=None):
        self.project.write(f".pci{path}", "")
        if errno:
            self.project.write(f".pci{path}.errno", str(errno))

    def render_node(self, kernel_driver, errno):
        self.device_file("/dev/dri/renderD128", errno)
        device = self.root / "sys/class/drm/renderD128/device"
        device.mkdir(parents=True)
        os.symlink(f"../../{kernel_driver}", device / "driver")

    def intel_gpu(self, address, model, driver="xe", handed_over=True, errno=None):
        folder = self.add(address, 0x8086, model, 0x030000, driver=driver)
        if driver == "xe":
            node = f"renderD{128 + len(list(self.root.glob('sys/bus/pci/devices/*/drm')))}"
            self.project.write(f"{folder}/drm/{node}/dev", "")
            if handed_over:
                self.device_file(f"/dev/dri/{node}", errno)

    def tpus(self, count, model, subsystem=0, driver="vfio-pci", functions=1, files=None):
        """`files` are the numbers of the device files that are here; by default, all."""
        for number in range(count * functions):
            address = f"0000:00:{4 + number // functions:02x}.{number % functions}"
            self.add(address, 0x1AE0, model, 0xFF0000, subsystem, driver=driver, iommu_group=number)
            if files is None or number in files:
                file = self.root / f"dev/{'vfio/' if driver == 'vfio-pci' else 'accel'}{number}"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.symlink_to(os.devnull)  # A character device.


def probe(project, kind, **env):
    """The probe's own answer, with masks and identities, which no report shows."""
    code = f"""
from pytest_hwgate.probes.child import answers
print([*answers("pytest_hwgate.probes.{kind}:probe", [])][-1])
"""
    answer = json.loads(project.python("-c", code, **env).stdout)
    assert not answer.get("detail", "").startswith("its probe raised"), answer
    return {"state": "available", "devices": answer["value"]} if "value" in answer else answer
