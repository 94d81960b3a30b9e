/* GPU memory for the C tests, from the stand-in or from NVIDIA's driver. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

CUresult cuInit(unsigned), cuDeviceGet(CUdevice *, int), cuCtxSetCurrent(CUcontext);
CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice), cuMemAlloc_v2(CUdeviceptr *, size_t);
CUresult cuMemcpy(CUdeviceptr, CUdeviceptr, size_t), cuCtxSynchronize(void);

/* Null with a real driver. */
#pragma weak standin_fail
#pragma weak standin_counts

/* A copy of these bytes in GPU memory, or zeros for null. */
static inline void *on_gpu(const void *bytes, size_t len) {
    CUdevice device;
    CUcontext context;
    CUdeviceptr address;
    void *zeros = calloc(1, len);
    if (cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device) ||
        cuCtxSetCurrent(context) || cuMemAlloc_v2(&address, len) ||
        cuMemcpy(address, (uintptr_t)(bytes ? bytes : zeros), len) || cuCtxSynchronize())
        abort();
    free(zeros);
    return (void *)(uintptr_t)address;
}

static inline int gpu_has(const void *start, const void *bytes, size_t len) {
    void *copy = malloc(len);
    int same = !cuMemcpy((uintptr_t)copy, (uintptr_t)start, len) && !memcmp(copy, bytes, len);
    free(copy);
    return same;
}

/* Only the stand-in can say no. */
static inline int has_opened_one_handle(void) {
    unsigned counts[6] = {1};
    if (standin_counts) standin_counts(counts);
    return counts[0] == 1;
}
