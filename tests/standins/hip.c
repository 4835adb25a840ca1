/* libamdhip64. STANDIN_HIP is hipGetDeviceCount's result, or a way to misbehave. A test holds its
   masks to those of the real HIP. STANDIN_AMD_GPUS has, for each GPU,
   "name|architecture|memory|free memory|units|warp size|integrated|PCI address;". */
#include "hip_api.h"
#include "standin.h"

typedef struct {
    char name[128], arch[16], pci[16], uuid[24];
    unsigned long long memory, free;
    int units, warp, integrated;
} Card;

static Card cards[16], *visible[16];
static int count, current;

/* ROCr allows spaces and stops at a repeat. HIP allows none, and passes over a repeat. */
static void apply(const char *mask, int is_rocr) {
    Card *all[16];
    int total = count, taken = 0;
    memcpy(all, visible, sizeof all);
    count = 0;
    for (char *entry = strdup(mask), *comma; entry; entry = comma ? comma + 1 : NULL) {
        char number[16];
        int chosen = -1;
        if ((comma = strchr(entry, ','))) *comma = 0;
        if (is_rocr) sscanf(entry, "%s", entry);
        for (int index = total - 1; index >= 0; index--) {
            sprintf(number, "%d", index);
            size_t length = strlen(entry);
            if (!strcmp(entry, number) || (length > 4 && !strncmp(entry, all[index]->uuid, length))) chosen = index;
        }
        if (chosen < 0 || (is_rocr && taken >> chosen & 1)) return;
        if (!(taken >> chosen & 1)) visible[count++] = all[chosen];
        taken |= 1 << chosen;
    }
}

#ifdef _WIN32
/* HIP asks Windows. MinGW's C runtime has a copy of its own, which misses what Python has set. */
unsigned long GetEnvironmentVariableA(const char *name, char *value, unsigned long size);
static char setting[4096];
#define getenv(name) (GetEnvironmentVariableA(name, setting, sizeof setting) ? strdup(setting) : NULL)
#endif

static int by_place(const void *one, const void *other) { return *(Card **)one - *(Card **)other; }

hipError_t hipGetDeviceCount(int *result) {
    const char *rest = getenv("STANDIN_AMD_GPUS") ?: "", *mask;
    int code = obey("STANDIN_HIP"), used;
    for (count = 0; count < 16; count++, rest += used) {
        Card *card = visible[count] = &cards[count];
        if (sscanf(rest, "%127[^|]|%15[^|]|%llu|%llu|%d|%d|%d|%15[^;];%n", card->name, card->arch, &card->memory,
                   &card->free, &card->units, &card->warp, &card->integrated, card->pci, &used) != 8)
            break;
        sprintf(card->uuid, "GPU-%x00000000000000", 0xab + count);
    }
#ifndef _WIN32 /* Windows has no ROCr. */
    if ((mask = getenv("ROCR_VISIBLE_DEVICES"))) apply(mask, 1);
#endif
    if ((mask = getenv("HIP_VISIBLE_DEVICES") ?: getenv("CUDA_VISIBLE_DEVICES"))) apply(mask, 0);
#ifdef _WIN32 /* There the mask is a set. */
    qsort(visible, count, sizeof *visible, by_place);
#endif
    *result = code ? 0 : count;
    return code ? code : count ? hipSuccess : hipErrorNoDevice;
}

#ifndef ROCM_5
hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600 *out, int device) {
    Card *card = visible[device];
    if (told("STANDIN_HIP", "lost")) return 999;
    memset(out, 0x7f, sizeof *out); /* So that reading another field shows. */
    strcpy(out->name, card->name);
    out->totalGlobalMem = card->memory;
    out->sharedMemPerBlock = 65536;
    out->warpSize = card->warp;
    out->maxThreadsPerBlock = 1024;
    out->multiProcessorCount = card->units;
    out->integrated = card->integrated;
    sprintf(out->gcnArchName, "%s:xnack-", card->arch);
    return 0;
}
#endif

hipError_t hipDeviceGetPCIBusId(char *address, int size, int device) { strncpy(address, visible[device]->pci, size); return 0; }
hipError_t hipSetDevice(int device) { current = device; return 0; }

hipError_t hipMemGetInfo(size_t *free, size_t *total) {
    *free = visible[current]->free, *total = visible[current]->memory;
    return told("STANDIN_HIP", "no-memory");
}
