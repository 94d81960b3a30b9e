/* The provider as the local half of another: a small owner that matches by itself, and lnx. */
#include <poll.h>

#include "support.h"

/* fi_peer(3) as it is from libfabric 2.3 on. Debian's headers have only an earlier draft. */
struct shared_receive;
struct receive {
    struct shared_receive *shared;
    fi_addr_t addr;
    size_t len;
    uint64_t tag, data, flags;
    void *context;
    size_t count;
    void **descriptors, *peer_context, *owner_context;
    struct iovec *iov;
};
struct match {
    fi_addr_t addr;
    size_t len;
    uint64_t tag;
};
struct owner_ops {
    size_t size;
    int (*get[2])(struct shared_receive *, struct match *, struct receive **);
    int (*queue[2])(struct receive *);
    void (*renumber)(struct shared_receive *, fi_addr_t (*)(struct receive *));
    void (*free)(struct receive *);
};
struct shared_receive {
    struct fid_ep ep;
    struct owner_ops *owner;
    struct {
        size_t size;
        int (*start[2])(struct receive *), (*discard[2])(struct receive *);
    } *peer;
};
struct queue_ops {
    size_t size;
    ssize_t (*write)(void *, void *, uint64_t, size_t, void *, uint64_t, uint64_t, fi_addr_t);
    ssize_t (*write_error)(void *, const struct fi_cq_err_entry *);
};
struct imported {
    size_t size;
    void *object;
};

/* The owner has room for one posted receive, and keeps all else in order of arrival. */
static struct receive *posted, *waiting[4];
static struct fi_cq_err_entry last;
static fi_addr_t last_source;
static int waiting_count, written, freed;

static int get(struct shared_receive *shared, struct match *match, struct receive **entry)
{
    bool found = posted && posted->tag == match->tag;
    *entry = found ? posted : calloc(1, sizeof **entry);
    posted = found ? NULL : posted;
    (*entry)->shared = shared;
    (*entry)->addr = match->addr;
    (*entry)->len = match->len;
    (*entry)->tag = match->tag;
    return found ? 0 : -FI_ENOENT;
}

static int queue(struct receive *entry)
{
    waiting[waiting_count++] = entry;
    return 0;
}

static void renumber(struct shared_receive *shared, fi_addr_t (*source)(struct receive *))
{
    for (int i = 0; i < waiting_count; i++)
        if (waiting[i]->shared == shared && waiting[i]->addr == FI_ADDR_UNSPEC)
            waiting[i]->addr = source(waiting[i]);
}

static void free_entry(struct receive *entry)
{
    /* A buffer for many is released here, which must come after its last completion. */
    EQ(last.op_context, entry->context);
    free(entry);
    freed++;
}

static ssize_t write_entry(void *cq, void *context, uint64_t flags, size_t len, void *buffer,
                           uint64_t data, uint64_t tag, fi_addr_t source)
{
    (void)cq;
    last = (struct fi_cq_err_entry){
        .op_context = context, .flags = flags, .len = len, .buf = buffer, .data = data, .tag = tag};
    last_source = source;
    written++;
    return 0;
}

static ssize_t write_error(void *cq, const struct fi_cq_err_entry *error)
{
    (void)cq;
    last = *error;
    written++;
    return 0;
}

static struct receive *give_room(struct receive *entry, struct iovec *room, int context)
{
    entry->iov = room;
    entry->count = 1;
    entry->context = CONTEXT(context);
    return entry;
}

static struct fid_cq *owned_queue;

static void await_count(int *count, int wanted)
{
    while (*count < wanted) {
        EQ(fi_cq_read(owned_queue, NULL, 0), -FI_EAGAIN);
        progress();
    }
    EQ(*count, wanted);
}

LOCAL_TEST(an_owner_matches_and_gets_the_completions)
{
    struct fi_info *hints = new_hints(), *info;
    hints->caps = FI_MSG | FI_TAGGED | FI_PEER | FI_AV_USER_ID;
    if (FI_MAJOR(fi_version()) < 2) {
        EQ(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info), -FI_ENODATA);
        return;
    }
    CHECK(fi_version() >= FI_VERSION(2, 3));
    OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
    struct node *a = open_node((struct options){0}), *b = open_node((struct options){0});
    struct owner_ops ops = {sizeof ops, {get, get}, {queue, queue}, renumber, free_entry};
    struct shared_receive shared = {.owner = &ops};
    struct queue_ops queue_ops = {sizeof queue_ops, write_entry, write_error};
    struct {
        struct fid fid;
        struct queue_ops *ops;
    } cq = {.ops = &queue_ops};
    struct fid_ep *ep, *import;
    char address[ADDRESS_LEN];
    OK(fi_cq_open(b->domain, &(struct fi_cq_attr){.flags = FI_PEER, .wait_obj = FI_WAIT_FD},
                  &owned_queue, &(struct imported){sizeof(struct imported), &cq}));
    OK(fi_srx_context(b->domain, &(struct fi_rx_attr){.op_flags = FI_PEER}, &import,
                      &(struct imported){sizeof(struct imported), &shared}));
    OK(fi_endpoint(b->domain, info, &ep, NULL));
    OK(fi_ep_bind(ep, &b->av->fid, 0));
    OK(fi_ep_bind(ep, &owned_queue->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_ep_bind(ep, &import->fid, 0));
    OK(fi_enable(ep));
    OK(fi_getname(&ep->fid, address, &(size_t){ADDRESS_LEN}));
    EQ(fi_recv(ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPNOTSUPP);
    EQ(fi_trecv(import, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL), -FI_ENOSYS);
    insert(a, address);

    /* Unexpected, and from a sender that the owner learns of later. */
    size_t len = 1 << 20;
    char *out = pattern(len, 1), *in = pattern(len, 2);
    POST(fi_tsenddata(a->ep, out, len, NULL, 42, 0, 1, NULL));
    POST(fi_tsend(a->ep, out, len, NULL, 0, 2, NULL));
    await_count(&waiting_count, 2);
    POST(fi_inject(a->ep, "too long", 8, 0));
    await_count(&waiting_count, 3);
    CHECK(waiting[0]->addr == FI_ADDR_UNSPEC && waiting[0]->len == len && waiting[0]->data == 42);
    CHECK(waiting[0]->flags == FI_REMOTE_CQ_DATA && waiting[1]->flags == 0);
    fi_addr_t addr = 1234;
    EQ(fi_av_insert(b->av, a->address, 1, &addr, FI_AV_USER_ID, NULL), 1);
    CHECK(waiting[0]->addr == 1234 && waiting[2]->addr == 1234);
    waiting_count = 0;

    OK(shared.peer->discard[1](waiting[1]));
    OK(shared.peer->start[1](give_room(waiting[0], &(struct iovec){in, len}, 1)));
    await_count(&freed, 1);
    CHECK(last.len == len && last.tag == 1 && last.data == 42 && last_source == 1234);
    EQ(last.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
    OK(memcmp(in, out, len));
    OK(shared.peer->start[0](give_room(waiting[2], &(struct iovec){in, 3}, 2)));
    await_count(&freed, 2);
    CHECK(last.err == FI_ETRUNC && last.olen == 5 && !memcmp(in, "too", 3));
    success(a, NULL);
    success(a, NULL);

    /* Expected, and a send of its own. */
    posted = give_room(calloc(1, sizeof *posted), &(struct iovec){in, len}, 3);
    posted->tag = 9;
    POST(fi_tinject(a->ep, "soon", 5, 0, 9));
    await_count(&freed, 3);
    CHECK(last.len == 5 && !strcmp(in, "soon") && waiting_count == 0);
    POST(fi_send(ep, "", 0, NULL, addr, CONTEXT(4)));
    await_count(&written, 4);
    CHECK(last.op_context == CONTEXT(4) && last.flags == (FI_SEND | FI_MSG));

    /* An owner that sleeps is woken, even if another call has taken the message from its link. */
    struct pollfd news = {.events = POLLIN};
    OK(fi_control(&owned_queue->fid, FI_GETWAIT, &news.fd));
    while (fi_trywait(b->fabric, &(struct fid *){&owned_queue->fid}, 1) != 0 || poll(&news, 1, 50))
        continue;
    POST(fi_tinject(a->ep, "", 0, 0, 1));
    fi_cq_read(b->cq, NULL, 0);
    EQ(poll(&news, 1, 0), 1);
    await_count(&waiting_count, 1);

    /* A close gives back the entry of an open receive, and the owner may then drop what is left. */
    POST(fi_tsend(a->ep, out, len, NULL, 0, 2, NULL));
    await_count(&waiting_count, 2);
    OK(shared.peer->start[1](give_room(waiting[1], &(struct iovec){in, len}, 5)));
    OK(fi_close(&ep->fid));
    EQ(freed, 4);
    OK(shared.peer->discard[1](waiting[0]));
    OK(fi_close(&import->fid));
    OK(fi_close(&owned_queue->fid));
    close_node(b);
}

LOCAL_TEST(a_vector_may_leave_all_ids_to_the_program)
{
    struct node *a = open_node((struct options){0});
    struct node *b = open_node((struct options){.vector_flags = FI_AV_USER_ID});
    /* fi_av_set_user_id is the third entry beyond the table in Debian's headers. */
    int (*set_id)(struct fid_av *, fi_addr_t, fi_addr_t, uint64_t);
    memcpy(&set_id, (void **)(b->av->ops + 1) + 2, sizeof set_id);
    insert(a, b->address);
    insert(b, a->address);
    for (int round = 0; round < 2; round++) {
        fi_addr_t source;
        POST(fi_inject(a->ep, "", 0, 0));
        POST(fi_recv(b->ep, NULL, 0, NULL, 0, NULL));
        success(b, &source);
        EQ(source, round ? 77 : FI_ADDR_NOTAVAIL);
        OK(set_id(b->av, 0, 77, 0));
    }
}
