/* RMA and atomics. */
#include "support.h"

#define BOTH (FI_REMOTE_READ | FI_REMOTE_WRITE)

static struct node *a, *b;

static struct fid_mr *expose(void *memory, size_t len, uint64_t access, uint64_t key)
{
    struct fid_mr *region;
    OK(fi_mr_reg(b->domain, memory, len, access, 0, key, 0, &region, NULL));
    return region;
}

TEST(writes_and_reads_go_by_offset_and_are_counted)
{
    open_pair(&a, &b, (struct options){.counted = BOTH});
    size_t len = 3 << 20;
    char *memory = calloc(1, len + 5), *out = pattern(len, 1), *in = pattern(len, 2);
    EQ(fi_mr_key(expose(memory, len + 5, BOTH, 77)), 77);
    POST(fi_writedata(a->ep, out, len, NULL, 42, 0, 5, 77, CONTEXT(1)));
    POST(fi_read(a->ep, in, len, NULL, 0, 5, 77, CONTEXT(2)));
    EQ(success(a, NULL).flags, FI_RMA | FI_WRITE);
    EQ(success(a, NULL).flags, FI_RMA | FI_READ);
    CHECK(!memcmp(memory + 5, out, len) && !memcmp(in, out, len));
    struct fi_cq_tagged_entry event = success(b, NULL);
    EQ(event.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    CHECK(event.data == 42 && event.len == len);

    char word[] = "head";
    POST(fi_inject_write(a->ep, word, 5, 0, 0, 77));
    word[0] = 0;
    while (fi_cntr_read(b->counter) < 3)
        progress();
    OK(strcmp(memory, "head"));
    silence(a);
}

TEST(basic_regions_go_by_address_and_get_their_keys)
{
    open_pair(&a, &b, (struct options){.mr_mode = FI_MR_BASIC});
    char memory[2][4] = {0};
    uint64_t first = fi_mr_key(expose(memory[0], 4, BOTH, 0));
    uint64_t second = fi_mr_key(expose(memory[1], 4, BOTH, 0));
    CHECK(first != second);
    POST(fi_write(a->ep, "abc", 4, NULL, 0, (uintptr_t)memory[1], second, NULL));
    success(a, NULL);
    OK(strcmp(memory[1], "abc"));
}

TEST(a_region_may_be_all_addresses_or_none)
{
    open_pair(&a, &b, (struct options){0});
    expose(NULL, SIZE_MAX, BOTH, 1);
    expose(NULL, 0, BOTH, 2);
    for (size_t len = 4; len <= 1 << 20; len *= 64) {
        char *memory = pattern(len, 1), *out = pattern(len, 2), *in = pattern(len, 3);
        POST(fi_write(a->ep, out, len, NULL, 0, (uintptr_t)memory, 1, NULL));
        POST(fi_read(a->ep, in, len, NULL, 0, (uintptr_t)memory, 1, NULL));
        success(a, NULL);
        success(a, NULL);
        CHECK(!memcmp(memory, out, len) && !memcmp(in, out, len));
    }
    POST(fi_write(a->ep, "x", 1, NULL, 0, 0, 1, NULL));
    EQ(failure(a).err, FI_EACCES);
    POST(fi_write(a->ep, NULL, 0, NULL, 0, 0, 2, NULL));
    success(a, NULL);
}

TEST(keys_rights_and_bounds_are_checked)
{
    open_pair(&a, &b, (struct options){0});
    char memory[8] = "intact", in[8];
    struct fid_mr *region = expose(memory, 8, FI_REMOTE_READ, 1), *again;
    EQ(fi_mr_reg(b->domain, memory, 8, BOTH, 0, 1, 0, &again, NULL), -FI_ENOKEY);
    POST(fi_write(a->ep, "x", 1, NULL, 0, 0, 1, NULL));
    EQ(failure(a).err, FI_EACCES);
    POST(fi_read(a->ep, in, 8, NULL, 0, 1, 1, NULL));
    EQ(failure(a).err, FI_EACCES);
    OK(fi_close(&region->fid));
    POST(fi_read(a->ep, in, 8, NULL, 0, 0, 1, CONTEXT(3)));
    struct fi_cq_err_entry error = failure(a);
    CHECK(error.err == FI_EKEYREJECTED && error.op_context == CONTEXT(3));
    OK(strcmp(memory, "intact"));
}

TEST(a_region_serves_endpoints_that_come_later)
{
    open_pair(&a, &b, (struct options){0});
    char memory[4] = "old", in[4], address[ADDRESS_LEN];
    expose(memory, 4, BOTH, 1);
    struct fid_ep *late;
    OK(fi_endpoint(b->domain, b->info, &late, NULL));
    OK(fi_ep_bind(late, &b->av->fid, 0));
    OK(fi_ep_bind(late, &b->cq->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_enable(late));
    OK(fi_getname(&late->fid, address, &(size_t){ADDRESS_LEN}));
    fi_addr_t peer = insert(a, address);
    POST(fi_read(a->ep, in, 4, NULL, peer, 0, 1, NULL));
    success(a, NULL);
    OK(strcmp(in, "old"));
}

TEST(each_atomic_operation_is_the_one_named)
{
    open_pair(&a, &b, (struct options){0});
    int32_t target[3];
    expose(target, sizeof target, BOTH, 1);
    const int32_t before[] = {-6, 0, 6}, operands[] = {3, 3, 3}, comparands[] = {0, 0, 0};
    const int32_t after[][3] = {
        [FI_MIN] = {-6, 0, 3},      [FI_MAX] = {3, 3, 6},          [FI_SUM] = {-3, 3, 9},
        [FI_PROD] = {-18, 0, 18},   [FI_LOR] = {1, 1, 1},          [FI_LAND] = {1, 0, 1},
        [FI_BOR] = {-5, 3, 7},      [FI_BAND] = {2, 0, 2},         [FI_LXOR] = {0, 1, 0},
        [FI_BXOR] = {-7, 3, 5},     [FI_ATOMIC_READ] = {-6, 0, 6}, [FI_ATOMIC_WRITE] = {3, 3, 3},
        [FI_CSWAP] = {-6, 3, 6},    [FI_CSWAP_NE] = {3, 0, 3},     [FI_CSWAP_LE] = {-6, 3, 3},
        [FI_CSWAP_LT] = {-6, 0, 3}, [FI_CSWAP_GE] = {3, 3, 6},     [FI_CSWAP_GT] = {3, 0, 6},
        [FI_MSWAP] = {-6, 0, 6},
    };
    for (enum fi_op op = FI_MIN; op <= FI_MSWAP; op++) {
        int32_t former[3] = {0};
        memcpy(target, before, sizeof target);
        if (op < FI_CSWAP)
            POST(fi_fetch_atomic(a->ep, op == FI_ATOMIC_READ ? NULL : operands, 3, NULL, former,
                                 NULL, 0, 0, 1, FI_INT32, op, NULL));
        else
            POST(fi_compare_atomic(a->ep, operands, 3, NULL, comparands, NULL, former, NULL, 0, 0, 1,
                                   FI_INT32, op, NULL));
        EQ(success(a, NULL).flags, FI_ATOMIC | FI_READ);
        CHECK(!memcmp(former, before, sizeof former) && !memcmp(target, after[op], sizeof target));
    }
}

TEST(atomics_keep_to_their_stated_limits_and_carry_data)
{
    open_pair(&a, &b, (struct options){0});
    static double target[1025], ones[1025];
    size_t most;
    expose(target, sizeof target, BOTH, 1);
    for (int i = 0; i < 1025; i++)
        ones[i] = 1;
    EQ(fi_atomicvalid(a->ep, FI_DOUBLE, FI_BXOR, &most), -FI_EOPNOTSUPP);
    EQ(fi_atomicvalid(a->ep, FI_LONG_DOUBLE, FI_SUM, &most), -FI_EOPNOTSUPP);
    OK(fi_atomicvalid(a->ep, FI_DOUBLE, FI_SUM, &most));
    EQ(fi_inject_atomic(a->ep, ones, most + 1, 0, 0, 1, FI_DOUBLE, FI_SUM), -FI_EMSGSIZE);
    struct fi_msg_atomic sum = {&(struct fi_ioc){ones, most}, NULL, 1, 0,
                                &(struct fi_rma_ioc){0, most, 1}, 1, FI_DOUBLE, FI_SUM, NULL, 42};
    POST(fi_atomicmsg(a->ep, &sum, FI_REMOTE_CQ_DATA));
    EQ(success(b, NULL).data, 42);
    CHECK(target[0] == 1 && target[most - 1] == 1 && target[most] == 0);
    EQ(success(a, NULL).flags, FI_ATOMIC | FI_WRITE);
    silence(a);
}

TEST(a_region_has_a_counter_of_its_own)
{
    open_pair(&a, &b, (struct options){0});
    size_t len = 1 << 20;
    char *counted = calloc(1, len), other[8], *out = pattern(len, 1);
    struct fid_cntr *counter;
    struct fid_mr *region = expose(counted, len, BOTH, 1);
    expose(other, sizeof other, BOTH, 2);
    OK(fi_cntr_open(b->domain, &(struct fi_cntr_attr){0}, &counter, NULL));
    OK(fi_mr_bind(region, &counter->fid, FI_REMOTE_WRITE));
    OK(fi_mr_enable(region));
    POST(fi_write(a->ep, out, 8, NULL, 0, 0, 2, NULL));
    POST(fi_read(a->ep, other, 8, NULL, 0, 0, 1, NULL));
    POST(fi_atomic(a->ep, out, 1, NULL, 0, 0, 1, FI_INT8, FI_SUM, NULL));
    POST(fi_write(a->ep, out, len, NULL, 0, 0, 1, NULL));
    /* The counter is all that the target reads. */
    while (fi_cntr_read(counter) < 2)
        fi_cq_read(a->cq, NULL, 0);
    OK(memcmp(counted, out, len));
    for (int i = 0; i < 4; i++)
        success(a, NULL);
    EQ(fi_cntr_read(counter), 2);
    EQ(fi_close(&counter->fid), -FI_EBUSY);
    OK(fi_close(&region->fid));
    OK(fi_close(&counter->fid));
}

TEST(an_access_has_up_to_four_ranges)
{
    open_pair(&a, &b, (struct options){0});
    EQ(a->info->tx_attr->rma_iov_limit, 4);
    for (size_t unit = 2; unit <= 200000; unit *= 100000) {
        char *first = calloc(4, unit), *second = calloc(4, unit);
        char *out = pattern(6 * unit, 1), *in = pattern(6 * unit, 2);
        expose(first, 4 * unit, BOTH, unit);
        expose(second, 4 * unit, BOTH, unit + 1);
        struct fi_rma_iov ranges[5] = {
            {3 * unit, unit, unit}, {0, 0, unit}, {unit, 3 * unit, unit + 1}, {0, 2 * unit, unit}};
        struct iovec from[] = {{out, 1}, {out + 1, 6 * unit - 1}};
        struct iovec to[] = {{in, 5 * unit}, {in + 5 * unit, unit}};
        struct fi_msg_rma access = {from, NULL, 2, 0, ranges, 4, CONTEXT(1), 42};
        POST(fi_writemsg(a->ep, &access, FI_REMOTE_CQ_DATA));
        EQ(success(b, NULL).data, 42);
        CHECK(!memcmp(first + 3 * unit, out, unit) && !memcmp(second + unit, out + unit, 3 * unit));
        OK(memcmp(first, out + 4 * unit, 2 * unit));
        EQ(success(a, NULL).op_context, 1);
        access.msg_iov = to;
        POST(fi_readmsg(a->ep, &access, 0));
        EQ(success(a, NULL).flags, FI_RMA | FI_READ);
        OK(memcmp(in, out, 6 * unit));

        ranges[2].key = 0;
        POST(fi_readmsg(a->ep, &access, 0));
        EQ(failure(a).err, FI_EKEYREJECTED);
        for (access.rma_iov_count = 3; access.rma_iov_count <= 5; access.rma_iov_count += 2)
            EQ(fi_readmsg(a->ep, &access, 0), -FI_EINVAL);
        silence(a);
        silence(b);
    }
}

TEST(an_atomic_fetches_2_kib_from_several_ranges)
{
    open_pair(&a, &b, (struct options){0});
    static int64_t target[300], operands[256], comparands[256], former[256];
    size_t most;
    expose(target, sizeof target, BOTH, 1);
    OK(fi_compare_atomicvalid(a->ep, FI_INT64, FI_CSWAP, &most));
    EQ(most, 256);
    for (int i = 0; i < 256; i++) {
        target[i < 100 ? i + 200 : i - 100] = i;
        comparands[i] = i % 2 ? i : -1;
        operands[i] = 1000 + i;
    }
    struct fi_rma_ioc ranges[] = {{200 * 8, 100, 1}, {0, 156, 1}};
    struct fi_msg_atomic swap = {
        &(struct fi_ioc){operands, 256}, NULL, 1, 0, ranges, 2, FI_INT64, FI_CSWAP, CONTEXT(1), 0};
    POST(fi_compare_atomicmsg(a->ep, &swap, &(struct fi_ioc){comparands, 256}, NULL, 1,
                              &(struct fi_ioc){former, 256}, NULL, 1, 0));
    EQ(success(a, NULL).op_context, 1);
    for (int i = 0; i < 256; i++)
        CHECK(former[i] == i && target[i < 100 ? i + 200 : i - 100] == (i % 2 ? 1000 + i : i));
    silence(a);
}
