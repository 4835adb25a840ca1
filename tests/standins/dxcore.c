/* Windows' list of display adapters, as WSL2's libdxcore.so gives it. STANDIN_ADAPTERS holds
   "vendor:model " in hexadecimal for each; vendor 0 is one that is no PCI device. */
#include "standin.h"

typedef struct { unsigned hAdapter, luid[2], sources, precise; } D3DKMT_ADAPTERINFO;
typedef struct { unsigned NumAdapters; D3DKMT_ADAPTERINFO *pAdapters; } D3DKMT_ENUMADAPTERS2;
typedef struct {
    unsigned hAdapter, Type;
    void *pPrivateDriverData;
    unsigned PrivateDriverDataSize;
} D3DKMT_QUERYADAPTERINFO;
typedef struct {
    unsigned PhysicalAdapterIndex;
    struct { unsigned VendorID, DeviceID, others[4]; } DeviceIds;
} D3DKMT_QUERY_DEVICE_IDS;
enum { KMTQAITYPE_PHYSICALADAPTERDEVICEIDS = 31 };

enum { FIRST_HANDLE = 0x40000000, INVALID_PARAMETER = (int)0xC000000D };
static unsigned vendors[16], models[16];

int D3DKMTEnumAdapters2(const D3DKMT_ENUMADAPTERS2 *request) {
    const char *rest = getenv("STANDIN_ADAPTERS");
    int count = 0, used;
    for (; sscanf(rest, "%x:%x %n", vendors + count, models + count, &used) == 2; rest += used) {
        request->pAdapters[count].hAdapter = FIRST_HANDLE + count;
        count++;
    }
    ((D3DKMT_ENUMADAPTERS2 *)request)->NumAdapters = count;
    return obey("STANDIN_DXCORE");
}

int D3DKMTQueryAdapterInfo(const D3DKMT_QUERYADAPTERINFO *query) {
    D3DKMT_QUERY_DEVICE_IDS *ids = (D3DKMT_QUERY_DEVICE_IDS *)query->pPrivateDriverData;
    unsigned index = query->hAdapter - FIRST_HANDLE;
    if (query->Type != KMTQAITYPE_PHYSICALADAPTERDEVICEIDS ||
        query->PrivateDriverDataSize != sizeof *ids || !vendors[index])
        return INVALID_PARAMETER;
    ids->DeviceIds.VendorID = vendors[index];
    ids->DeviceIds.DeviceID = models[index];
    return 0;
}
