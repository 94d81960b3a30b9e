/* A stand-in for NVIDIA's driver library, libcuda.so.1, with two GPUs.
 *
 * It follows the driver API's manual, and takes the worst case wherever that leaves a choice:
 *  - A device address is mapped without any right, so the CPU faults on it. The bytes lie elsewhere,
 *    in a memfd that other processes map when they open a handle.
 *  - A freed address is given out again at once.
 *  - An asynchronous copy moves no byte before it has been asked about a few times, or waited for.
 *  - The memory of a process that has ended reads as rubbish, without an error.
 *  - Pinned host memory stays the pages that it was, whatever is mapped at its address later.
 *  - Using an allocation that has been freed or closed is undefined, and here aborts the process. */
#define _GNU_SOURCE
#include "standin.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { GPUS = 2, PAGE = 4096, MAX_DEPTH = 8 };
static const size_t HEAP_SIZE = (size_t)16 << 30;

/* The page before an allocation's bytes, which importers see too. */
struct shared {
    atomic_bool freed;
    atomic_uint importers;
};

/* What a handle holds. No offset in a heap is used twice. */
struct handle {
    uint64_t offset, size;
    int32_t pid, heap;
};

/* An allocation of this process, or one that it has opened. */
struct block {
    CUdeviceptr start;
    size_t size;
    struct shared *shared;
    struct handle handle;
    unsigned long long id;
    int gpu;
    bool pooled;
    /* For an opened one: how often, its owner's pidfd, and the next that is open. */
    unsigned references;
    int owner;
    struct block *next;
};

/* Host memory that is pinned, and a second mapping of its pages. */
struct pin {
    char *start, *pages;
    size_t size;
    struct pin *next;
};

struct copy {
    CUdeviceptr to, from;
    size_t len;
    /* The blocks that were at both ends when it began, or 0 for host memory. */
    unsigned long long ids[2];
    unsigned looks;
    struct copy *next;
};

struct CUstream_st {
    struct copy *first;
};

struct CUctx_st {
    int gpu;
    bool retained;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[GPUS] = {{0, false}, {1, false}};
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;
static int heap_file;
static char *heap;
static size_t heap_used, overstated;
static void *blocks;
static struct block *opened;
static struct pin *pins;
static unsigned long long last_id;
static unsigned opens, still_open, in_flight, freed_early, copies, begun, pinned, failing_skip;
static char failing[64];
static bool holding, has_failed;

static void undefined(const char *what) {
    fprintf(stderr, "the CUDA stand-in was misused: %s\n", what);
    abort();
}

static bool fails(const char *function) {
    const char *always = getenv("STANDIN_FAIL");
    if (strcmp(function, failing) == 0 && failing_skip-- == 0) {
        failing[0] = 0;
        return has_failed = true;
    }
    return always && strcmp(function, always) == 0;
}

static void unlock(int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

#define LOCK __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)
#define REQUIRE(condition, error) \
    if (!(condition)) return CUDA_ERROR_##error
#define ENTER                       \
    LOCK;                           \
    REQUIRE(heap, NOT_INITIALIZED); \
    REQUIRE(!fails(__func__), UNKNOWN)
#define ENTER_CONTEXT \
    ENTER;            \
    REQUIRE(depth, INVALID_CONTEXT)

/* Blocks that overlap compare as equal, so that a byte finds its block. */
static int compare(const void *left, const void *right) {
    const struct block *a = left, *b = right;
    return a->start + a->size <= b->start ? -1 : b->start + b->size <= a->start;
}

static struct block *block_at(CUdeviceptr address) {
    struct block **found = tfind(&(struct block){.start = address, .size = 1}, &blocks, compare);
    return found ? *found : NULL;
}

static struct block *add_block(struct shared *shared, struct handle handle) {
    struct block *block = malloc(sizeof *block);
    void *start = mmap(NULL, handle.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!block || start == MAP_FAILED) abort();
    *block = (struct block){.start = (uintptr_t)start, .size = handle.size, .shared = shared,
                            .handle = handle, .id = ++last_id, .gpu = stack[depth - 1]->gpu};
    tsearch(block, &blocks, compare);
    return block;
}

static void remove_block(struct block *block) {
    tdelete(block, &blocks, compare);
    munmap((void *)(uintptr_t)block->start, block->size);
    free(block);
}

static bool is_orphan(const struct block *block) {
    return block && block->references && poll(&(struct pollfd){block->owner, POLLIN, 0}, 1, 0) == 1;
}

/* The link in the list to a pin that has any of these bytes, or to its end. */
static struct pin **pin_at(const char *start, size_t size) {
    struct pin **it = &pins;
    while (*it && (start + size <= (*it)->start || (*it)->start + (*it)->size <= start))
        it = &(*it)->next;
    return it;
}

static char *host_bytes(char *start) {
    struct pin *pin = *pin_at(start, 1);
    return pin ? pin->pages + (start - pin->start) : start;
}

/* Where the bytes at one end of a copy really lie. */
static char *bytes_at(CUdeviceptr address, unsigned long long id) {
    struct block *block = block_at(address);
    if ((block ? block->id : 0) != id) undefined("memory was freed or closed during a copy");
    if (!block) return host_bytes((char *)(uintptr_t)address);
    if (block->shared->freed) undefined("a copy reads an allocation that its owner has freed");
    return (char *)block->shared + PAGE + (address - block->start);
}

static CUresult describe(struct copy *copy, CUdeviceptr to, CUdeviceptr from, size_t len) {
    *copy = (struct copy){.to = to, .from = from, .len = len, .looks = 1 + copies++ % 3};
    for (int end = 0; end < 2; end++) {
        CUdeviceptr address = end ? from : to;
        struct block *block = block_at(address);
        bool within = !block || len <= block->start + block->size - address;
        if (!within && block->references) undefined("a copy leaves another process's allocation");
        REQUIRE(within, INVALID_VALUE);
        char *start = (char *)(uintptr_t)address;
        struct pin *pin = *pin_at(start, len);
        REQUIRE(!pin || (pin->start <= start && start + len <= pin->start + pin->size), INVALID_VALUE);
        copy->ids[end] = block ? block->id : 0;
    }
    return CUDA_SUCCESS;
}

static void run(const struct copy *copy) {
    char *to = bytes_at(copy->to, copy->ids[0]);
    if (is_orphan(block_at(copy->from)))
        memset(to, 0xDD, copy->len);
    else
        memcpy(to, bytes_at(copy->from, copy->ids[1]), copy->len);
}

static void end_first(CUstream stream, bool works) {
    struct copy *copy = stream->first;
    if (works) run(copy);
    stream->first = copy->next;
    in_flight--;
    free(copy);
}

CUresult cuInit(unsigned flags) {
    LOCK;
    REQUIRE(!fails(__func__), UNKNOWN);
    REQUIRE(flags == 0, INVALID_VALUE);
    if (heap) return CUDA_SUCCESS;
    heap_file = memfd_create("gpu", MFD_CLOEXEC);
    REQUIRE(heap_file >= 0 && ftruncate(heap_file, (off_t)HEAP_SIZE) == 0, OUT_OF_MEMORY);
    void *mapped = mmap(NULL, HEAP_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, heap_file, 0);
    REQUIRE(mapped != MAP_FAILED, OUT_OF_MEMORY);
    heap = mapped;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER;
    *count = GPUS;
    return CUDA_SUCCESS;
}

/* A device's handle is not its ordinal. */
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER;
    REQUIRE(ordinal >= 0 && ordinal < GPUS, INVALID_DEVICE);
    *device = ~ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER;
    REQUIRE(~device >= 0 && ~device < GPUS, INVALID_DEVICE);
    *context = &contexts[~device];
    (*context)->retained = true;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    ENTER;
    REQUIRE(context && context->retained, INVALID_CONTEXT);
    if (depth == MAX_DEPTH) undefined("contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

/* It pops even when it fails, or a test that fails it often would fill the stack. */
CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    LOCK;
    if (!depth) undefined("a context is popped that was not pushed");
    *context = stack[--depth];
    return fails(__func__) ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER;
    if (depth > 1) undefined("a context was left on the stack");
    stack[0] = context;
    depth = context != NULL;
    return CUDA_SUCCESS;
}

/* The calls of a test's own that it waits for have ended already. */
CUresult cuCtxSynchronize(void) {
    ENTER_CONTEXT;
    return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *address, size_t size, bool pooled) {
    REQUIRE(size, INVALID_VALUE);
    REQUIRE(size < HEAP_SIZE && heap_used + size + 2 * PAGE < HEAP_SIZE, OUT_OF_MEMORY);
    struct handle handle = {heap_used, size, getpid(), heap_file};
    struct block *block = add_block((struct shared *)(void *)(heap + heap_used), handle);
    block->pooled = pooled;
    *address = block->start;
    heap_used += PAGE + (size + PAGE - 1) / PAGE * PAGE;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    ENTER_CONTEXT;
    return allocate(address, size, false);
}

/* Only on the default stream. A pool's allocations have no handle. */
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    ENTER_CONTEXT;
    REQUIRE(!stream, INVALID_HANDLE);
    return allocate(address, size, true);
}

/* The manual forbids this while another process has the allocation open. Every cache of handles does
 * it, so it is only counted. */
CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER_CONTEXT;
    struct block *block = block_at(address);
    REQUIRE(block && block->start == address && !block->references, INVALID_VALUE);
    block->shared->freed = true;
    freed_early += block->shared->importers != 0;
    madvise((char *)block->shared + PAGE, block->size, MADV_REMOVE);
    remove_block(block);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data,
                                CUdeviceptr address) {
    ENTER;
    const struct block none = {.gpu = -2}, *block = block_at(address);
    const struct block *it = block ? block : &none;
    for (unsigned i = 0; i < count; i++) {
        switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            *(unsigned *)data[i] = block ? CU_MEMORYTYPE_DEVICE : 0;
            break;
        case CU_POINTER_ATTRIBUTE_BUFFER_ID: *(unsigned long long *)data[i] = it->id; break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)data[i] = it->gpu; break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)data[i] = it->start; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
            *(size_t *)data[i] = it->size + (block && !it->references ? overstated : 0);
            break;
        default: return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    ENTER_CONTEXT;
    struct block *block = block_at(address);
    REQUIRE(block && block->start == address && !block->references, INVALID_VALUE);
    REQUIRE(!block->pooled, INVALID_VALUE);
    REQUIRE(block->gpu == stack[depth - 1]->gpu, INVALID_CONTEXT);
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &block->handle, sizeof block->handle);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle bytes, unsigned flags) {
    ENTER_CONTEXT;
    struct handle handle;
    memcpy(&handle, &bytes, sizeof handle);
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, INVALID_VALUE);
    REQUIRE(handle.pid != getpid(), INVALID_CONTEXT);
    for (struct block *it = opened; it; it = it->next) {
        if (it->gpu == stack[depth - 1]->gpu && memcmp(&it->handle, &handle, sizeof handle) == 0) {
            it->references++;
            *address = it->start;
            return CUDA_SUCCESS;
        }
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.pid, handle.heap);
    int file = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(file >= 0, INVALID_HANDLE);
    struct shared *shared =
        mmap(NULL, PAGE + handle.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)handle.offset);
    close(file);
    REQUIRE(shared != MAP_FAILED, MAP_FAILED);
    if (shared->freed) undefined("a handle is opened whose allocation has been freed");
    shared->importers++;
    struct block *block = add_block(shared, handle);
    block->owner = (int)syscall(SYS_pidfd_open, handle.pid, 0);
    block->references = 1;
    block->next = opened;
    opened = block;
    opens++;
    still_open++;
    *address = block->start;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    ENTER_CONTEXT;
    struct block *block = block_at(address), **place = &opened;
    if (!block || block->start != address || !block->references) undefined("closed but not open");
    REQUIRE(block->gpu == stack[depth - 1]->gpu, INVALID_CONTEXT);
    if (--block->references) return CUDA_SUCCESS;
    while (*place != block) place = &(*place)->next;
    *place = block->next;
    block->shared->importers--;
    munmap(block->shared, PAGE + block->size);
    close(block->owner);
    remove_block(block);
    still_open--;
    return CUDA_SUCCESS;
}

/* Only for shared mappings. */
CUresult cuMemHostRegister_v2(void *start, size_t size, unsigned flags) {
    ENTER_CONTEXT;
    struct pin **place = pin_at(start, size);
    REQUIRE(!*place, HOST_MEMORY_ALREADY_REGISTERED);
    char *pages = mremap(start, 0, size, MREMAP_MAYMOVE);
    REQUIRE(pages != MAP_FAILED, INVALID_VALUE);
    int advice = flags & CU_MEMHOSTREGISTER_READ_ONLY ? MADV_POPULATE_READ : MADV_POPULATE_WRITE;
    if (madvise(pages, size, advice)) undefined("memory is pinned with a right that it lacks");
    REQUIRE(*place = malloc(sizeof **place), OUT_OF_MEMORY);
    **place = (struct pin){.start = start, .pages = pages, .size = size};
    pinned++;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *start) {
    ENTER_CONTEXT;
    struct pin **place = pin_at(start, 1), *pin = *place;
    if (!pin || pin->start != start) undefined("unpinned but not pinned");
    *place = pin->next;
    munmap(pin->pages, pin->size);
    free(pin);
    pinned--;
    return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t len) {
    ENTER_CONTEXT;
    struct copy copy;
    CUresult result = describe(&copy, to, from, len);
    if (result == CUDA_SUCCESS) run(&copy);
    return result;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER_CONTEXT;
    REQUIRE(flags <= 1, INVALID_VALUE);
    REQUIRE(*stream = calloc(1, sizeof **stream), OUT_OF_MEMORY);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream) {
    ENTER_CONTEXT;
    REQUIRE(stream, INVALID_HANDLE);
    struct copy copy, **place = &stream->first;
    CUresult result = describe(&copy, to, from, len);
    if (result != CUDA_SUCCESS) return result;
    while (*place) place = &(*place)->next;
    REQUIRE(*place = malloc(sizeof copy), OUT_OF_MEMORY);
    **place = copy;
    in_flight++;
    begun++;
    return CUDA_SUCCESS;
}

/* After a failed look, the copy goes on. */
CUresult cuStreamQuery(CUstream stream) {
    ENTER;
    if (stream->first && !holding && stream->first->looks-- == 0) end_first(stream, true);
    return stream->first ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

/* A failure here is that of the copies, which are then over and have moved nothing. */
CUresult cuStreamSynchronize(CUstream stream) {
    LOCK;
    bool works = !fails(__func__);
    while (stream->first) end_first(stream, works);
    return works ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

int standin_fail(const char *function, unsigned skip) {
    LOCK;
    bool had_failed = has_failed;
    snprintf(failing, sizeof failing, "%s", function ? function : "");
    failing_skip = skip;
    has_failed = false;
    return had_failed;
}

void standin_hold(int on) {
    LOCK;
    holding = on;
}

void standin_overstate(size_t bytes) {
    LOCK;
    overstated = bytes;
}

void standin_counts(unsigned counts[6]) {
    LOCK;
    memcpy(counts, (unsigned[]){opens, still_open, in_flight, freed_early, begun, pinned},
           6 * sizeof *counts);
}
