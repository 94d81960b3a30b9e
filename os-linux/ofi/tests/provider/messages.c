/* Sends, receives and their completions. */
#include "support.h"

static struct node *a, *b;

static ssize_t tagged(bool send, void *buffer, size_t len, uint64_t tag, int context, uint64_t flags)
{
    struct iovec iov = {buffer, len};
    struct fi_msg_tagged message = {&iov, NULL, 1, 0, tag, 0, CONTEXT(context), 0};
    return send ? fi_tsendmsg(a->ep, &message, flags) : fi_trecvmsg(b->ep, &message, flags);
}

TEST(every_size_arrives_with_its_tag_data_and_source)
{
    open_pair(&a, &b, (struct options){0});
    for (size_t power = 1; power <= 4 << 20; power *= 2) {
        for (size_t len = power - 1; len <= power + 1; len++) {
            char *out = pattern(len, 1), *in = pattern(len, 2);
            POST(fi_tsenddata(a->ep, out, len, NULL, ~len, 0, len, CONTEXT(1)));
            if (len % 2)
                silence(b);
            POST(fi_trecv(b->ep, in, len + 1, NULL, 0, 0, ~0ull, CONTEXT(2)));
            fi_addr_t source;
            struct fi_cq_tagged_entry got = success(b, &source), sent = success(a, NULL);
            EQ(got.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
            CHECK(got.op_context == CONTEXT(2) && got.len == len && got.tag == len);
            CHECK(got.data == ~len && source == 0);
            CHECK(sent.op_context == CONTEXT(1) && sent.flags == (FI_SEND | FI_TAGGED));
            OK(memcmp(in, out, len));
            free(in);
            free(out);
        }
    }
}

TEST(lists_are_gathered_and_scattered)
{
    open_pair(&a, &b, (struct options){0});
    char first[2], rest[9] = {0};
    struct iovec out[5] = {{"a", 1}, {NULL, 0}, {"bcd", 3}, {"ef", 2}}, in[] = {{first, 2}, {rest, 8}};
    EQ(fi_sendv(a->ep, out, NULL, 5, 0, NULL), -FI_EINVAL);
    POST(fi_sendv(a->ep, out, NULL, 4, 0, NULL));
    POST(fi_recvv(b->ep, in, NULL, 2, FI_ADDR_UNSPEC, NULL));
    EQ(success(b, NULL).len, 6);
    CHECK(!memcmp(first, "ab", 2) && !strcmp(rest, "cdef"));
}

LOCAL_TEST(each_format_fills_its_own_entries_only)
{
    size_t words[] = {[FI_CQ_FORMAT_CONTEXT] = 1, 3, 5, 6};
    for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
        open_pair(&a, &b, (struct options){.format = format});
        POST(fi_send(a->ep, "", 0, NULL, 0, CONTEXT(1)));
        POST(fi_send(a->ep, "", 0, NULL, 0, CONTEXT(2)));
        uint64_t room[13];
        memset(room, 0xff, sizeof room);
        EQ(fi_cq_read(a->cq, room, 2), 2);
        CHECK(room[0] == 1 && room[words[format]] == 2 && room[2 * words[format]] == UINT64_MAX);
    }
}

TEST(truncation_and_cancelling_give_error_entries)
{
    open_pair(&a, &b, (struct options){.counted = FI_RECV});
    char in[5] = {0}, text[12];
    POST(fi_tinjectdata(a->ep, "too long", 8, 5, 0, 7));
    POST(tagged(false, in, 3, 7, 1, 0));
    struct fi_cq_err_entry error = failure(b);
    CHECK(error.err == FI_ETRUNC && error.len == 3 && error.olen == 5 && !strcmp(in, "too"));
    CHECK(error.tag == 7 && error.data == 5 && error.op_context == CONTEXT(1));
    fi_cq_strerror(b->cq, error.prov_errno, error.err_data, text, sizeof text);
    OK(strcmp(text, "the message"));

    POST(tagged(false, in, 3, 7, 2, 0));
    OK(fi_cancel(&b->ep->fid, CONTEXT(2)));
    error = failure(b);
    CHECK(error.err == FI_ECANCELED && error.op_context == CONTEXT(2));
    EQ(fi_cntr_readerr(b->counter), 2);
    EQ(fi_cq_readerr(b->cq, &error, 0), -FI_EAGAIN);
}

TEST(an_error_entry_has_the_fields_of_its_version_and_from_1_20_on_its_source)
{
    const uint32_t versions[] = {FI_VERSION(1, 4), FI_VERSION(1, 5), FI_VERSION(1, 19),
                                 FI_VERSION(1, 20), fi_version()};
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++) {
        if (versions[i] > fi_version())
            continue;
        a = open_node((struct options){0});
        b = open_node((struct options){.version = versions[i]});
        insert(a, b->address);
        insert(b, b->address);
        fi_addr_t sender = insert(b, a->address);
        POST(fi_inject(a->ep, "too long", 8, 0));
        for (int truncates = 1; truncates >= 0; truncates--) {
            struct {
                struct fi_cq_err_entry entry;
                fi_addr_t src_addr;
            } error = {.entry.err_data_size = 7, .src_addr = 7};
            POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, CONTEXT(1)));
            if (!truncates)
                OK(fi_cancel(&b->ep->fid, CONTEXT(1)));
            while (fi_cq_readerr(b->cq, &error.entry, 0) != 1)
                progress();
            EQ(error.entry.err, truncates ? FI_ETRUNC : FI_ECANCELED);
            EQ(error.entry.err_data_size, versions[i] < FI_VERSION(1, 5) ? 7 : 0);
            EQ(error.src_addr, versions[i] < FI_VERSION(1, 20) ? 7 : truncates ? sender : FI_ADDR_NOTAVAIL);
        }
    }
}

LOCAL_TEST(a_read_keeps_the_order_of_entries_and_stops_at_an_error_or_when_it_is_full)
{
    open_pair(&a, &b, (struct options){0});
    POST(fi_inject(a->ep, "", 0, 0));
    POST(fi_recv(b->ep, NULL, 0, NULL, 0, NULL));
    success(b, NULL);
    /* All of these wait on the link, and the fourth does not fit. */
    char in[8][2];
    for (int i = 0; i < 8; i++) {
        OK(fi_trecv(b->ep, in[i], i == 3 ? 1 : 2, NULL, 0, 1, 1 << 8, CONTEXT(i)));
        OK(fi_tinjectdata(a->ep, "x", 2, (uint64_t)i, 0, 1));
    }
    for (int next = 0; next < 8;) {
        struct fi_cq_tagged_entry entries[3] = {[2].tag = 7};
        ssize_t count = fi_cq_read(b->cq, entries, 2);
        if (next == 3) {
            CHECK(count < 0 && failure(b).op_context == CONTEXT(next++));
            continue;
        }
        CHECK(count > 0 || count == -FI_EAGAIN);
        for (int i = 0; i < count; i++, next++)
            CHECK(next != 3 && entries[i].op_context == CONTEXT(next) && (int)entries[i].data == next);
        EQ(entries[2].tag, 7);
    }
}

TEST(peek_claim_and_discard)
{
    open_pair(&a, &b, (struct options){0});
    size_t len = 1 << 20;
    char *out = pattern(len, 1), *in = pattern(len, 2);
    POST(tagged(false, NULL, 0, 1, 1, FI_PEEK));
    EQ(failure(b).err, FI_ENOMSG);
    for (uint64_t tag = 1; tag <= 3; tag++)
        POST(tagged(true, out, len, tag, 0, 0));
    for (bool there = false; !there; progress()) {
        POST(tagged(false, NULL, 0, 3, 1, FI_PEEK));
        there = fi_cq_read(b->cq, &(struct fi_cq_tagged_entry){0}, 1) == 1;
        fi_cq_readerr(b->cq, &(struct fi_cq_err_entry){0}, 0);
    }
    for (int tag = 1; tag <= 3; tag++) {
        POST(tagged(false, NULL, 0, tag, tag, FI_PEEK | (tag == 3 ? FI_DISCARD : FI_CLAIM)));
        EQ(success(b, NULL).len, len);
        POST(tagged(false, NULL, 0, tag, 9, FI_PEEK));
        EQ(failure(b).err, FI_ENOMSG);
    }
    POST(tagged(false, NULL, 0, 2, 2, FI_CLAIM | FI_DISCARD));
    EQ(success(b, NULL).op_context, 2);
    POST(tagged(false, in, len, 1, 1, FI_CLAIM));
    EQ(success(b, NULL).tag, 1);
    OK(memcmp(in, out, len));
    EQ(tagged(false, in, len, 1, 1, FI_CLAIM), -FI_EINVAL);
    for (int i = 0; i < 3; i++)
        success(a, NULL);
}

TEST(a_buffer_for_many_is_packed_and_then_released)
{
    open_pair(&a, &b, (struct options){0});
    char in[13] = {0};
    OK(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){4}, sizeof(size_t)));
    struct fi_msg room = {&(struct iovec){in, 12}, NULL, 1, FI_ADDR_UNSPEC, CONTEXT(1), 0};
    POST(fi_recvmsg(b->ep, &room, FI_MULTI_RECV));
    for (int i = 0; i < 3; i++) {
        POST(fi_inject(a->ep, &"onetwosix"[3 * i], 3, 0));
        struct fi_cq_tagged_entry got = success(b, NULL);
        CHECK(got.buf == in + 3 * i && got.len == 3);
        EQ(got.flags, FI_RECV | FI_MSG | (i == 2 ? FI_MULTI_RECV : 0));
    }
    OK(strcmp(in, "onetwosix"));
}

TEST(selective_completion_reports_what_asks_and_counts_all)
{
    open_pair(&a, &b, (struct options){.queue_flags = FI_SELECTIVE_COMPLETION, .counted = FI_SEND});
    POST(fi_send(a->ep, "", 0, NULL, 0, CONTEXT(1)));
    POST(fi_inject(a->ep, "", 0, 0));
    POST(tagged(true, "", 0, 0, 2, 0));
    POST(tagged(true, "", 0, 0, 3, FI_COMPLETION));
    EQ(success(a, NULL).op_context, 3);
    silence(a);
    OK(fi_cntr_wait(a->counter, 4, 0));
    EQ(fi_cntr_wait(a->counter, 5, 1), -FI_ETIMEDOUT);
    EQ(fi_inject(a->ep, pattern(8193, 0), 8193, 0), -FI_EMSGSIZE);
    EQ(tagged(true, "", 0, 0, 0, FI_TRIGGER), -FI_EBADFLAGS);
}

LOCAL_TEST(each_level_of_completion_waits_for_just_enough)
{
    open_pair(&a, &b, (struct options){0});
    struct fi_cq_tagged_entry entry;
    size_t most = a->info->tx_attr->inject_size;
    OK(tagged(true, pattern(most, 0), most, 1, 1, 0));
    EQ(fi_cq_read(a->cq, &entry, 1), 1); /* The receiver has made no call yet. */

    OK(tagged(true, "x", 1, 2, 2, FI_DELIVERY_COMPLETE));
    for (int i = 0; i < 100; i++)
        EQ(fi_cq_read(a->cq, &entry, 1), -FI_EAGAIN);
    OK(fi_cancel(&a->ep->fid, CONTEXT(2))); /* It has gone, so this comes too late. */
    EQ(success(a, NULL).op_context, 2);

    char out = 'y', in;
    OK(tagged(true, &out, 1, 3, 3, FI_MATCH_COMPLETE | FI_INJECT));
    out = 0;
    silence(a);
    POST(tagged(false, &in, 1, 3, 0, FI_TRANSMIT_COMPLETE));
    EQ(success(a, NULL).op_context, 3);
    EQ(in, 'y');
}

LOCAL_TEST(the_eager_limit_says_which_sends_complete_unmatched)
{
    setenv("FI_TRANSOM_EAGER_LIMIT", "50000", 1);
    open_pair(&a, &b, (struct options){0});
    char *out = pattern(50001, 1), *in = pattern(50001, 2);
    POST(tagged(true, out, 50001, 1, 1, FI_DELIVERY_COMPLETE));
    POST(tagged(true, out, 50000, 2, 2, FI_DELIVERY_COMPLETE));
    EQ(success(a, NULL).op_context, 2);
    silence(a);
    POST(tagged(false, in, 50001, 1, 0, 0));
    EQ(success(a, NULL).op_context, 1);
    OK(memcmp(in, out, 50001));
}

LOCAL_TEST(many_unexpected_messages_keep_their_order)
{
    open_pair(&a, &b, (struct options){0});
    enum { COUNT = 300000 };
    for (int i = 0; i < COUNT; i++)
        POST(fi_tinject(a->ep, &i, sizeof i, 0, 1));
    for (int i = 0, in; i < COUNT; i++) {
        POST(tagged(false, &in, sizeof in, 1, 0, 0));
        success(b, NULL);
        EQ(in, i);
    }
}

/* Mostly short. The longer ones wait at their senders through shared memory, and the longest on the network too. */
static size_t backlog_len(int number)
{
    return number % 5000 == 0 ? 600000 : number % 100 == 0 ? 20000 : number % 1000;
}

TEST(a_backlog_of_all_sizes_keeps_its_order_and_its_bytes)
{
    enum { COUNT = 30000, ROOM = 600000 };
    open_pair(&a, &b, (struct options){0});
    char *out = pattern(COUNT + ROOM, 1), *in = malloc(ROOM);
    for (int i = 0; i < COUNT; i++)
        POST(fi_tsend(a->ep, out + i, backlog_len(i), NULL, 0, i, NULL));
    /* Once the last has come, all before it are unexpected. */
    POST(fi_tinject(a->ep, "", 0, 0, COUNT));
    POST(tagged(false, NULL, 0, COUNT, 0, 0));
    success(b, NULL);
    for (int i = 0; i < COUNT; i++) {
        POST(fi_trecv(b->ep, in, ROOM, NULL, FI_ADDR_UNSPEC, 0, ~0ull, NULL));
        struct fi_cq_tagged_entry got = success(b, NULL);
        EQ(got.tag, i);
        EQ(got.len, backlog_len(i));
        OK(memcmp(in, out + i, got.len));
    }
    for (int i = 0; i < COUNT; i++)
        success(a, NULL);
}

LOCAL_TEST(a_full_store_holds_the_sender_back)
{
    setenv("FI_TRANSOM_UNEXPECTED", "100000", 1);
    open_pair(&a, &b, (struct options){0});
    capture_notices();
    int sent = 0, in;
    for (; sent < 300; sent++)
        POST(fi_tinject(a->ep, &sent, sizeof sent, 0, 1));
    for (int i = 0; i < 5000; i++, progress())
        sent += fi_tinject(a->ep, &sent, sizeof sent, 0, 1) == 0;
    CHECK(sent < 500 + 1024); /* That many injects may wait on the sender's side. */
    for (int i = 0; i < sent; i++) {
        POST(tagged(false, &in, sizeof in, 1, 0, 0));
        success(b, NULL);
        EQ(in, i);
    }
    POST(fi_tinject(a->ep, "", 0, 0, 1));
}
