/* With REAL_HEADER, the stand-in takes its prototypes, layout and numbers from AMD's header. */
#ifdef REAL_HEADER
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#else
#include <stddef.h>
typedef enum { hipSuccess = 0, hipErrorNoDevice = 100 } hipError_t;
typedef struct {
    char name[256], unread_1[32];
    size_t totalGlobalMem, sharedMemPerBlock;
    int unread_2, warpSize, unread_3[2], maxThreadsPerBlock, unread_4[16];
    int multiProcessorCount, unread_5, integrated, unread_6[190];
    char gcnArchName[256], unread_7[56];
} hipDeviceProp_tR0600;
#endif
