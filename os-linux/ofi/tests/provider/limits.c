/* Backlogs, caps and the notices that name them. */
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "support.h"

static struct node *a, *b;

/* Waits with calls on b alone. */
static void await_value(volatile long *place, long value)
{
    while (*place != value)
        fi_cq_read(b->cq, NULL, 0);
}

TEST(an_injected_access_needs_no_later_call)
{
    open_pair(&a, &b, (struct options){0});
    static long target[2];
    long one = 1;
    OK(fi_mr_reg(b->domain, target, sizeof target, FI_REMOTE_WRITE, 0, 1, 0, &(struct fid_mr *){0},
                 NULL));
    OK(fi_inject_write(a->ep, &one, sizeof one, 0, 0, 1));
    await_value(&target[0], 1);
    for (int i = 0; i < 500; i++)
        OK(fi_inject_atomic(a->ep, &one, 1, 0, sizeof one, 1, FI_INT64, FI_SUM));
    await_value(&target[1], 500);
}

TEST(a_busy_receiver_holds_up_neither_1024_injects_nor_another_peer)
{
    open_pair(&a, &b, (struct options){0});
    struct node *other = open_node((struct options){0});
    int message[1024] = {0}, sent = 0;
    for (; sent < 1024; message[0] = ++sent)
        OK(fi_inject(a->ep, message, sizeof message, 0));
    while (sent < 3000 && fi_inject(a->ep, message, sizeof message, 0) == 0)
        message[0] = ++sent;
    fi_addr_t second = insert(a, other->address);
    for (int i = 0; i < 100; i++)
        OK(fi_inject(a->ep, message, sizeof message, second));
    /* The sender makes no further call. */
    for (int i = 0; i < sent; i++) {
        OK(fi_recv(b->ep, message, sizeof message, NULL, 0, NULL));
        while (fi_cq_read(b->cq, &(struct fi_cq_tagged_entry){0}, 1) != 1)
            continue;
        EQ(message[0], i);
    }
}

/* A child injects and exits, and only then does this process receive. With `greets`, the two have met before. */
static void inject_and_exit(int count, int *message, size_t len, bool greets)
{
    int there[2], back[2];
    char address[ADDRESS_LEN];
    OK(pipe(there) | pipe(back));
    capture_notices();
    if (fork() == 0) {
        a = open_node((struct options){0});
        EQ(read(there[0], address, ADDRESS_LEN), ADDRESS_LEN);
        insert(a, address);
        if (greets) {
            POST(fi_tsendmsg(a->ep, &(struct fi_msg_tagged){0}, FI_MATCH_COMPLETE));
            success(a, NULL);
            /* Its background thread then has no backlog to see to. */
            usleep(250000);
        }
        for (message[0] = 0; message[0] < count; message[0]++)
            OK(fi_inject(a->ep, message, len, 0));
        EQ(write(back[1], "", 1), 1);
        exit(0);
    }
    b = open_node((struct options){0});
    EQ(write(there[1], b->address, ADDRESS_LEN), ADDRESS_LEN);
    if (greets) {
        POST(fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
        success(b, NULL);
    }
    EQ(read(back[0], address, 1), 1);
    for (int i = 0; i < count; i++) {
        POST(fi_recv(b->ep, message, len, NULL, FI_ADDR_UNSPEC, NULL));
        success(b, NULL);
        EQ(message[0], i);
    }
    /* The exit waits for this side's word that it has them all. */
    while (waitpid(-1, NULL, WNOHANG) == 0)
        progress();
    EQ(notices("had not taken"), 0);
}

TEST(injects_that_wait_outlast_an_exit_without_a_close)
{
    int message[256];
    inject_and_exit(1000, message, sizeof message, false);
}

NETWORK_TEST(injects_that_the_network_provider_holds_outlast_an_exit)
{
    int message[2048];
    isolate();
    OK(system("echo 4096 4096 4096 >/proc/sys/net/ipv4/tcp_wmem"));
    inject_and_exit(120, message, sizeof message, true);
}

TEST(open_operations_grow_with_memory)
{
    enum { COUNT = 70000 };
    open_pair(&a, &b, (struct options){0});
    char *out = pattern(8200, 1), *in = pattern(8200, 2);
    for (int i = 0; i < COUNT; i++) {
        OK(fi_trecv(b->ep, in, 8200, NULL, 0, 1, 0, NULL));
        OK(fi_tsend(a->ep, out, i % 100 ? 1 : 8200, NULL, 0, 1, NULL));
    }
    size_t bytes = 0;
    for (int i = 0; i < COUNT; i++) {
        bytes += success(b, NULL).len;
        success(a, NULL);
    }
    EQ(bytes, COUNT + COUNT / 100 * 8199);
}

TEST(a_cap_says_its_name_once)
{
    setenv("FI_TRANSOM_MAX_OPEN", "200", 1);
    setenv("FI_TRANSOM_UNEXPECTED", "100000", 1);
    open_pair(&a, &b, (struct options){0});
    capture_notices();
    for (int i = 0; i < 210; i++)
        EQ(fi_recv(a->ep, NULL, 0, NULL, 0, NULL), i < 200 ? 0 : -FI_EAGAIN);
    EQ(notices("FI_TRANSOM_MAX_OPEN is 200,"), 1);

    char *message = pattern(8192, 0);
    for (int i = 0; i < 100; i++)
        OK(fi_inject(a->ep, message, 8192, 0));
    while (notices("FI_TRANSOM_UNEXPECTED is 100000,") == 0)
        progress();
    for (int i = 0; i < 2000; i++)
        progress();
    EQ(notices("FI_TRANSOM_UNEXPECTED"), 1);
}

LOCAL_TEST(so_does_the_cap_on_regions)
{
    enum { MOST = 65536 };
    static char memory;
    struct fid_mr *region, *refused;
    b = open_node((struct options){0});
    capture_notices();
    for (int key = 0; key < MOST; key++)
        OK(fi_mr_reg(b->domain, &memory, 1, FI_REMOTE_READ, 0, key, 0, &region, NULL));
    EQ(notices("transom:"), 0);
    for (int i = 0; i < 2; i++)
        EQ(fi_mr_reg(b->domain, &memory, 1, FI_REMOTE_READ, 0, MOST, 0, &refused, NULL), -FI_ENOSPC);
    EQ(notices("65536 memory regions"), 1);
    OK(fi_close(&region->fid));
    OK(fi_mr_reg(b->domain, &memory, 1, FI_REMOTE_READ, 0, MOST, 0, &region, NULL));
}

LOCAL_TEST(so_does_the_cap_on_a_queue)
{
    struct fi_msg_tagged any = {.addr = FI_ADDR_UNSPEC};
    b = open_node((struct options){0});
    capture_notices();
    /* Each probe leaves an entry. */
    for (int i = 0; i < 4194304; i++)
        OK(fi_trecvmsg(b->ep, &any, FI_PEEK));
    EQ(notices("transom:"), 0);
    EQ(fi_trecvmsg(b->ep, &any, FI_PEEK), -FI_EAGAIN);
    EQ(fi_send(b->ep, "", 0, NULL, insert(b, b->address), NULL), -FI_EAGAIN);
    EQ(notices("queue has 4194304 entries"), 1);
    EQ(failure(b).err, FI_ENOMSG);
    OK(fi_trecvmsg(b->ep, &any, FI_PEEK));
}

/* Fills b's store, and waits for the notice of that with no other call on b than this. */
static void await_full_store(void (*wait)(void))
{
    setenv("FI_TRANSOM_UNEXPECTED", "100000", 1);
    open_pair(&a, &b, (struct options){.wait = FI_WAIT_FD});
    capture_notices();
    char *message = pattern(8192, 0);
    for (int i = 0; i < 100; i++)
        OK(fi_inject(a->ep, message, 8192, 0));
    while (notices("FI_TRANSOM_UNEXPECTED is 100000,") == 0)
        wait();
}

static void probe_in_vain(void)
{
    OK(fi_trecvmsg(b->ep, &(struct fi_msg_tagged){.addr = FI_ADDR_UNSPEC}, FI_PEEK));
    EQ(fi_cq_read(b->cq, &(struct fi_cq_tagged_entry){0}, 1), -FI_EAVAIL);
    EQ(fi_cq_readerr(b->cq, &(struct fi_cq_err_entry){0}, 0), 1);
}

LOCAL_TEST(a_program_that_only_probes_is_waiting_too)
{
    await_full_store(probe_in_vain);
}

static void sleep_until_news(void)
{
    struct pollfd news = {.events = POLLIN};
    OK(fi_control(&b->cq->fid, FI_GETWAIT, &news.fd));
    if (fi_trywait(b->fabric, &(struct fid *){&b->cq->fid}, 1) == 0)
        poll(&news, 1, 1000);
}

LOCAL_TEST(a_program_that_sleeps_hears_of_a_full_store)
{
    await_full_store(sleep_until_news);
}

TEST(a_close_delivers_its_injects_to_another_endpoint_of_its_domain)
{
    b = open_node((struct options){0});
    struct fid_ep *sibling;
    int message[1024];
    OK(fi_endpoint(b->domain, b->info, &sibling, NULL));
    OK(fi_ep_bind(sibling, &b->av->fid, 0));
    OK(fi_ep_bind(sibling, &b->cq->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_enable(sibling));
    insert(b, b->address);
    capture_notices();
    for (message[0] = 0; message[0] < 500; message[0]++)
        OK(fi_inject(sibling, message, sizeof message, 0));
    OK(fi_close(&sibling->fid));
    EQ(notices("had not taken"), 0);
    for (int i = 0; i < 500; i++) {
        POST(fi_recv(b->ep, message, sizeof message, NULL, FI_ADDR_UNSPEC, NULL));
        success(b, NULL);
        EQ(message[0], i);
    }
}

NETWORK_TEST(an_unexpected_message_counts_for_its_own_length_and_not_for_its_buffer)
{
    setenv("FI_TRANSOM_UNEXPECTED", "2000000", 1);
    open_pair(&a, &b, (struct options){0});
    capture_notices();
    struct iovec part = {pattern(5000, 0), 5000};
    struct fi_msg message = {.msg_iov = &part, .iov_count = 1};
    for (int i = 0; i < 350; i++) {
        POST(fi_sendmsg(a->ep, &message, FI_DELIVERY_COMPLETE));
        success(a, NULL);
    }
    EQ(notices("FI_TRANSOM_UNEXPECTED"), 0);
}

static int descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

LOCAL_TEST(under_a_low_limit_an_endpoint_takes_two_descriptors_and_can_still_sleep)
{
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){63, 63}));
    a = open_node((struct options){.wait = FI_WAIT_FD});
    int before = descriptors();
    b = open_node((struct options){0});
    EQ(descriptors() - before, 2);
    /* The first sleep brings the timer. */
    OK(fi_trywait(a->fabric, &(struct fid *){&a->cq->fid}, 1));
    EQ(descriptors() - before, 3);
}

LOCAL_TEST(a_send_waits_for_a_descriptor_to_come_free)
{
    open_pair(&a, &b, (struct options){0});
    use_up_descriptors();
    EQ(fi_inject(a->ep, "", 0, 0), -FI_EAGAIN);
    for (int fd = 56; fd < 64; fd++)
        OK(close(fd));
    POST(fi_inject(a->ep, "", 0, 0));
    POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
    success(b, NULL);
}

LOCAL_TEST(so_does_a_caller_and_the_cap_says_its_name_once)
{
    open_pair(&a, &b, (struct options){0});
    capture_notices();
    OK(fi_send(a->ep, "", 0, NULL, 0, NULL));
    OK(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
    use_up_descriptors();
    while (notices("`ulimit -n`") == 0)
        progress();
    /* Long enough for further tries to accept. */
    for (int i = 0; i < 300; i++, usleep(1000))
        progress();
    EQ(notices("`ulimit -n`"), 1);
    for (int fd = 56; fd < 64; fd++)
        OK(close(fd));
    success(b, NULL);
}

TEST(default_flags_can_be_read_and_changed)
{
    open_pair(&a, &b, (struct options){.queue_flags = FI_SELECTIVE_COMPLETION});
    uint64_t flags = FI_TRANSMIT | FI_COMPLETION;
    OK(fi_control(&a->ep->fid, FI_SETOPSFLAG, &flags));
    POST(fi_send(a->ep, "", 0, NULL, 0, CONTEXT(1)));
    EQ(success(a, NULL).op_context, 1);
    for (int rx = 0; rx < 2; rx++) {
        flags = rx ? FI_RECV : FI_TRANSMIT;
        OK(fi_control(&a->ep->fid, FI_GETOPSFLAG, &flags));
        EQ(flags, rx ? 0 : FI_COMPLETION);
    }
    EQ(fi_control(&a->ep->fid, FI_GETOPSFLAG, &(uint64_t){FI_RECV | FI_TRANSMIT}), -FI_EINVAL);
    EQ(fi_control(&a->ep->fid, FI_SETOPSFLAG, &(uint64_t){FI_RECV | FI_INJECT}), -FI_EBADFLAGS);
}
