/* A steady exchange of short messages, for callgrind. Each function named count_ makes one call for
 * each message, with the arguments that Open MPI passes. */
#include "provider/support.h"

#define COUNTED __attribute__((noipa))
enum { WARM_UP = 8, WINDOW = 16, TAG = 1, RANK = 3 };
/* The bit that marks a synchronous send, which no receive looks at. */
#define IGNORED (1ull << 32)

static struct fi_cq_tagged_entry entries[100];
static uint64_t sent, got[WINDOW];

COUNTED ssize_t count_inject(struct node *node)
{
    return fi_tinjectdata(node->ep, &sent, sizeof sent, RANK, 0, TAG);
}

COUNTED ssize_t count_send(struct node *node)
{
    return fi_tsenddata(node->ep, &sent, sizeof sent, NULL, RANK, 0, TAG, &sent);
}

COUNTED ssize_t count_receive(struct node *node, uint64_t *room)
{
    return fi_trecv(node->ep, room, sizeof *room, NULL, 0, TAG, IGNORED, room);
}

COUNTED ssize_t count_receive_stored(struct node *node, uint64_t tag)
{
    return fi_trecv(node->ep, got, sizeof *got, NULL, 0, tag, IGNORED, got);
}

COUNTED ssize_t count_receive_oldest(struct node *node, uint64_t tag)
{
    return fi_trecv(node->ep, got, sizeof *got, NULL, 0, tag, IGNORED, got);
}

#define READ(name)                                                                                 \
    COUNTED ssize_t name(struct node *node) { return fi_cq_read(node->cq, entries, 100); }
READ(count_read_nothing)
READ(count_read_sent)
READ(count_read_received)
READ(count_read_window)
READ(count_read_unexpected)
READ(count_read_stored)

/* Each message of a window is received before the next is sent, and then all are at once. */
static void exchange(struct node *a, struct node *b)
{
    for (int i = 0; i < WINDOW; i++) {
        sent++;
        OK(count_receive(b, got));
        OK(count_inject(a));
        EQ(count_read_nothing(a), -FI_EAGAIN);
        EQ(count_read_received(b), 1);
        CHECK(got[0] == sent && entries[0].data == RANK);
    }
    for (int i = 0; i < WINDOW; i++) {
        OK(fi_trecv(b->ep, &got[i], sizeof sent, NULL, 0, TAG, IGNORED, NULL));
        OK(count_send(a));
        EQ(count_read_sent(a), 1);
    }
    EQ(count_read_window(b), WINDOW);
}

/* A window with as many tags comes unexpected, and is received in order or from its end. */
static void surprise(struct node *a, struct node *b, bool in_order)
{
    for (uint64_t tag = 0; tag < WINDOW; tag++)
        OK(fi_tinjectdata(a->ep, &tag, sizeof tag, RANK, 0, tag));
    EQ(in_order ? count_read_unexpected(b) : fi_cq_read(b->cq, entries, 1), -FI_EAGAIN);
    for (int i = 0; i < WINDOW; i++) {
        uint64_t tag = in_order ? i : WINDOW - 1 - i;
        OK(in_order ? count_receive_oldest(b, tag) : count_receive_stored(b, tag));
        EQ(in_order ? count_read_stored(b) : fi_cq_read(b->cq, entries, 1), 1);
        CHECK(got[0] == tag);
    }
}

/* Counting starts here. */
COUNTED void steady(void) {}

/* The argument is the number of messages. */
int main(int argc, char **argv)
{
    struct node *a, *b;
    EQ(argc, 2);
    struct options options = {.caps = FI_TAGGED | FI_DIRECTED_RECV, .threading = FI_THREAD_DOMAIN};
    open_pair(&a, &b, options);
    POST(fi_trecv(b->ep, got, sizeof sent, NULL, 0, TAG, 0, NULL));
    POST(fi_tsend(a->ep, &sent, sizeof sent, NULL, 0, TAG, NULL));
    success(a, NULL);
    success(b, NULL);
    silence(a);
    for (int round = -WARM_UP; round < atoi(argv[1]) / WINDOW; round++) {
        if (round == 0)
            steady();
        exchange(a, b);
        surprise(a, b, true);
        surprise(a, b, false);
    }
    return 0;
}
