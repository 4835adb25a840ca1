/* libnvidia-ml.so.1. It ignores CUDA_VISIBLE_DEVICES, and lists the GPUs in reverse.
   STANDIN_FREE names a file with each GPU's free bytes. */
#include "standin.h"

static int total;

int nvmlInitWithFlags(unsigned flags) { total = read_gpus(); return obey("STANDIN_NVML"); }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "stand-in error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = total; return 0; }

int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    strncpy(version, told("STANDIN_NVML", "garbled") ? "\xf8\x95" : "570.86.15", size);
    return 0;
}

/* A GPU named "MIG" is the one instance of a card, and one named "lost" has fallen off the bus.
   One named "withheld" is lost to the driver only because a cgroup keeps it from us. */
static Gpu mig_cards[16];
#define IS_MIG_CARD(device) ((device) >= mig_cards && (device) < mig_cards + 16)

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **device) {
    int gpu = total - 1 - index;
    *device = strstr(gpus[gpu].name, "MIG") ? &mig_cards[gpu] : &gpus[gpu];
    return strstr(gpus[gpu].name, "withheld") ? 4 : strstr(gpus[gpu].name, "lost") ? 15 : 0;
}

int nvmlDeviceGetUUID(Gpu *device, char *uuid, unsigned size) {
    if (IS_MIG_CARD(device)) strcpy(uuid, "GPU-ff000000-0000-0000-0000-000000000000");
    else uuid_text(device - gpus, uuid);
    return 0;
}

int nvmlDeviceGetMaxMigDeviceCount(Gpu *device, unsigned *count) { *count = IS_MIG_CARD(device) ? 7 : 0; return 0; }

int nvmlDeviceGetMigDeviceHandleByIndex(Gpu *card, unsigned slot, Gpu **instance) {
    *instance = &gpus[card - mig_cards];
    return slot == 2 ? 0 : 6;
}

int nvmlDeviceGetMemoryInfo(Gpu *device, unsigned long long memory[3]) {
    if (told("STANDIN_NVML", "no-memory")) return 3;
    if (told("STANDIN_NVML", "lost")) return 15;
    memory[0] = memory[1] = device->memory;
    FILE *file = getenv("STANDIN_FREE") ? fopen(getenv("STANDIN_FREE"), "r") : NULL;
    for (Gpu *gpu = gpus; file && gpu <= device; gpu++)
        if (fscanf(file, "%llu", &memory[1]) != 1) return 999;
    memory[2] = memory[0] - memory[1];
    return 0;
}
