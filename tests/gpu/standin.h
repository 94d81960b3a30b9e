/* The types and numbers of CUDA's driver API that the stand-in uses. With NVIDIA's own header
 * included first, that one is used instead, and the compiler holds each definition against it. */
#ifndef STANDIN_H
#define STANDIN_H

#include <stddef.h>

#ifndef CUDA_VERSION
typedef int CUresult, CUdevice;
typedef unsigned CUpointer_attribute;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct {
    char reserved[64];
} CUipcMemHandle;

#define NUMBER(name, value) enum { name = value }
#else
#define NUMBER(name, value) _Static_assert(name == value, #name)
#endif

NUMBER(CUDA_SUCCESS, 0);
NUMBER(CUDA_ERROR_INVALID_VALUE, 1);
NUMBER(CUDA_ERROR_OUT_OF_MEMORY, 2);
NUMBER(CUDA_ERROR_NOT_INITIALIZED, 3);
NUMBER(CUDA_ERROR_INVALID_DEVICE, 101);
NUMBER(CUDA_ERROR_INVALID_CONTEXT, 201);
NUMBER(CUDA_ERROR_MAP_FAILED, 205);
NUMBER(CUDA_ERROR_INVALID_HANDLE, 400);
NUMBER(CUDA_ERROR_NOT_READY, 600);
NUMBER(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712);
NUMBER(CUDA_ERROR_UNKNOWN, 999);
NUMBER(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1);
NUMBER(CU_MEMHOSTREGISTER_READ_ONLY, 8);
NUMBER(CU_MEMORYTYPE_DEVICE, 2);
NUMBER(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2);
NUMBER(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7);
NUMBER(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9);
NUMBER(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11);
NUMBER(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12);

/* What a test can ask of the stand-in. */

/* Lets `skip` calls of a function work, and fails the next. Null fails none. Returns whether the
 * failure that was asked for before has happened. STANDIN_FAIL=NAME fails every call of NAME. */
int standin_fail(const char *function, unsigned skip);

/* While this is on, a copy ends only for a caller that waits for it. */
void standin_hold(int on);

/* Adds this many bytes to the size that is reported for the process's own allocations. */
void standin_overstate(size_t bytes);

/* How many handles have been opened, how many of them are still open, how many copies are in flight,
 * how many allocations were freed while another process had them open, how many asynchronous
 * copies have begun, and how many ranges are pinned. */
void standin_counts(unsigned counts[6]);

#endif
