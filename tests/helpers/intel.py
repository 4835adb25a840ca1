"""Puts a stand-in for Intel's driver behind the real Level Zero loader."""

from frameworks import installed

LIB = "usr/lib/x86_64-linux-gnu"
LOADERS = {"old": f"level-zero/debian/{LIB}", "new": "level-zero/new/lib"}
DRIVER = "libze_intel_gpu.so.1"
EXPECTED = {"HWGATE_PROBE_EXPECTED": "1"}
MASK, SELECTOR = "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"


def level_zero(project, *gpus, loader="new", driver=""):
    """None leaves the driver out. Otherwise it is zeInit's result, or a way to misbehave."""
    project.search_first(installed(LOADERS[loader]))
    project.env["STANDIN_GPUS"] = "".join(gpus)
    for name in (DRIVER, "libze_intel_gpu_legacy1.so.1"):  # These hide any that is installed.
        project.search_first(project.write(f".no-intel/{name}", "").parent)
    if driver is not None:
        headers = installed("level-zero/debian/usr/include")
        project.library("level_zero.c", DRIVER, f"-I{headers}")
        project.env["STANDIN_XPU"] = str(driver)
