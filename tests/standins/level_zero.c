/* libze_intel_gpu.so.1, for the real loader to load. STANDIN_XPU is zeInit's result, or a way to
   misbehave. In STANDIN_GPUS, a GPU's version is its IP version. A name with "Iris" is
   integrated, and one with "NPU" is no GPU. As in Intel's driver, each architecture gets a driver
   handle of its own, and ZE_AFFINITY_MASK is a set. */
#include <level_zero/ze_ddi.h>
#include "standin.h"

/* Newer than Debian 12's header. */
#ifndef ZE_DEVICE_IP_VERSION_EXT_NAME
#define ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT 0x1000f
typedef struct { ze_structure_type_t stype; const void *pNext; uint32_t ipVersion; } ze_device_ip_version_ext_t;
#endif

static Gpu *visible[16];
static uint32_t count;

static int in_mask(int index) {
    const char *mask = getenv("ZE_AFFINITY_MASK");
    if (!mask || !*mask) return 1;
    for (char *entry = strtok(strdup(mask), ","); entry; entry = strtok(NULL, ","))
        if (!strchr(entry, '.') && atoi(entry) == index) return 1;
    return 0;
}

static ze_result_t init(ze_init_flags_t flags) {
    int code = obey("STANDIN_XPU"), total = read_gpus();
    count = 0;
    for (int index = 0; index < total; index++)
        if (in_mask(index)) visible[count++] = &gpus[index];
    return code ? code : count ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

static int alike(Gpu *one, Gpu *other) { return one->major == other->major && one->minor == other->minor; }

static ze_result_t get_drivers(uint32_t *size, ze_driver_handle_t *drivers) {
    uint32_t found = 0;
    for (uint32_t index = 0; index < count; index++) {
        uint32_t first = 0;
        while (!alike(visible[first], visible[index])) first++;
        if (first == index && drivers) drivers[found] = (ze_driver_handle_t)&visible[index];
        found += first == index;
    }
    *size = found;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_devices(ze_driver_handle_t driver, uint32_t *size, ze_device_handle_t *devices) {
    uint32_t found = 0;
    for (uint32_t index = 0; index < count; index++) {
        if (!alike(*(Gpu **)driver, visible[index])) continue;
        if (devices) devices[found] = (ze_device_handle_t)visible[index];
        found++;
    }
    *size = found;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t driver_properties(ze_driver_handle_t driver, ze_driver_properties_t *out) { return ZE_RESULT_SUCCESS; }

static ze_result_t extensions(ze_driver_handle_t driver, uint32_t *size, ze_driver_extension_properties_t *out) {
    *size = 0;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t properties(ze_device_handle_t device, ze_device_properties_t *out) {
    Gpu *gpu = (Gpu *)device;
    if (out->stype != ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES && out->stype != ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2)
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    out->type = strstr(gpu->name, "NPU") ? ZE_DEVICE_TYPE_VPU : ZE_DEVICE_TYPE_GPU;
    out->vendorId = 0x8086;
    out->flags = strstr(gpu->name, "Iris") ? ZE_DEVICE_PROPERTY_FLAG_INTEGRATED : ZE_DEVICE_PROPERTY_FLAG_ECC;
    out->numEUsPerSubslice = 8, out->numSubslicesPerSlice = 16, out->numSlices = 4;
    strcpy(out->name, gpu->name);
    ze_base_properties_t *next = told("STANDIN_XPU", "old") ? NULL : out->pNext;
    if (next && next->stype == ZE_STRUCTURE_TYPE_EU_COUNT_EXT)
        ((ze_eu_count_ext_t *)next)->numTotalEUs = gpu->units;
    if (next && next->stype == ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT)
        ((ze_device_ip_version_ext_t *)next)->ipVersion = gpu->major << 22 | gpu->minor << 14 | 7;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t compute(ze_device_handle_t device, ze_device_compute_properties_t *out) {
    if (told("STANDIN_XPU", "lost")) return ZE_RESULT_ERROR_DEVICE_LOST;
    if (out->stype != ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    out->maxTotalGroupSize = 1024;
    out->maxSharedLocalMemory = ((Gpu *)device)->opt_in;
    out->numSubGroupSizes = 2;
    out->subGroupSizes[0] = 16, out->subGroupSizes[1] = 32, out->subGroupSizes[2] = 99;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t module(ze_device_handle_t device, ze_device_module_properties_t *out) {
    if (out->stype != ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    out->flags = ZE_DEVICE_MODULE_FLAG_FP16 | (strstr(((Gpu *)device)->name, "Max") ? ZE_DEVICE_MODULE_FLAG_FP64 : 0);
    return ZE_RESULT_SUCCESS;
}

/* The integrated GPU is at 00:02.0, and the others on buses 0x1a, 0x1b and so on. */
static ze_result_t pci(ze_device_handle_t device, ze_pci_ext_properties_t *out) {
    Gpu *gpu = (Gpu *)device;
    if (told("STANDIN_XPU", "old")) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    if (out->stype != ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    if (strstr(gpu->name, "Iris")) out->address.device = 2;
    else out->address.bus = 0x1a + (gpu - gpus);
    return ZE_RESULT_SUCCESS;
}

/* Two banks, so that a wrong size of the structure shows. */
static ze_result_t memory(ze_device_handle_t device, uint32_t *size, ze_device_memory_properties_t *out) {
    for (uint32_t bank = 0; out && bank < *size; bank++) {
        if (out[bank].stype != ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
        out[bank].totalSize = ((Gpu *)device)->memory / 2;
    }
    *size = 2;
    return ZE_RESULT_SUCCESS;
}

/* SYCL asks these as well. */
static ze_result_t api_version(ze_driver_handle_t driver, ze_api_version_t *out) {
    *out = ZE_API_VERSION_1_3;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t sub_devices(ze_device_handle_t device, uint32_t *size, ze_device_handle_t *out) {
    *size = 0;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t queues(ze_device_handle_t device, uint32_t *size, ze_command_queue_group_properties_t *out) {
    *size = 1;
    if (out) out->flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE, out->numQueues = 1;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t peers(ze_device_handle_t one, ze_device_handle_t other, ze_device_p2p_properties_t *out) {
    out->flags = 0;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t root_device(ze_device_handle_t device, ze_device_handle_t *out) { return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE; }

ze_result_t zeGetGlobalProcAddrTable(ze_api_version_t version, ze_global_dditable_t *table) {
    table->pfnInit = init;
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetDriverProcAddrTable(ze_api_version_t version, ze_driver_dditable_t *table) {
    table->pfnGet = get_drivers;
    table->pfnGetApiVersion = api_version;
    table->pfnGetProperties = driver_properties;
    table->pfnGetExtensionProperties = extensions;
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t version, ze_device_dditable_t *table) {
    table->pfnGet = get_devices;
    table->pfnGetProperties = properties;
    table->pfnGetComputeProperties = compute;
    table->pfnGetModuleProperties = module;
    table->pfnGetMemoryProperties = memory;
    table->pfnPciGetPropertiesExt = pci;
    table->pfnGetSubDevices = sub_devices;
    table->pfnGetCommandQueueGroupProperties = queues;
    table->pfnGetP2PProperties = peers;
    /* pfnGetRootDevice, which Debian 12's header and loader lack. */
    if (version >= ZE_MAKE_VERSION(1, 7)) ((void **)&table->pfnPciGetPropertiesExt)[1] = root_device;
    return ZE_RESULT_SUCCESS;
}

/* An old loader refuses a driver that lacks any table. The assembler names evade the header. */
#define EMPTY(name) int name##_(void) __asm__(#name "ProcAddrTable"); int name##_(void) { return 0; }
EMPTY(zeGetCommandList) EMPTY(zeGetCommandQueue) EMPTY(zeGetContext) EMPTY(zeGetDeviceExp)
EMPTY(zeGetEventExp) EMPTY(zeGetEventPool) EMPTY(zeGetEvent) EMPTY(zeGetFabricEdgeExp)
EMPTY(zeGetFabricVertexExp) EMPTY(zeGetFence) EMPTY(zeGetImageExp) EMPTY(zeGetImage)
EMPTY(zeGetKernelExp) EMPTY(zeGetKernel) EMPTY(zeGetMem) EMPTY(zeGetModuleBuildLog)
EMPTY(zeGetModule) EMPTY(zeGetPhysicalMem) EMPTY(zeGetSampler) EMPTY(zeGetVirtualMem)
EMPTY(zesGetDevice) EMPTY(zesGetDiagnostics) EMPTY(zesGetDriver) EMPTY(zesGetEngine)
EMPTY(zesGetFabricPort) EMPTY(zesGetFan) EMPTY(zesGetFirmware) EMPTY(zesGetFrequency)
EMPTY(zesGetLed) EMPTY(zesGetMemory) EMPTY(zesGetPerformanceFactor) EMPTY(zesGetPower)
EMPTY(zesGetPsu) EMPTY(zesGetRas) EMPTY(zesGetScheduler) EMPTY(zesGetStandby)
EMPTY(zesGetTemperature) EMPTY(zetGetCommandList) EMPTY(zetGetContext) EMPTY(zetGetDebug)
EMPTY(zetGetDevice) EMPTY(zetGetKernel) EMPTY(zetGetMetricGroupExp) EMPTY(zetGetMetricGroup)
EMPTY(zetGetMetric) EMPTY(zetGetMetricQueryPool) EMPTY(zetGetMetricQuery)
EMPTY(zetGetMetricStreamer) EMPTY(zetGetModule) EMPTY(zetGetTracerExp)
