"""Vulkan and WebGPU detection, on Mesa's software driver and on a stand-in loader."""

import json
import re
import shutil
from pathlib import Path

import pytest
from drivers import need, need_linux, vulkan_icd

LIMITS = {
    "maxComputeWorkGroupInvocations": "max_threads_per_block",
    "maxComputeSharedMemorySize": "max_shared_memory_per_block",
    "subgroupSize": "thread_warp_size",
    "maxPushConstantsSize": "max_push_constants_size",
    "maxStorageBufferRange": "max_storage_buffer_range",
    "deviceName": "name",
}
FEATURES = {
    "shaderFloat16": "float16",
    "shaderFloat64": "float64",
    "shaderInt8": "int8",
    "shaderInt16": "int16",
    "shaderInt64": "int64",
    "storageBuffer8BitAccess": "8bit_buffer",
    "storageBuffer16BitAccess": "16bit_buffer",
}


def vulkaninfo(project):
    need(shutil.which("vulkaninfo"), "vulkaninfo (Debian: vulkan-tools)")
    return dict(re.findall(r"^\s*(\w+) += (.*)", project.execute("vulkaninfo").stdout, re.M))


def manifest(project, library):
    driver = {"library_path": str(library), "api_version": "1.3.0"}
    text = json.dumps({"file_format_version": "1.0.1", "ICD": driver})
    return str(project.write(f"{Path(library).name}.json", text))


def from_chromium(project, name):
    need_linux()
    library = Path("/usr/lib/chromium", name)
    need(library.exists(), f"{name} (Debian: chromium-common)")
    return manifest(project, library)


@pytest.mark.parametrize(
    ("driver", "type_"),
    [
        ("lavapipe", "cpu"),
        pytest.param("libvk_swiftshader.so", "cpu", marks=pytest.mark.real_software),
        pytest.param("libVkICD_mock_icd.so", "virtual", marks=pytest.mark.real_software),
    ],
)
def test_vulkan_figures_agree_with_vulkaninfo(project, driver, type_):
    icd = vulkan_icd("lvp") if driver == "lavapipe" else from_chromium(project, driver)
    # A driver without its GPU does not stand in the way.
    device = project.detect("vulkan", VK_ICD_FILENAMES=f"{vulkan_icd('radeon')}:{icd}")["devices"][
        -1
    ]
    assert device["type"] == type_
    project.env["VK_ICD_FILENAMES"] = icd
    expected = vulkaninfo(project)
    assert {key: str(device.get(ours, 0)) for key, ours in LIMITS.items()} == {
        key: expected[key] for key in LIMITS
    }
    assert {key: ours in device["features"] for key, ours in FEATURES.items()} == {
        key: expected[key] == "true" for key in FEATURES
    }
    assert device["version"] in expected["apiVersion"]


def test_llvmpipe_is_vulkan_but_no_gpu(project):
    project.lavapipe()
    outcomes, _ = project.gate("requires_vulkan", "requires_gpu", args=["--hw-targets=vulkan"])
    assert outcomes == ["passed", "skipped"]


def test_no_vulkan_driver_or_device_is_absent(project):
    assert project.detect("vulkan")["state"] == "absent"
    if not Path("/dev/dri").exists():
        assert project.detect("vulkan", VK_ICD_FILENAMES=vulkan_icd("intel"))["state"] == "absent"


@pytest.mark.parametrize("kind", ["vulkan", "webgpu"])
@pytest.mark.parametrize("beside_lavapipe", [False, True])
def test_driver_with_a_missing_dependency_is_broken(project, kind, beside_lavapipe):
    lavapipe = vulkan_icd("lvp")
    icds = [manifest(project, project.library_without_its_dependency("libgpu.so"))]
    icds += [lavapipe] * beside_lavapipe
    runtime = project.detect(kind, VK_ICD_FILENAMES=":".join(icds))
    assert runtime["state"] == "broken"
    assert "libgone.so" in runtime["detail"]


def test_manifest_whose_library_is_gone_is_passed_over(project):
    icds = [manifest(project, "libgone.so"), manifest(project, "/nonexistent/a"), vulkan_icd("lvp")]
    assert project.detect("vulkan", VK_ICD_FILENAMES=":".join(icds))["state"] == "available"


@pytest.mark.parametrize("root", ["/opt/homebrew", "/usr/local", "/sdk"])
def test_loader_is_found_where_macos_keeps_it(project, root):
    standin = project.library("vulkan.c", "libvulkan.so.1")
    code = f"""if True:
        import ctypes, sys
        from pytest_hwgate.probes import vulkan
        real, sys.platform = ctypes.CDLL, "darwin"
        def dyld(name):
            if name == "{root}/lib/libvulkan.1.dylib": return real("{standin}")
            raise OSError(f"dlopen({{name}}, 0x0006): tried: '{{name}}' (no such file)")
        ctypes.CDLL = dyld
        print(len(vulkan.probe()))
    """
    assert project.python("-c", code, VULKAN_SDK="/sdk").stdout == "3\n"


def test_portability_devices_are_listed_with_the_discrete_gpu_first(project):
    project.library("vulkan.c", "libvulkan.so.1")
    discrete, integrated, cpu = project.detect("vulkan")["devices"]
    assert discrete == {
        "name": "type 2",
        "vendor": "amd",
        "type": "gpu",
        "version": "1.3.280",
        "total_memory": 24 << 30,
        "max_threads_per_block": 1792,
        "max_shared_memory_per_block": 65536,
        "thread_warp_size": 64,
        "max_block_size": [1024, 512, 64],
        "max_push_constants_size": 256,
        "max_storage_buffer_range": 4000000000,
        "features": [
            "8bit_buffer",
            "float64",
            "int16",
            "int8",
            "vk_ext_pci_bus_info",
            "vk_khr_8bit_storage",
        ],
        "integrated": False,
        "device_index": 2,
    }
    # Vulkan 1.1 has the int8 structure only with its extension.
    assert integrated["features"] == ["8bit_buffer", "int16", "vk_khr_8bit_storage"]
    assert (integrated["type"], cpu["type"]) == ("gpu", "cpu")
    assert integrated["integrated"] is True
    assert cpu.get("integrated") is None


def test_failing_vulkan_is_broken(project):
    project.library("vulkan.c", "libvulkan.so.1")
    runtime = project.detect("vulkan", STANDIN_VULKAN="-4")
    assert runtime["state"] == "broken"
    assert "result -4" in runtime["detail"]


def test_webgpu_lists_an_adapter_once_with_the_drivers_limits(project):
    project.lavapipe()
    del project.env["__EGL_VENDOR_LIBRARY_FILENAMES"]  # llvmpipe is now there through OpenGL too.
    devices = project.detect("webgpu")["devices"]
    (device,) = (device for device in devices if "llvmpipe" in device["name"])
    expected = vulkaninfo(project)
    assert (device["type"], device["backend"]) == ("cpu", "Vulkan")
    assert "thread_warp_size" not in device  # wgpu does not say.
    for key in ("maxComputeWorkGroupInvocations", "maxComputeSharedMemorySize"):
        assert str(device[LIMITS[key]]) == expected[key]


def test_webgpu_puts_the_discrete_gpu_first(project):
    project.write(
        "site/wgpu.py",
        """
        from collections import defaultdict
        from types import SimpleNamespace

        def adapter(vendor_id, type_):
            info = dict(device=type_, adapter_type=type_, vendor_id=vendor_id)
            info.update(backend_type="Vulkan", vendor="")
            return SimpleNamespace(info=info, limits=defaultdict(lambda: 256), features=[])

        listed = [adapter(0, "CPU"), adapter(1, "IntegratedGPU"), adapter(2, "DiscreteGPU")]
        gpu = SimpleNamespace(enumerate_adapters_sync=lambda: listed)
        """,
    )
    devices = project.detect("webgpu", PYTHONPATH="site")["devices"]
    found = [(device["adapter_index"], device.get("integrated")) for device in devices]
    assert found == [(2, False), (1, True), (0, None)]


def test_webgpu_without_an_adapter_or_without_wgpu_is_absent(project):
    need_linux()
    real_wgpu = {"PYTHONPATH": ""}
    assert project.detect("webgpu", **real_wgpu)["detail"] == "wgpu has no adapter"
    project.write("site/sitecustomize.py", "import sys\nsys.modules['wgpu'] = None")
    runtime = project.detect("webgpu", PYTHONPATH=str(project.path / "site"))
    assert runtime["state"] == "absent"
    assert "pip install wgpu" in runtime["detail"]


def test_wgpu_that_fails_to_import_is_broken(project):
    project.write("site/wgpu.py", "import a_dependency_that_is_gone")
    assert project.detect("webgpu", PYTHONPATH=str(project.path / "site"))["state"] == "broken"
