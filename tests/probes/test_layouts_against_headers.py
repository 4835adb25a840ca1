"""The layouts and numbers that the probes hold, checked by a compiler against the real headers."""

import re
import shutil
import struct
import subprocess

import pytest
from amd import MI210, RYZEN
from drivers import build, need, need_linux, software

from pytest_hwgate.probes import hip, level_zero, native, opencl, vulkan, wddm

pytestmark = pytest.mark.real_software

ROOM = len(native.structure(""))  # What a driver may fill in.


def field(type_, name, offset, code):
    return [
        f"offsetof({type_}, {name}) == {offset}",
        f"sizeof((({type_} *)0)->{name}) == {struct.calcsize(code)}",
    ]


def fields(type_, layout, names):
    """One name for each value that the struct module gives for `layout`."""
    codes = []
    for count, code in re.findall(r"(\d*)(\D)", layout):
        codes += [count + code] if code in "sx" or count == "0" else [code] * int(count or 1)
    values = [
        (struct.calcsize("".join(codes[: end + 1])) - struct.calcsize(code), code)
        for end, code in enumerate(codes)
        if code[0] != "0" and code[-1] != "x"
    ]
    pairs = zip(names.split(), values, strict=True)
    return [claim for name, value in pairs for claim in field(type_, name, *value)]


def whole(type_, layout, names):
    return [f"sizeof({type_}) == {struct.calcsize(layout)}", *fields(type_, layout, names)]


def numbers(prefix="", **values):
    return [f"{prefix}{name} == {value}" for name, value in values.items()]


def check(includes, claims, *flags, compiler="cc"):
    need_linux()
    lines = [f"#include <{name}>" for name in ("stddef.h", "assert.h", *includes)]
    lines += [f'static_assert({claim}, "{claim}");' for claim in claims]
    language = "-xc++" if compiler == "g++" else "-xc"
    command = [need(shutil.which(compiler), compiler), "-fsyntax-only", "-w", *flags, language, "-"]
    result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    need("No such file" not in result.stderr, " and ".join(includes))
    assert result.returncode == 0, result.stderr


def test_a_wrong_claim_fails():
    check(["time.h"], whole("struct timespec", "qq", "tv_sec tv_nsec"))
    for layout, names in [("qq", "tv_nsec tv_sec"), ("qi0q", "tv_sec tv_nsec"), ("q", "tv_sec")]:
        with pytest.raises(AssertionError, match="static assertion failed"):
            check(["time.h"], whole("struct timespec", layout, names))


def test_level_zero():
    ze = level_zero
    structures = {
        ("device_properties", "DEVICE_PROPERTIES", ze._DEVICE): """
            type vendorId deviceId flags subdeviceId coreClockRate maxMemAllocSize
            maxHardwareContexts maxCommandQueuePriority numThreadsPerEU physicalEUSimdWidth
            numEUsPerSubslice numSubslicesPerSlice numSlices timerResolution timestampValidBits
            kernelTimestampValidBits uuid name""",
        ("device_compute_properties", "DEVICE_COMPUTE_PROPERTIES", ze._COMPUTE): """
            maxTotalGroupSize maxGroupSizeX maxGroupSizeY maxGroupSizeZ maxGroupCountX
            maxGroupCountY maxGroupCountZ maxSharedLocalMemory numSubGroupSizes """
        + " ".join(f"subGroupSizes[{index}]" for index in range(8)),
        ("device_module_properties", "DEVICE_MODULE_PROPERTIES", ze._MODULE): """
            spirvVersionSupported flags fp16flags fp32flags fp64flags maxArgumentsSize
            printfBufferSize nativeKernelSupported""",
        ("device_memory_properties", "DEVICE_MEMORY_PROPERTIES", ze._MEMORY): """
            flags maxClockRate maxBusWidth totalSize name""",
        ("eu_count_ext", "EU_COUNT_EXT", ze._EU_COUNT): "numTotalEUs",
        ("pci_ext_properties", "PCI_EXT_PROPERTIES", ze._PCI): """
            address maxSpeed.genVersion maxSpeed.width maxSpeed.maxBandwidth""",
        ("device_ip_version_ext", "DEVICE_IP_VERSION_EXT", ze._IP_VERSION): "ipVersion",
    }
    claims = whole("ze_pci_address_ext_t", "4I", "domain bus device function")
    for (type_, constant, (number, layout)), names in structures.items():
        claims += whole(f"ze_{type_}_t", ze._HEADER + layout, f"stype pNext {names}")
        claims.append(f"ZE_STRUCTURE_TYPE_{constant} == {number}")
    claims += numbers(
        "ZE_",
        INIT_FLAG_GPU_ONLY=ze._GPU_ONLY,
        DEVICE_TYPE_GPU=ze._GPU,
        DEVICE_PROPERTY_FLAG_INTEGRATED=ze._INTEGRATED,
        DEVICE_MODULE_FLAG_FP16=ze._MODULE_FLAGS["float16"],
        DEVICE_MODULE_FLAG_FP64=ze._MODULE_FLAGS["float64"],
        RESULT_ERROR_INSUFFICIENT_PERMISSIONS=ze._NO_PERMISSION,
        RESULT_ERROR_UNINITIALIZED=ze._UNINITIALIZED,
    )
    check(["level_zero/ze_api.h"], claims, f"-I{software('headers/level-zero/include')}")


def test_hip():
    type_ = "hipDeviceProp_tR0600"
    names = {
        "total_memory": "totalGlobalMem",
        "max_shared_memory_per_block": "sharedMemPerBlock",
        "thread_warp_size": "warpSize",
        "max_threads_per_block": "maxThreadsPerBlock",
        "compute_units": "multiProcessorCount",
    }
    claims = [
        f"sizeof({type_}) == {hip._PROPERTIES_SIZE}",
        *field(type_, "name", 0, f"{hip._NAME_SIZE}s"),
        *field(type_, "integrated", hip._INTEGRATED, "i"),
        *field(type_, "gcnArchName", hip._ARCH, "256s"),
        *numbers(hipErrorNoDevice=hip._NO_DEVICE),
    ]
    for key, place in hip._NUMBERS.items():
        claims += field(type_, names[key], *place)
    flags = "-D__HIP_PLATFORM_AMD__", f"-I{software('headers/hip/include')}"
    check(["hip/hip_runtime_api.h"], claims, *flags)


def test_hips_stand_in_answers_alike_when_built_against_the_real_header(project):
    flags = "-DREAL_HEADER", f"-I{software('headers/hip/include')}"
    real = build(project.path / "real", "hip.c", "libamdhip64.so.6", *flags)
    for mask, state in [("0,1", "available"), ("-1", "hidden")]:
        project.rocm(MI210, RYZEN)
        expected = project.detect("rocm", HIP_VISIBLE_DEVICES=mask)
        assert expected["state"] == state
        project.search_first(real.parent)
        assert project.detect("rocm", HIP_VISIBLE_DEVICES=mask) == expected


def test_vulkan():
    vk, device = vulkan, "VkPhysicalDevice"
    claims = [
        *whole(
            "VkApplicationInfo",
            vk._APPLICATION_INFO,
            "sType pNext pApplicationName applicationVersion pEngineName engineVersion apiVersion",
        ),
        *whole(
            "VkInstanceCreateInfo",
            vk._INSTANCE_INFO,
            """sType pNext flags pApplicationInfo enabledLayerCount ppEnabledLayerNames
            enabledExtensionCount ppEnabledExtensionNames""",
        ),
        *fields(
            "VkDebugUtilsMessengerCreateInfoEXT",
            vk._MESSENGER_INFO,
            "sType pNext flags messageSeverity messageType pfnUserCallback",
        ),
        *field("VkDebugUtilsMessengerCallbackDataEXT", "pMessage", vk._MESSAGE, "P"),
        *whole("VkExtensionProperties", vk._EXTENSION, "extensionName specVersion"),
        *fields(
            f"{device}Properties",
            vk._PROPERTIES,
            "apiVersion driverVersion vendorID deviceID deviceType deviceName",
        ),
        f"offsetof({device}Properties, limits) == {vk._LIMITS}",
        *field(f"{device}Limits", "maxStorageBufferRange", vk._BUFFER_RANGE, "I"),
        *field(f"{device}Limits", "maxPushConstantsSize", vk._PUSH_CONSTANTS, "I"),
        *field(f"{device}Limits", "maxComputeSharedMemorySize", vk._SHARED_MEMORY, "I"),
        *field(f"{device}Limits", "maxComputeWorkGroupInvocations", vk._THREADS, "I"),
        *field(f"{device}Limits", "maxComputeWorkGroupSize", vk._BLOCK_SIZE, "3I"),
        *field(f"{device}MemoryProperties", "memoryHeapCount", vk._HEAP_COUNT, "I"),
        *field(f"{device}MemoryProperties", "memoryHeaps[0]", vk._HEAPS, vk._HEAP),
        *whole("VkMemoryHeap", vk._HEAP, "size flags"),
        *(f"sizeof({device}{name}) <= {ROOM}" for name in ("Properties", "MemoryProperties")),
    ]
    for name, offset in vk._BASIC_FEATURES.items():
        claims += field(f"{device}Features", f"shader{name.title()}", offset, "I")

    storage_16, storage_8, shader = (entry[0] for entry in vk._CHAINED_FEATURES)
    chained = [
        ("Properties2", "PROPERTIES_2", vk._PROPERTIES_2, "", ""),
        ("Features2", "FEATURES_2", vk._FEATURES_2, "", ""),
        ("SubgroupProperties", "SUBGROUP_PROPERTIES", vk._SUBGROUP, "I", "subgroupSize"),
        ("IDProperties", "ID_PROPERTIES", vk._IDS, "16s", "deviceUUID"),
        ("DriverProperties", "DRIVER_PROPERTIES", vk._DRIVER, "I", "driverID"),
        (
            *("PCIBusInfoPropertiesEXT", "PCI_BUS_INFO_PROPERTIES_EXT", vk._PCI, "4I"),
            "pciDomain pciBus pciDevice pciFunction",
        ),
        (
            *("16BitStorageFeatures", "16BIT_STORAGE_FEATURES", storage_16, "I"),
            "storageBuffer16BitAccess",
        ),
        ("8BitStorageFeatures", "8BIT_STORAGE_FEATURES", storage_8, "I", "storageBuffer8BitAccess"),
        (
            *("ShaderFloat16Int8Features", "SHADER_FLOAT16_INT8_FEATURES", shader, "2I"),
            "shaderFloat16 shaderInt8",
        ),
    ]
    for type_, constant, number, layout, names in chained:
        claims += fields(device + type_, f"IP{layout}", f"sType pNext {names}")
        claims.append(f"sizeof({device}{type_}) <= {ROOM}")
        claims.append(f"VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_{constant} == {number}")

    gpu_types = [number for number, type_ in vk._TYPES.items() if type_ == "gpu"]
    types = {type_: number for number, type_ in vk._TYPES.items()}
    severity = "VK_DEBUG_UTILS_MESSAGE_SEVERITY_"
    claims += [
        f"sizeof(VkBaseOutStructure) == {vk._HEADER}",
        f"({severity}WARNING_BIT_EXT | {severity}ERROR_BIT_EXT) == {vk._WARNINGS_AND_ERRORS}",
        *numbers("VK_API_VERSION_1_", **{"0": vk._V1_0, "1": vk._V1_1, "2": vk._V1_2}),
        *numbers(
            "VK_PHYSICAL_DEVICE_TYPE_",
            **dict(zip(["INTEGRATED_GPU", "DISCRETE_GPU"], gpu_types, strict=True)),
            VIRTUAL_GPU=types["virtual"],
            CPU=types["cpu"],
        ),
        *numbers(
            "VK_",
            PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU=vk._INTEGRATED,
            STRUCTURE_TYPE_APPLICATION_INFO=vk._APPLICATION,
            STRUCTURE_TYPE_INSTANCE_CREATE_INFO=vk._INSTANCE,
            STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT=vk._MESSENGER,
            DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT=vk._GENERAL,
            INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR=vk._ENUMERATE_PORTABILITY,
            ERROR_INITIALIZATION_FAILED=vk._INITIALIZATION_FAILED,
            ERROR_INCOMPATIBLE_DRIVER=vk._INCOMPATIBLE_DRIVER,
            MEMORY_HEAP_DEVICE_LOCAL_BIT=vk._DEVICE_LOCAL,
            DRIVER_ID_NVIDIA_PROPRIETARY=vk._NVIDIAS_OWN_DRIVER,
        ),
    ]
    check(["vulkan/vulkan_core.h"], claims)


def test_windows_list_of_adapters():
    claims = [
        *whole("D3DKMT_ENUMADAPTERS2", wddm._REQUEST, "NumAdapters pAdapters"),
        *whole("D3DKMT_ADAPTERINFO", wddm._ADAPTER.format, "hAdapter"),
        *whole(
            "D3DKMT_QUERYADAPTERINFO",
            wddm._QUERY,
            "hAdapter Type pPrivateDriverData PrivateDriverDataSize",
        ),
        *whole(
            "D3DKMT_QUERY_DEVICE_IDS", wddm._IDS.format, "DeviceIds.VendorID DeviceIds.DeviceID"
        ),
        *numbers(KMTQAITYPE_PHYSICALADAPTERDEVICEIDS=wddm._DEVICE_IDS),
    ]
    include = software("headers/d3dkmt/include")
    flags = [f"-I{include / folder}" for folder in (".", "wsl", "wsl/stubs")]
    check(["winadapter.h", "d3dkmthk.h"], claims, *flags, compiler="g++")


def test_opencl():
    cl = opencl
    names = "TYPE VENDOR_ID AVAILABLE HOST_UNIFIED_MEMORY NAME VENDOR PROFILE VERSION EXTENSIONS"
    queries = [*names.split(), "UUID_KHR", "PCI_BUS_INFO_KHR"]
    warps = {extension: query for extension, (query, _) in cl._WARP_SIZE_QUERIES.items()}
    claims = [
        *whole("cl_device_pci_bus_info_khr", "4I", "pci_domain pci_bus pci_device pci_function"),
        *numbers("CL_DEVICE_", **{name: getattr(cl, f"_{name}") for name in queries}),
        *numbers(
            "CL_",
            PLATFORM_NOT_FOUND_KHR=cl._NO_PLATFORM,
            PLATFORM_NAME=cl._PLATFORM_NAME,
            DRIVER_VERSION=cl._DRIVER_VERSION,
            DEVICE_NOT_FOUND=cl._NO_DEVICE,
            DEVICE_TYPE_CPU=cl._CPU,
            DEVICE_TYPE_GPU=cl._GPU,
            DEVICE_TYPE_ALL=cl._ALL,
            DEVICE_GLOBAL_MEM_SIZE=cl._LIMITS["total_memory"],
            DEVICE_MAX_COMPUTE_UNITS=cl._LIMITS["compute_units"],
            DEVICE_MAX_WORK_GROUP_SIZE=cl._LIMITS["max_threads_per_block"],
            DEVICE_LOCAL_MEM_SIZE=cl._LIMITS["max_shared_memory_per_block"],
            DEVICE_WARP_SIZE_NV=warps["cl_nv_device_attribute_query"],
            DEVICE_WAVEFRONT_WIDTH_AMD=warps["cl_amd_device_attribute_query"],
            DEVICE_SUB_GROUP_SIZES_INTEL=warps["cl_intel_required_subgroup_size"],
        ),
    ]
    check(["CL/cl.h", "CL/cl_ext.h"], claims)
