/* FI_HMEM, with the provider's own harness. */
#include "../../os-linux/ofi/tests/provider/support.h"

#include <sys/wait.h>

#include "memory.h"

enum { LARGE = 1 << 20 };
static const struct options HMEM = {.caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_HMEM};

static int register_as(struct node *node, enum fi_hmem_iface iface, void *start, size_t len) {
    struct fid_mr *region;
    struct fi_mr_attr attr = {.mr_iov = &(struct iovec){start, len}, .iov_count = 1, .iface = iface,
                              .access = FI_REMOTE_READ | FI_REMOTE_WRITE, .requested_key = 7};
    return fi_mr_regattr(node->domain, &attr, FI_HMEM_DEVICE_ONLY, &region);
}

LOCAL_TEST(only_a_program_that_asks_gets_it) {
    EQ(open_node((struct options){0})->info->caps & FI_HMEM, 0);
    struct node *node = open_node(HMEM);
    CHECK(node->info->caps & node->info->tx_attr->caps & node->info->rx_attr->caps & FI_HMEM);
    EQ(register_as(node, FI_HMEM_ROCR, node, 1), -FI_ENOSYS);
}

LOCAL_TEST(messages_of_each_size_and_injects) {
    struct node *a, *b;
    open_pair(&a, &b, HMEM);
    for (size_t len = 4; len <= LARGE; len *= 8) {
        char *bytes = pattern(len, (unsigned)len), *from = on_gpu(bytes, len);
        for (int injects = 0; injects <= (len <= a->info->tx_attr->inject_size); injects++) {
            char *to = on_gpu(NULL, len);
            POST(fi_trecv(b->ep, to, len, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
            if (injects) {
                POST(fi_tinject(a->ep, from, len, 0, 1));
            } else {
                POST(fi_tsend(a->ep, from, len, NULL, 0, 1, NULL));
                success(a, NULL);
            }
            EQ(success(b, NULL).len, len);
            CHECK(gpu_has(to, bytes, len));
        }
    }
}

LOCAL_TEST(writes_reads_and_atomics) {
    struct node *a, *b;
    open_pair(&a, &b, HMEM);
    char *bytes = pattern(LARGE, 0), *memory = on_gpu(NULL, LARGE), *back = on_gpu(NULL, LARGE);
    char *from = on_gpu(bytes, LARGE), *former = on_gpu(NULL, 16);
    OK(register_as(b, FI_HMEM_CUDA, memory, LARGE));
    POST(fi_write(a->ep, from, LARGE, NULL, 0, 0, 7, NULL));
    success(a, NULL);
    POST(fi_read(a->ep, back, LARGE, NULL, 0, 0, 7, NULL));
    success(a, NULL);
    CHECK(gpu_has(back, bytes, LARGE));
    POST(fi_fetch_atomic(a->ep, from, 2, NULL, former, NULL, 0, 0, 7, FI_UINT64, FI_BXOR, NULL));
    success(a, NULL);
    CHECK(gpu_has(former, bytes, 16) && gpu_has(memory, (char[16]){0}, 16));

    if (!standin_fail) return;
    standin_fail("cuMemcpyAsync", 0);
    EQ(fi_inject_write(a->ep, from, 8, 0, 0, 7), -FI_EIO);
    standin_fail("cuMemcpyAsync", 0);
    POST(fi_write(a->ep, from, 8, NULL, 0, 0, 7, NULL));
    EQ(failure(a).err, FI_EIO);
}

LOCAL_TEST(between_processes_a_large_message_goes_by_handle) {
    char address[ADDRESS_LEN], *bytes = pattern(LARGE, 0);
    int ends[2], status;
    OK(pipe(ends));
    pid_t child = fork();
    struct node *node = open_node(HMEM);
    char *buffer = on_gpu(child ? NULL : bytes, LARGE);
    if (!child) {
        EQ(read(ends[0], address, ADDRESS_LEN), ADDRESS_LEN);
        fi_addr_t to = insert(node, address);
        POST(fi_send(node->ep, buffer, LARGE, NULL, to, NULL));
        success(node, NULL);
        return;
    }
    EQ(write(ends[1], node->address, ADDRESS_LEN), ADDRESS_LEN);
    POST(fi_recv(node->ep, buffer, LARGE, NULL, FI_ADDR_UNSPEC, NULL));
    success(node, NULL);
    CHECK(gpu_has(buffer, bytes, LARGE) && has_opened_one_handle());
    close_node(node);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}
