/* An endpoint that has both shared memory and a network. Each host is a network namespace. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "support.h"

/* The hosts, and the addresses that `a` has for its peers on them. */
enum { NEAR, FAR };
static int hosts[2];
static struct node *a, *b;

enum { LONGEST = 600000 };

/* Joins two hosts by a veth pair, and leaves this process on the near one. */
static void make_hosts(void)
{
    char command[200];
    setenv("FI_TRANSOM_SHARED_MEMORY", "1", 1);
    setenv("FI_TRANSOM_INTERFACE", "wire", 1);
    for (int host = FAR; host >= NEAR; host--) {
        isolate();
        hosts[host] = open("/proc/self/ns/net", O_RDONLY);
    }
    sprintf(command, "ip link add wire type veth peer name wire netns /proc/self/fd/%d", hosts[FAR]);
    OK(system(command));
    for (int host = FAR; host >= NEAR; host--) {
        OK(setns(hosts[host], CLONE_NEWNET));
        sprintf(command, "ip address add 10.0.0.%d/24 dev wire && ip link set wire up", host + 1);
        OK(system(command));
    }
    for (int host = FAR; host >= NEAR; host--) {
        OK(setns(hosts[host], CLONE_NEWNET));
        OK(system("until ip link show wire | grep -q 'state UP'; do sleep 0.05; done"));
    }
}

/* Starts a process on a host, which opens `b`, with `a` at address 0. Call it before any node is open.
 * Returns a socket for `meet`. */
static int start_peer(int host, void (*run)(int host))
{
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    if (fork() == 0) {
        char address[ADDRESS_LEN];
        OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
        OK(setns(hosts[host], CLONE_NEWNET));
        b = open_node((struct options){0});
        EQ(write(ends[1], b->address, ADDRESS_LEN), ADDRESS_LEN);
        EQ(read(ends[1], address, ADDRESS_LEN), ADDRESS_LEN);
        insert(b, address);
        run(host);
        close_node(b);
        _exit(0);
    }
    OK(close(ends[1]));
    return ends[0];
}

/* Swaps addresses with such a process, and returns the one that `a` has for it. */
static fi_addr_t meet(int socket)
{
    char address[ADDRESS_LEN];
    EQ(read(socket, address, ADDRESS_LEN), ADDRESS_LEN);
    fi_addr_t peer = insert(a, address);
    EQ(write(socket, a->address, ADDRESS_LEN), ADDRESS_LEN);
    return peer;
}

/* In each round, each peer sends a burst. A message's number is its tag, and gives its length and bytes. */
enum { ROUNDS = 40, BURST = 25 };
static const size_t lengths[] = {0, 8, 300, 5000, 8, 20000, LONGEST};
static char *bytes[2], rooms[2 * BURST][LONGEST];

static size_t length(uint64_t number)
{
    return lengths[number % (sizeof lengths / sizeof *lengths)];
}

static void send_bursts(int host)
{
    for (int first = 0; first < ROUNDS * BURST; first += BURST) {
        POST(fi_recv(b->ep, NULL, 0, NULL, 0, NULL));
        success(b, NULL);
        for (int number = first; number < first + BURST; number++)
            POST(fi_tsend(b->ep, bytes[host] + number, length(number), NULL, 0, number, NULL));
        for (int i = 0; i < BURST; i++)
            success(b, NULL);
    }
}

static void ask_for_bursts(void)
{
    POST(fi_inject(a->ep, "", 0, NEAR));
    POST(fi_inject(a->ep, "", 0, FAR));
}

struct message {
    struct fi_cq_tagged_entry entry;
    fi_addr_t source;
};

/* Checks that a message is its sender's next. */
static void check_next(struct message got)
{
    static uint64_t next[2];
    CHECK(got.source == NEAR || got.source == FAR);
    EQ(got.entry.tag, next[got.source]++);
    EQ(got.entry.len, length(got.entry.tag));
    OK(memcmp(got.entry.op_context, bytes[got.source] + got.entry.tag, got.entry.len));
}

static struct message take(void)
{
    struct message got;
    got.entry = success(a, &got.source);
    return got;
}

/* Repeats a probe until it finds a message. */
static struct message probe(struct fi_msg_tagged wanted, uint64_t flags)
{
    for (struct message got;; progress()) {
        POST(fi_trecvmsg(a->ep, &wanted, FI_PEEK | flags));
        if (fi_cq_readfrom(a->cq, &got.entry, 1, &got.source) == 1)
            return got;
        EQ(failure(a).err, FI_ENOMSG);
    }
}

/* Receives match in the order of their posting, though a long one completes later. */
static void receive_bursts(void)
{
    struct message got[2 * BURST];
    for (int i = 0; i < 2 * BURST; i++)
        POST(fi_trecv(a->ep, rooms[i], LONGEST, NULL, FI_ADDR_UNSPEC, 0, ~0ull, rooms[i]));
    ask_for_bursts();
    for (int i = 0; i < 2 * BURST; i++) {
        struct message next = take();
        got[((char *)next.entry.op_context - rooms[0]) / LONGEST] = next;
    }
    for (int i = 0; i < 2 * BURST; i++)
        check_next(got[i]);
}

/* A wildcard receive gets the message that a wildcard probe has found, as does a claim. */
static void probe_bursts(void)
{
    struct fi_msg_tagged any = {&(struct iovec){rooms[0], LONGEST}, NULL, 1, FI_ADDR_UNSPEC,
                                .ignore = ~0ull, .context = rooms[0]};
    for (int i = 0; i < 2 * BURST; i++) {
        uint64_t claim = i % 3 ? 0 : FI_CLAIM;
        struct message found = probe(any, claim);
        POST(fi_trecvmsg(a->ep, &any, claim));
        struct message got = take();
        EQ(got.source, found.source);
        CHECK(got.entry.tag == found.entry.tag && got.entry.len == found.entry.len);
        check_next(got);
    }
}

NETWORK_TEST(wildcard_receives_and_probes_keep_the_order_of_a_local_and_a_remote_sender)
{
    char line[100];
    setenv("FI_TRANSOM_FOLDER", "", 1);
    make_hosts();
    for (int host = NEAR; host <= FAR; host++)
        bytes[host] = pattern(LONGEST + ROUNDS * BURST, host * 1000000);
    int near = start_peer(NEAR, send_bursts), far = start_peer(FAR, send_bursts);
    setenv("FI_TRANSOM_REPORT", "1", 1);
    a = open_node((struct options){0});
    EQ(meet(near), NEAR);
    EQ(meet(far), FAR);
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 3 == 0) {
            receive_bursts();
            continue;
        }
        ask_for_bursts();
        /* In some rounds both bursts wait for the probes, and in the others they race them. */
        for (int peer = NEAR; peer <= FAR && round % 3 == 1; peer++)
            probe((struct fi_msg_tagged){.addr = peer, .tag = (round + 1) * BURST - 1}, 0);
        probe_bursts();
    }
    capture_notices();
    close_node(a);
    sprintf(line, " received %d messages", ROUNDS * BURST);
    EQ(notices(line), 1);
    sprintf(line, " network-received %d messages", ROUNDS * BURST);
    EQ(notices(line), 1);
}

static void compute(int host)
{
    (void)host;
    pause();
}

NETWORK_TEST(a_cut_network_fails_the_remote_peers_operations_while_the_local_peers_go_on)
{
    enum { EXCHANGE = 2, WILDCARD };
    char *out = pattern(LONGEST, 1), *in = calloc(LONGEST, 1);
    setenv("FI_TRANSOM_FOLDER", "", 1);
    setenv("FI_TRANSOM_TIMEOUT", "2", 1);
    make_hosts();
    int far = start_peer(FAR, compute);
    open_pair(&a, &b, (struct options){0});
    EQ(meet(far), FAR);
    for (int peer = NEAR; peer <= FAR; peer++) {
        POST(fi_tsend(a->ep, out, LONGEST, NULL, peer, 1, CONTEXT(peer)));
        POST(fi_trecv(a->ep, NULL, 0, NULL, peer, 2, 0, CONTEXT(peer)));
        POST(fi_tsendmsg(a->ep, &(struct fi_msg_tagged){.addr = peer}, FI_DELIVERY_COMPLETE));
        success(a, NULL);
    }
    POST(fi_trecv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 3, 0, CONTEXT(WILDCARD)));
    capture_notices();
    OK(system("ip link set wire down && ip link set lo down"));
    POST(fi_read(a->ep, in, 1, NULL, FAR, 0, 1, CONTEXT(FAR)));

    /* Round trips with the local peer, until the remote one's three operations have failed. */
    for (int failed = 0; failed < 3; usleep(1000)) {
        struct fi_cq_tagged_entry entry;
        OK(fi_recv(a->ep, NULL, 0, NULL, NEAR, CONTEXT(EXCHANGE)));
        OK(fi_inject(a->ep, "", 0, NEAR));
        OK(fi_recv(b->ep, NULL, 0, NULL, 0, NULL));
        success(b, NULL);
        OK(fi_inject(b->ep, "", 0, 0));
        for (ssize_t count; (count = fi_cq_read(a->cq, &entry, 1)) != 1; progress()) {
            if (count == -FI_EAVAIL) {
                struct fi_cq_err_entry error = failure(a);
                CHECK(error.err == FI_ETIMEDOUT || error.err == FI_ECONNRESET);
                EQ(error.op_context, FAR);
                failed++;
            }
        }
        EQ(entry.op_context, EXCHANGE);
    }
    EQ(fi_inject(a->ep, "", 0, FAR), -FI_EHOSTUNREACH);

    POST(fi_trecv(b->ep, in, LONGEST, NULL, 0, 1, 0, NULL));
    success(b, NULL);
    OK(memcmp(in, out, LONGEST));
    EQ(success(a, NULL).op_context, NEAR);
    for (int tag = 2; tag <= 3; tag++) {
        POST(fi_tinject(b->ep, "", 0, 0, tag));
        EQ(success(a, NULL).op_context, tag == 2 ? NEAR : WILDCARD);
    }
}

static void send_three(int host)
{
    (void)host;
    for (int tag = 0; tag < 3; tag++)
        POST(fi_tinject(b->ep, "", 0, 0, tag));
}

NETWORK_TEST(a_peer_that_has_left_the_folder_is_not_sought_on_the_network)
{
    int status;
    make_hosts();
    int far = start_peer(FAR, send_three);
    a = open_node((struct options){0});
    fi_addr_t peer = meet(far);
    CHECK(wait(&status) > 0 && status == 0);
    for (int tag = 2; tag >= 0; tag--) {
        POST(fi_trecv(a->ep, NULL, 0, NULL, peer, tag, 0, NULL));
        EQ(success(a, NULL).tag, tag);
    }
    EQ(fi_trecv(a->ep, NULL, 0, NULL, peer, 0, 0, NULL), -FI_EHOSTUNREACH);
    EQ(fi_inject(a->ep, "", 0, peer), -FI_EHOSTUNREACH);
}
