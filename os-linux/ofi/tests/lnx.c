/* Tagged messages between two endpoints of libfabric's lnx, which has this provider as its peer. */
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST (4 << 20)
#define CHECK(condition) check(condition, #condition, __LINE__)

static struct side {
    struct fid_ep *ep;
    struct fid_cq *cq;
    struct fid_av *av;
    fi_addr_t peer;
    char address[1024];
} sides[2];

static void check(int holds, const char *text, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d: %s does not hold\n", line, text);
        exit(1);
    }
}

static void open_side(struct side *side)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    hints->fabric_attr->prov_name = strdup("lnx");
    hints->caps = FI_TAGGED | FI_DIRECTED_RECV;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_RAW;
    CHECK(!fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
    CHECK(!fi_fabric(info->fabric_attr, &fabric, NULL) && !fi_domain(fabric, info, &domain, NULL));
    CHECK(!fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &side->av, NULL));
    CHECK(!fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &side->cq, NULL));
    CHECK(!fi_endpoint(domain, info, &side->ep, NULL) && !fi_ep_bind(side->ep, &side->av->fid, 0));
    CHECK(!fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV) && !fi_enable(side->ep));
    CHECK(!fi_getname(&side->ep->fid, side->address, &(size_t){sizeof side->address}));
}

static void progress(void)
{
    for (int i = 0; i < 2; i++)
        fi_cq_read(sides[i].cq, NULL, 0);
}

static struct fi_cq_tagged_entry next(struct side *side)
{
    struct fi_cq_tagged_entry entry;
    ssize_t count;
    while ((count = fi_cq_read(side->cq, &entry, 1)) == -FI_EAGAIN)
        progress();
    CHECK(count == 1);
    return entry;
}

int main(void)
{
    static char out[LONGEST], in[LONGEST];
    struct side *a = &sides[0], *b = &sides[1];
    open_side(a);
    open_side(b);
    CHECK(fi_av_insert(a->av, b->address, 1, &a->peer, 0, NULL) == 1);
    CHECK(fi_av_insert(b->av, a->address, 1, &b->peer, 0, NULL) == 1);
    for (size_t len = 1; len <= LONGEST; len *= 2) {
        for (int expected = 0; expected < 2; expected++) {
            for (size_t at = 0; at < len; at++)
                out[at] = (char)((at + len + expected) * 2654435761u >> 13);
            CHECK(!expected || !fi_trecv(b->ep, in, len, NULL, b->peer, len, 0, in));
            CHECK(!fi_tsenddata(a->ep, out, len, NULL, ~len, a->peer, len, out));
            for (int i = 0; i < 100; i++)
                progress();
            CHECK(expected || !fi_trecv(b->ep, in, len, NULL, b->peer, len, 0, in));
            struct fi_cq_tagged_entry got = next(b);
            CHECK(got.op_context == in && got.len == len && got.tag == len && got.data == ~len);
            CHECK(next(a).op_context == out && !memcmp(in, out, len));
        }
    }
    CHECK(!fi_close(&a->ep->fid) && !fi_close(&b->ep->fid));
    return 0;
}
