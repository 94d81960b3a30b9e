// A stand-in for libxpmem. Only a kernel module can map another process's private memory, so this one
// has an arena in a memfd, from which tests take their buffers. An attachment really is the owner's
// memory. One that is not within the arena fails.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA ((uint64_t)0x200000000000)
#define ARENA_SIZE ((uint64_t)1 << 38)
#define MOST_ATTACHED 1024

struct xpmem_addr {
    int64_t apid;
    off_t offset;
};

static int arena = -1;
static struct {
    void *start;
    size_t size;
} attached[MOST_ATTACHED];

// How many attachments and permits are open, and the name of a call that is to fail.
static int open_count;
static const char *failing = "";

int standin_count_open(void) { return open_count; }

void standin_fail(const char *call) { failing = call; }

__attribute__((constructor)) static void map_arena(void) {
    arena = memfd_create("xpmem-standin", MFD_CLOEXEC);
    if (ftruncate(arena, ARENA_SIZE) != 0 ||
        mmap((void *)ARENA, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE,
             arena, 0) == MAP_FAILED)
        abort();
}

static size_t whole_pages(size_t size) { return (size + 4095) & ~(size_t)4095; }

// No address is given out twice.
void *standin_allocate(size_t size) {
    static uint64_t used;
    uint64_t at = __atomic_fetch_add(&used, whole_pages(size), __ATOMIC_RELAXED);
    return at + size <= ARENA_SIZE ? (void *)(ARENA + at) : NULL;
}

// Returns whether the block is the arena's.
_Bool standin_free(void *block, size_t size) {
    return (uint64_t)block - ARENA < ARENA_SIZE && madvise(block, whole_pages(size), MADV_REMOVE) == 0;
}

static int refuses(const char *call, int is_wrong) {
    errno = is_wrong ? EINVAL : EACCES;
    return is_wrong || strcmp(call, failing) == 0;
}

int64_t xpmem_make(void *start, size_t size, int permit_type, void *mode) {
    if (refuses("make", start || size != (size_t)-1 || permit_type != 1 || (uintptr_t)mode != 0600))
        return -1;
    return (int64_t)getpid() << 32 | arena;
}

int64_t xpmem_get(int64_t name, int flags, int permit_type, void *value) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)(name >> 32), (int)name);
    int file = refuses("get", flags != 2 || permit_type != 1 || value) ? -1 : open(path, O_RDWR | O_CLOEXEC);
    open_count += file != -1;
    return file;
}

int xpmem_release(int64_t permit) {
    open_count--;
    return close((int)permit);
}

void *xpmem_attach(struct xpmem_addr address, size_t size, void *wanted) {
    uint64_t at = (uint64_t)address.offset - ARENA;
    if (refuses("attach", wanted || at % 4096 != 0 || at > ARENA_SIZE || size > ARENA_SIZE - at))
        return MAP_FAILED;
    for (int i = 0; i < MOST_ATTACHED; i++) {
        if (attached[i].size == 0) {
            attached[i].start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, (int)address.apid, (off_t)at);
            attached[i].size = size;
            open_count++;
            return attached[i].start;
        }
    }
    abort();
}

int xpmem_detach(void *start) {
    for (int i = 0; i < MOST_ATTACHED; i++) {
        if (attached[i].size != 0 && attached[i].start == start) {
            munmap(start, attached[i].size);
            attached[i].size = 0;
            open_count--;
            return 0;
        }
    }
    abort();
}
