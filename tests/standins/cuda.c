/* libcuda.so.1. STANDIN_CUDA is cuInit's result, or a way to misbehave. A GPU whose name holds
   "exclusive" or "prohibited" is in that compute mode, and one with "Orin" is integrated. One
   with "lost" is not listed. */
#include "cuda_api.h"
#include "standin.h"

static int visible[16], count;

CUresult cuInit(unsigned flags) {
    int code = obey("STANDIN_CUDA"), total = read_gpus();
    const char *mask = getenv("CUDA_VISIBLE_DEVICES");
    if (told("STANDIN_CUDA", "stub")) return CUDA_ERROR_STUB_LIBRARY;
    count = 0;
    for (int gpu = 0; !mask && gpu < total; gpu++)
        if (!strstr(gpus[gpu].name, "lost")) visible[count++] = gpu;
    for (char *entry = mask ? strtok(strdup(mask), ", ") : NULL; entry; entry = strtok(NULL, ", ")) {
        char uuid[64], *end;
        long gpu = strtol(entry, &end, 10);
        if (*end) gpu = -1;
        for (int candidate = 0; *end && candidate < total; candidate++) {
            uuid_text(candidate, uuid);
            if (!strncmp(uuid, entry, strlen(entry))) gpu = candidate;
        }
        if (gpu < 0 || gpu >= total) break;
        if (!strstr(gpus[gpu].name, "lost")) visible[count++] = gpu;
    }
    return code ? code : count ? 0 : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) { *version = 12080; return 0; }
CUresult cuDeviceGetCount(int *result) { *result = count; return 0; }
CUresult cuDeviceGet(CUdevice *device, int index) { *device = visible[index]; return 0; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) { strncpy(name, gpus[device].name, size); return 0; }
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) { *bytes = gpus[device].memory; return 0; }

#ifdef OLD_DRIVER
#define cuDeviceGetUuid_v2 cuDeviceGetUuid
#endif
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    *uuid = (CUuuid){{0xa0 + device}};
    return 0;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    Gpu *gpu = &gpus[device];
    if (told("STANDIN_CUDA", "lost")) return 999;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; return 0;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = 49152; return 0;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; return 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = gpu->units; return 0;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = !!strstr(gpu->name, "Orin"); return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = gpu->major; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = gpu->minor; return 0;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = gpu->opt_in; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        *value = strstr(gpu->name, "exclusive")    ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS
                 : strstr(gpu->name, "prohibited") ? CU_COMPUTEMODE_PROHIBITED
                                                   : CU_COMPUTEMODE_DEFAULT;
        return 0;
    default: return 1;
    }
}

/* Only logged, so that a test can see that no probe makes a context. Nothing can be launched. */
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { obey("STANDIN_CONTEXT"); return 801; }
