/* What is particular to peers on the network. Most other tests run over it too. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "support.h"

static struct node *a, *b;

/* A process that answers one message, and then makes no further call. Call it before any node is open. */
static pid_t start_peer(char *address)
{
    int ends[2];
    OK(pipe(ends));
    pid_t child = fork();
    if (child == 0) {
        alarm(100);
        char theirs[ADDRESS_LEN];
        b = open_node((struct options){0});
        EQ(write(ends[1], b->address, ADDRESS_LEN), ADDRESS_LEN);
        POST(fi_recv(b->ep, theirs, sizeof theirs, NULL, FI_ADDR_UNSPEC, NULL));
        success(b, NULL);
        fi_addr_t caller = insert(b, theirs);
        POST(fi_inject(b->ep, "", 0, caller));
        POST(fi_tinject(b->ep, "last", 5, caller, 7));
        pause();
    }
    EQ(read(ends[0], address, ADDRESS_LEN), ADDRESS_LEN);
    return child;
}

/* Leaves three operations that wait for the peer. */
static fi_addr_t greet(const char *address)
{
    static char room[1 << 20];
    fi_addr_t peer = insert(a, address);
    POST(fi_inject(a->ep, a->address, ADDRESS_LEN, peer));
    POST(fi_recv(a->ep, NULL, 0, NULL, peer, NULL));
    success(a, NULL);
    POST(fi_tsend(a->ep, room, sizeof room, NULL, peer, 1, CONTEXT(peer)));
    POST(fi_tsendmsg(a->ep, &(struct fi_msg_tagged){.addr = peer, .context = CONTEXT(peer)},
                     FI_MATCH_COMPLETE));
    POST(fi_recv(a->ep, NULL, 0, NULL, peer, CONTEXT(peer)));
    return peer;
}

static void expect_end(fi_addr_t peer)
{
    for (int i = 0; i < 3; i++) {
        struct fi_cq_err_entry error = failure(a);
        CHECK(error.err == FI_ETIMEDOUT || error.err == FI_ECONNRESET);
        EQ(error.op_context, peer);
    }
    POST(fi_inject(a->ep, "", 0, peer) == -FI_EHOSTUNREACH ? 0 : -FI_EAGAIN);
}

static void await_last(fi_addr_t peer)
{
    for (bool there = false; !there; progress()) {
        POST(fi_trecvmsg(a->ep, &(struct fi_msg_tagged){.addr = peer, .tag = 7}, FI_PEEK));
        there = fi_cq_read(a->cq, &(struct fi_cq_tagged_entry){0}, 1) == 1;
        fi_cq_readerr(a->cq, &(struct fi_cq_err_entry){0}, 0);
    }
}

NETWORK_TEST(a_silent_peer_fails_its_own_operations_and_one_that_computes_fails_none)
{
    char addresses[2][ADDRESS_LEN], in[5];
    setenv("FI_TRANSOM_TIMEOUT", "2", 1);
    pid_t busy = start_peer(addresses[0]), silent = start_peer(addresses[1]);
    a = open_node((struct options){0});
    capture_notices();
    fi_addr_t first = greet(addresses[0]), second = greet(addresses[1]);
    await_last(second);
    OK(kill(silent, SIGSTOP));
    expect_end(second);
    EQ(notices("silent for FI_TRANSOM_TIMEOUT"), 1);

    POST(fi_trecv(a->ep, in, sizeof in, NULL, second, 7, 0, NULL));
    success(a, NULL);
    OK(strcmp(in, "last"));
    POST(fi_tsendmsg(a->ep, &(struct fi_msg_tagged){.addr = first}, FI_DELIVERY_COMPLETE));
    success(a, NULL);
    OK(kill(silent, SIGKILL));
    OK(kill(busy, SIGKILL));
    expect_end(first);
}

NETWORK_TEST(a_cut_network_fails_what_waits_for_it)
{
    char address[ADDRESS_LEN];
    setenv("FI_TRANSOM_TIMEOUT", "2", 1);
    isolate();
    pid_t child = start_peer(address);
    a = open_node((struct options){.wait = FI_WAIT_UNSPEC});
    capture_notices();
    fi_addr_t peer = greet(address);
    OK(system("ip link set lo down"));
    EQ(fi_cq_sread(a->cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, -1), -FI_EAVAIL);
    expect_end(peer);
    OK(kill(child, SIGKILL));
}

NETWORK_TEST(a_network_that_is_not_there_is_named)
{
    struct fi_info *info;
    setenv("FI_TRANSOM_NETWORK", "pigeon", 1);
    capture_notices();
    EQ(fi_getinfo(fi_version(), NULL, NULL, 0, new_hints(), &info), -FI_ENODATA);
    EQ(notices("FI_TRANSOM_NETWORK is \"pigeon\""), 1);
}

NETWORK_TEST(a_damaged_address_is_refused)
{
    a = open_node((struct options){0});
    char text[100], damaged[ADDRESS_LEN];
    fi_av_straddr(a->av, a->address, text, &(size_t){sizeof text});
    OK(strncmp(text, "transom://", 10));
    memcpy(damaged, a->address, ADDRESS_LEN);
    memset(damaged + 9, 0xff, ADDRESS_LEN - 9);
    EQ(fi_av_insert(a->av, damaged, 1, NULL, 0, NULL), 0);
}

/* As in src/network/packet.rs. */
struct header {
    uint64_t sender;
    uint32_t serial, taken, id;
    uint8_t kind, flags, operation, number;
    uint64_t tag, address, len, data;
};
enum { MESSAGE = 1, WRITE, READ, ATOMIC, BYE, HELLO, ACK, PING, DONE, GRANT, PULL, PIECE };

/* An address in binary: its first byte, its host and a name that was made up come before these. */
enum { NAME_LEN = 22, NAME = 23 };

static void send_raw(struct node *from, struct header header, const void *payload, size_t len)
{
    struct iovec parts[] = {{&header, sizeof header}, {(void *)payload, len}};
    POST(fi_sendv(from->ep, parts, NULL, len ? 2 : 1, 0, NULL));
    success(from, NULL);
}

/* Makes up an address with this number for a node of the network provider. Returns its packets' `sender`. */
static uint64_t pose(struct node *raw, unsigned char number, unsigned char *address)
{
    memset(address, 0, ADDRESS_LEN);
    address[0] = 0xf7;
    address[1] = number;
    address[NAME_LEN] = b->address[NAME_LEN];
    memcpy(address + NAME, raw->address, address[NAME_LEN]);
    uint64_t sender = 0xcbf29ce484222325;
    for (int at = 0; at < ADDRESS_LEN; at++)
        sender = (sender ^ address[at]) * 0x100000001b3;
    return sender;
}

/* The last packet that `await` has found. */
static struct {
    struct header header;
    char payload[4 * ADDRESS_LEN];
} packet;

static void await(struct node *raw, int kind)
{
    do {
        POST(fi_recv(raw->ep, &packet, sizeof packet, NULL, FI_ADDR_UNSPEC, NULL));
        success(raw, NULL);
    } while (packet.header.kind != kind);
}

/* Opens a session with `b` by hand, sends a request, and replaces that with the answer of this kind. */
static struct node *request(struct header *header, int answer)
{
    unsigned char address[ADDRESS_LEN];
    struct node *raw = open_node((struct options){.provider = getenv("FI_TRANSOM_NETWORK")});
    insert(raw, b->address + NAME);
    uint64_t sender = header->sender = pose(raw, 0, address);
    send_raw(raw, (struct header){.sender = sender, .kind = HELLO}, address, ADDRESS_LEN);
    send_raw(raw, *header, NULL, 0);
    await(raw, answer);
    *header = packet.header;
    header->sender = sender;
    capture_notices();
    return raw;
}

NETWORK_TEST(a_session_may_end_in_the_batch_that_has_its_piece)
{
    static char room[1 << 20];
    b = open_node((struct options){0});
    POST(fi_trecv(b->ep, room, sizeof room, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
    struct header header = {.kind = MESSAGE, .flags = 1 | 4, .id = 1, .len = sizeof room};
    struct node *raw = request(&header, PULL);
    /* The first piece makes the connection. */
    fi_addr_t bulk = insert(raw, packet.payload);
    POST(fi_tinject(raw->ep, "piece", 5, bulk, header.tag));
    await(raw, PULL);
    POST(fi_inject(raw->ep, &(struct header){.sender = header.sender}, sizeof header, 0));
    POST(fi_tinject(raw->ep, "piece", 5, bulk, packet.header.tag));
    EQ(failure(b).err, FI_EIO);
}

NETWORK_TEST(with_libfabric_2_a_receive_fails_and_is_free_if_its_sender_stops_within_a_piece)
{
    if (FI_MAJOR(fi_version()) < 2)
        return;
    size_t len = 64 << 20, other = 8 << 20;
    char *out = memset(malloc(len), 1, len), *room = calloc(len, 1), *in = malloc(other);
    open_pair(&a, &b, (struct options){0});
    POST(fi_trecv(b->ep, room, len, NULL, FI_ADDR_UNSPEC, 0, 0, room));
    struct header header = {.kind = MESSAGE, .flags = 1 | 4, .id = 1, .len = len};
    struct node *raw = request(&header, PULL);
    fi_addr_t bulk = insert(raw, packet.payload);
    POST(fi_tsend(raw->ep, out, len, NULL, bulk, header.tag, NULL));
    while (!room[1 << 16])
        progress();
    OK(fi_inject(raw->ep, &(struct header){.sender = header.sender}, sizeof header, 0));
    struct fid_cq *stopped = raw->cq;
    raw->cq = NULL;

    /* Another peer's long messages arrive before, while and after the buffer is taken back. */
    bool failed = false;
    for (int after = 0; after < 2; after += failed) {
        struct fi_cq_tagged_entry entry = {0};
        POST(fi_recv(b->ep, memset(in, 0, other), other, NULL, 0, in));
        POST(fi_send(a->ep, out, other, NULL, 0, NULL));
        success(a, NULL);
        for (ssize_t got; (got = fi_cq_read(b->cq, &entry, 1)) != 1; progress()) {
            if (got == -FI_EAVAIL) {
                struct fi_cq_err_entry error = failure(b);
                CHECK(error.err == FI_EIO && error.op_context == room && !room[len - 1]);
                memset(room, 0, len);
                failed = true;
            }
        }
        CHECK(entry.op_context == in && !memcmp(in, out, other));
    }
    raw->cq = stopped;
    silence(b);
    CHECK(!memchr(room, 1, len));
}

NETWORK_TEST(a_region_stays_busy_while_a_piece_of_it_is_on_its_way)
{
    size_t len = 256 << 20;
    struct fid_mr *region;
    b = open_node((struct options){0});
    OK(fi_mr_reg(b->domain, calloc(len, 1), len, FI_REMOTE_READ, 0, 1, 0, &region, NULL));
    struct header header = {.kind = READ, .id = 1, .tag = 1, .len = len};
    struct node *raw = request(&header, GRANT);
    struct header pull = {.sender = header.sender, .kind = PULL, .id = (uint32_t)header.data,
                          .len = len, .data = len};
    /* Only `b` makes progress from here on, so nothing takes the piece. */
    packet.header = pull;
    memcpy(packet.payload, raw->address, b->address[NAME_LEN]);
    POST(fi_inject(raw->ep, &packet, sizeof pull + b->address[NAME_LEN], 0));
    for (int i = 0; i < 100; i++, usleep(1000))
        fi_cq_read(b->cq, NULL, 0);
    OK(fi_inject(raw->ep, &(struct header){.sender = header.sender}, sizeof header, 0));
    while (notices("makes no sense") == 0)
        fi_cq_read(b->cq, NULL, 0);
    EQ(fi_close(&region->fid), -FI_EBUSY);
}

NETWORK_TEST(a_peer_that_breaks_the_protocol_spoils_only_its_own_session)
{
    open_pair(&a, &b, (struct options){0});
    static char memory[16];
    OK(fi_mr_reg(b->domain, memory, 8, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0,
                 &(struct fid_mr *){0}, NULL));
    struct node *raw = open_node((struct options){.provider = getenv("FI_TRANSOM_NETWORK")});
    insert(raw, b->address + NAME);
    capture_notices();

    /* Each of these is refused, and the packet without a kind that follows ends its session. */
    const struct header packets[] = {
        {.kind = MESSAGE, .len = 1 << 30},
        {.kind = MESSAGE, .flags = 4, .len = UINT64_MAX},
        {.kind = MESSAGE, .serial = 1 << 20, .len = 8},
        {.kind = WRITE, .tag = 1, .address = 1, .len = 8},
        {.kind = WRITE, .tag = 1, .address = UINT64_MAX, .len = 8},
        {.kind = WRITE, .tag = 1, .len = 1},
        {.kind = READ, .tag = 1, .len = UINT64_MAX},
        {.kind = ATOMIC, .tag = 1, .operation = 255, .len = 8},
        {.kind = ATOMIC, .tag = 1, .flags = 32, .len = UINT64_MAX},
        {.kind = ACK, .taken = 1000},
        {.kind = DONE, .id = 1},
        {.kind = GRANT, .id = 1},
        {.kind = PULL, .id = 1, .len = 8, .data = 8},
        {.kind = PIECE, .id = 1},
    };
    for (int i = 0; i < (int)(sizeof packets / sizeof *packets); i++) {
        unsigned char address[ADDRESS_LEN];
        struct header header = packets[i];
        header.sender = pose(raw, (unsigned char)i, address);
        send_raw(raw, header, "stranger", 8);
        send_raw(raw, (struct header){.sender = header.sender, .kind = HELLO}, address, ADDRESS_LEN);
        send_raw(raw, header, "nonsense", 8);
        send_raw(raw, (struct header){.sender = header.sender}, NULL, 0);
        while (notices("makes no sense") == i)
            progress();
    }
    /* Nor does a name that the network provider cannot read keep later peers out. */
    unsigned char address[ADDRESS_LEN];
    raw->address[0] ^= 0x40;
    send_raw(raw, (struct header){.sender = pose(raw, 99, address), .kind = HELLO}, address, ADDRESS_LEN);
    silence(b);
    POST(fi_send(raw->ep, "short", 5, NULL, 0, NULL));
    success(raw, NULL);

    char in[8];
    POST(fi_inject(a->ep, "honest", 7, 0));
    POST(fi_recv(b->ep, in, sizeof in, NULL, FI_ADDR_UNSPEC, NULL));
    success(b, NULL);
    CHECK(!strcmp(in, "honest") && !memcmp(memory, (char[16]){0}, sizeof memory));
}

/* Lists on both sides, a receive that is too short, and a buffer for many. */
static void move_long_messages(void)
{
    open_pair(&a, &b, (struct options){0});
    size_t len = 1000000;
    char *out = pattern(len, 1), *in = pattern(3 * len, 2);
    struct iovec from[] = {{out, 1}, {out + 1, 300000}, {out + 300001, len - 300001}};
    struct iovec to[] = {{in, 700000}, {NULL, 0}, {in + 700000, len}};
    POST(fi_tsendv(a->ep, from, NULL, 3, 0, 1, NULL));
    POST(fi_trecvv(b->ep, to, NULL, 3, 0, 1, 0, NULL));
    EQ(success(b, NULL).len, len);
    success(a, NULL);
    OK(memcmp(in, out, len));

    for (size_t room = 0; room < len; room += 600000) {
        memset(in, 0, len);
        POST(fi_tsend(a->ep, out, len, NULL, 0, 1, NULL));
        POST(fi_trecv(b->ep, in, room, NULL, 0, 1, 0, NULL));
        struct fi_cq_err_entry error = failure(b);
        CHECK(error.err == FI_ETRUNC && error.len == room && error.olen == len - room);
        CHECK(!memcmp(in, out, room) && in[room] == 0);
        success(a, NULL);
    }

    struct fi_msg many = {&(struct iovec){in, 3 * len}, NULL, 1, FI_ADDR_UNSPEC, NULL, 0};
    POST(fi_recvmsg(b->ep, &many, FI_MULTI_RECV));
    POST(fi_senddata(a->ep, out, len, NULL, 5, 0, NULL));
    POST(fi_inject(a->ep, "!", 1, 0));
    for (int i = 0; i < 2; i++) {
        struct fi_cq_tagged_entry got = success(b, NULL);
        CHECK(got.buf == in ? got.len == len && got.data == 5 : got.buf == in + len && got.len == 1);
    }
    CHECK(!memcmp(in, out, len) && in[len] == '!');
    success(a, NULL);
}

TEST(long_messages_fill_lists_and_stop_at_the_end_of_their_room)
{
    move_long_messages();
}

NETWORK_TEST(long_messages_keep_to_the_limit_for_a_tagged_transfer)
{
    setenv("FI_TRANSOM_BULK_LIMIT", "200000", 1);
    setenv("FI_TRANSOM_REPORT", "1", 1);
    move_long_messages();
    capture_notices();
    close_node(b);
    /* 1 + 2 + 2 + 2 pieces for the lists, 3 for the short room, and 5 for the last. */
    EQ(notices("network-received 5 messages of 4000001 bytes, bulk 15"), 1);
}

NETWORK_TEST(long_messages_need_no_tagged_transfer)
{
    setenv("FI_TRANSOM_BULK_LIMIT", "0", 1);
    setenv("FI_TRANSOM_REPORT", "1", 1);
    move_long_messages();
    capture_notices();
    close_node(b);
    EQ(notices("network-received 5 messages of 4000001 bytes, bulk 0"), 1);
}

/* Moves so many long messages at once to `b`, and closes it for its report. */
static void move_and_report(int count)
{
    enum { LEN = 1000000 };
    char *out = pattern(LEN + count, 1), *in = calloc(count, LEN);
    for (int i = 0; i < count; i++)
        POST(fi_tsend(a->ep, out + i, LEN, NULL, 0, i, NULL));
    /* All their offers have come before the first receive. */
    POST(fi_sendmsg(a->ep, &(struct fi_msg){0}, FI_DELIVERY_COMPLETE));
    success(a, NULL);
    for (int i = 0; i < count; i++)
        OK(fi_trecv(b->ep, in + i * LEN, LEN, NULL, 0, i, 0, NULL));
    for (int i = 0; i < count; i++) {
        EQ(success(b, NULL).len, LEN);
        success(a, NULL);
    }
    for (int i = 0; i < count; i++)
        OK(memcmp(in + i * LEN, out + i, LEN));
    close_node(b);
}

NETWORK_TEST(long_messages_go_in_packets_if_no_endpoint_can_be_opened_for_them)
{
    setenv("FI_TRANSOM_REPORT", "1", 1);
    open_pair(&a, &b, (struct options){0});
    POST(fi_sendmsg(a->ep, &(struct fi_msg){0}, FI_DELIVERY_COMPLETE));
    success(a, NULL);
    capture_notices();
    use_up_descriptors();
    move_and_report(2);
    EQ(notices("network-received 4 messages of 2000000 bytes, bulk 0\n"), 1);
}

/* libfabric 2's tcp has no such limit. */
NETWORK_TEST(with_libfabric_1_long_messages_go_in_packets_while_the_receive_queue_is_full)
{
    if (FI_MAJOR(fi_version()) > 1)
        return;
    setenv("FI_OFI_RXM_RX_SIZE", "16", 1);
    setenv("FI_TRANSOM_BULK_LIMIT", "250000", 1);
    setenv("FI_TRANSOM_REPORT", "1", 1);
    open_pair(&a, &b, (struct options){0});
    capture_notices();
    move_and_report(40);
    EQ(notices("network-received 41 messages of 40000000 bytes"), 1);
    /* Without a refusal, each would have taken four tagged transfers. */
    EQ(notices("40000000 bytes, bulk 160\n") + notices("40000000 bytes, bulk 0\n"), 0);
}

NETWORK_TEST(a_goodbye_waits_for_the_last_piece)
{
    static char room[8];
    b = open_node((struct options){0});
    POST(fi_trecv(b->ep, room, sizeof room, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
    struct header header = {.kind = MESSAGE, .flags = 1 | 4, .id = 1, .len = 6};
    struct node *raw = request(&header, PULL);
    fi_addr_t bulk = insert(raw, packet.payload);
    send_raw(raw, (struct header){.sender = header.sender, .kind = BYE, .serial = 1}, NULL, 0);
    silence(b);
    POST(fi_tinject(raw->ep, "piece", 6, bulk, header.tag));
    EQ(success(b, NULL).len, 6);
    OK(strcmp(room, "piece"));
    await(raw, ACK);
    EQ(packet.header.taken, 2);
}

NETWORK_TEST(an_end_loses_the_long_message_that_it_cuts_and_not_the_next)
{
    char in[8];
    b = open_node((struct options){0});
    struct header header = {.kind = MESSAGE, .flags = 4, .id = 1, .len = 1 << 20};
    struct node *raw = request(&header, PULL);
    struct header next = {.sender = header.sender, .kind = MESSAGE, .serial = 1, .id = 2, .len = 5};
    send_raw(raw, next, "next", 5);
    send_raw(raw, (struct header){.sender = header.sender}, NULL, 0);
    POST(fi_recv(b->ep, in, sizeof in, NULL, FI_ADDR_UNSPEC, NULL));
    EQ(success(b, NULL).len, 5);
    OK(strcmp(in, "next"));
}

NETWORK_TEST(messages_that_a_peer_has_left_keep_no_other_receive_from_failing)
{
    size_t len = 100000;
    char *out = pattern(len, 1), *in = malloc(len);
    open_pair(&a, &b, (struct options){0});
    POST(fi_trecv(b->ep, NULL, 0, NULL, 0, 1, 0, CONTEXT(1)));
    POST(fi_inject(a->ep, out, 8, 0));
    POST(fi_send(a->ep, out, len, NULL, 0, NULL));
    success(a, NULL);
    close_node(a);
    EQ(failure(b).err, FI_ECONNRESET);
    POST(fi_trecv(b->ep, NULL, 0, NULL, 0, 2, 0, CONTEXT(2)));
    EQ(failure(b).err, FI_ECONNRESET);
    for (size_t size = 8; size <= len; size += len - 8) {
        POST(fi_recv(b->ep, in, len, NULL, 0, NULL));
        EQ(success(b, NULL).len, size);
        OK(memcmp(in, out, size));
    }
}

NETWORK_TEST(peers_that_stall_within_a_packet_hold_up_no_other)
{
    enum { STALLED = 12, LEN = 512 << 10 };
    open_pair(&a, &b, (struct options){0});
    for (int i = 0; i < STALLED; i++) {
        unsigned char address[ADDRESS_LEN];
        struct node *raw = open_node((struct options){.provider = getenv("FI_TRANSOM_NETWORK")});
        insert(raw, b->address + NAME);
        struct header *long_one = calloc(1, LEN);
        *long_one = (struct header){.sender = pose(raw, (unsigned char)i, address), .kind = ACK};
        send_raw(raw, (struct header){.sender = long_one->sender, .kind = HELLO}, address, ADDRESS_LEN);
        /* More than its socket takes, and nothing sends the rest. */
        for (int sent = 0; sent < 32; sent++)
            OK(fi_send(raw->ep, long_one, LEN, NULL, 0, NULL));
        raw->cq = NULL;
        silence(b);
    }
    POST(fi_inject(a->ep, "", 0, 0));
    POST(fi_recv(b->ep, NULL, 0, NULL, 0, NULL));
    success(b, NULL);
}

NETWORK_TEST(a_caller_that_was_turned_away_stays_out_of_reach)
{
    setenv("FI_TRANSOM_MAX_PEERS", "1", 1);
    open_pair(&a, &b, (struct options){0});
    struct node *late = open_node((struct options){0});
    insert(late, b->address);
    capture_notices();
    POST(fi_sendmsg(a->ep, &(struct fi_msg){0}, FI_DELIVERY_COMPLETE));
    success(a, NULL);
    POST(fi_inject(late->ep, "", 0, 0));
    while (notices("FI_TRANSOM_MAX_PEERS") == 0)
        progress();
    POST(fi_recv(b->ep, NULL, 0, NULL, 0, NULL));
    success(b, NULL);
    close_node(a);
    silence(b);
    EQ(fi_inject(b->ep, "", 0, insert(b, late->address)), -FI_EHOSTUNREACH);
}

static void *close_in_a_thread(void *endpoint)
{
    OK(fi_close(endpoint));
    return NULL;
}

NETWORK_TEST(two_that_close_behind_each_others_atomics_need_not_wait)
{
    static long sums[2], one = 1;
    struct fid_mr *regions[2];
    pthread_t other;
    open_pair(&a, &b, (struct options){0});
    struct node *both[] = {a, b};
    for (int i = 0; i < 2; i++) {
        OK(fi_mr_reg(both[i]->domain, &sums[i], 8, FI_REMOTE_WRITE, 0, 1, 0, &regions[i], NULL));
        POST(fi_sendmsg(both[i]->ep, &(struct fi_msg){0}, FI_DELIVERY_COMPLETE));
        success(both[i], NULL);
    }
    capture_notices();
    for (int i = 0; i < 200; i++)
        OK(fi_inject_atomic(both[i % 2]->ep, &one, 1, 0, 0, 1, FI_INT64, FI_SUM));
    OK(pthread_create(&other, NULL, close_in_a_thread, a->ep));
    OK(fi_close(&b->ep->fid));
    OK(pthread_join(other, NULL));
    EQ(notices("had not taken all"), 0);
}
