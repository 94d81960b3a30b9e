/* What the provider offers, and the objects around an endpoint. */
#include <poll.h>

#include "support.h"

_Static_assert(FI_ADDR_UNSPEC == UINT64_MAX && FI_ADDR_NOTAVAIL == UINT64_MAX, "as in abi/mod.rs");

#define REFUSED(change)                                                                            \
    do {                                                                                           \
        struct fi_info *hints = new_hints(), *info;                                                \
        hints->change;                                                                             \
        check_equal(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info), -FI_ENODATA, #change,   \
                    __FILE__, __LINE__);                                                           \
    } while (0)

LOCAL_TEST(hints_that_cannot_be_met_are_refused)
{
    REFUSED(caps = FI_REMOTE_COMM);
    REFUSED(caps = FI_MSG | FI_HMEM);
    REFUSED(caps = FI_COLLECTIVE);
    REFUSED(addr_format = FI_SOCKADDR_IN);
    REFUSED(ep_attr->type = FI_EP_MSG);
    REFUSED(ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT);
    REFUSED(tx_attr->inject_size = 8193);
    REFUSED(tx_attr->iov_limit = 5);
    REFUSED(tx_attr->msg_order = FI_ORDER_WAS);
    REFUSED(tx_attr->op_flags = FI_COMMIT_COMPLETE);
    REFUSED(domain_attr->data_progress = FI_PROGRESS_AUTO);
    REFUSED(domain_attr->cq_data_size = 9);
    REFUSED(domain_attr->name = "other");
    struct fi_info *info;
    EQ(fi_getinfo(fi_version(), "elsewhere.invalid", "1", 0, new_hints(), &info), -FI_ENODATA);
}

LOCAL_TEST(no_hints_give_everything_and_no_modes)
{
    struct fi_info *info;
    setenv("FI_PROVIDER", "transom", 1);
    OK(fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, NULL, &info));
    uint64_t caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE |
                    FI_MULTI_RECV | FI_RMA_EVENT | FI_LOCAL_COMM;
    EQ(info->caps & (caps | FI_REMOTE_COMM), caps);
    EQ(info->mode | (uint64_t)info->domain_attr->mr_mode, 0);
    EQ(info->domain_attr->threading, FI_THREAD_SAFE);
    EQ(info->domain_attr->av_type, FI_AV_UNSPEC);
    EQ(info->src_addrlen, ADDRESS_LEN);
    fi_freeinfo(fi_dupinfo(info));
    fi_freeinfo(info);
}

LOCAL_TEST(only_the_primary_capabilities_asked_for_are_given)
{
    struct fi_info *hints = new_hints(), *info;
    hints->caps = FI_TAGGED | FI_SEND | FI_REMOTE_COMM;
    setenv("FI_TRANSOM_REMOTE_COMM", "1", 1);
    OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
    EQ(info->caps, hints->caps | FI_LOCAL_COMM);
    EQ(info->tx_attr->caps, FI_TAGGED | FI_SEND);
}

TEST(unused_entries_say_so)
{
    struct node *a = open_node((struct options){0});
    EQ(fi_passive_ep(a->fabric, a->info, &(struct fid_pep *){0}, NULL), -FI_ENOSYS);
    EQ(fi_scalable_ep(a->domain, a->info, &(struct fid_ep *){0}, NULL), -FI_ENOSYS);
    EQ(fi_srx_context(a->domain, NULL, &(struct fid_ep *){0}, NULL), -FI_ENOSYS);
    EQ(fi_connect(a->ep, NULL, NULL, 0), -FI_ENOSYS);
    EQ(fi_barrier(a->ep, 0, NULL), -FI_ENOSYS);
    EQ(fi_open_ops(&a->cq->fid, "any", 0, NULL, NULL), -FI_ENOSYS);
}

TEST(objects_in_use_stay_open_and_an_endpoint_needs_its_bindings)
{
    struct node *a = open_node((struct options){.counted = FI_SEND});
    struct fid *used[] = {&a->counter->fid, &a->cq->fid, &a->av->fid, &a->domain->fid,
                          &a->fabric->fid};
    for (int i = 0; i < 5; i++)
        EQ(fi_close(used[i]), -FI_EBUSY);
    struct fid_ep *ep;
    OK(fi_endpoint(a->domain, a->info, &ep, NULL));
    EQ(fi_inject(ep, "", 0, 0), -FI_EOPBADSTATE);
    EQ(fi_enable(ep), -FI_ENOAV);
    OK(fi_ep_bind(ep, &a->av->fid, 0));
    EQ(fi_enable(ep), -FI_ENOCQ);
    EQ(fi_ep_bind(ep, &open_node((struct options){0})->cq->fid, FI_RECV), -FI_EDOMAIN);
    EQ(fi_setname(&ep->fid, a->address, ADDRESS_LEN), -FI_EADDRINUSE);
    OK(fi_close(&ep->fid));
    close_node(a);
}

NETWORK_TEST(another_providers_objects_are_refused)
{
    struct node *a = open_node((struct options){0});
    struct node *other = open_node((struct options){.provider = getenv("FI_TRANSOM_NETWORK")});
    struct fid *queue = &other->cq->fid;
    struct fid_ep *ep;
    OK(fi_endpoint(a->domain, a->info, &ep, NULL));
    EQ(fi_ep_bind(ep, &other->av->fid, 0), -FI_EINVAL);
    EQ(fi_ep_bind(ep, queue, FI_RECV), -FI_EINVAL);
    EQ(fi_ep_bind(ep, &other->counter->fid, FI_RECV), -FI_EINVAL);
    EQ(fi_trywait(a->fabric, &queue, 1), -FI_EINVAL);
}

TEST(a_vector_refuses_bad_addresses_one_by_one)
{
    struct node *a = open_node((struct options){0});
    char addresses[3][ADDRESS_LEN] = {"transom://0000000000000000/ofi-process-1-2", "nonsense"};
    memcpy(addresses[2], a->address, ADDRESS_LEN);
    capture_notices();
    fi_addr_t addrs[3];
    int errors[3];
    EQ(fi_av_insert(a->av, addresses, 3, addrs, FI_SYNC_ERR, NULL), -FI_EINVAL);
    EQ(fi_av_insert(a->av, addresses, 3, addrs, FI_SYNC_ERR, errors), 1);
    CHECK(errors[0] == FI_EHOSTUNREACH && errors[1] == FI_EINVAL && errors[2] == 0);
    CHECK(addrs[0] == FI_ADDR_NOTAVAIL && addrs[1] == FI_ADDR_NOTAVAIL && addrs[2] == 0);

    char back[ADDRESS_LEN];
    size_t len = 1;
    EQ(fi_getname(&a->ep->fid, back, &len), -FI_ETOOSMALL);
    OK(fi_av_lookup(a->av, 0, back, &len));
    OK(memcmp(back, a->address, ADDRESS_LEN));
    OK(fi_av_remove(a->av, &addrs[2], 1, 0));
    EQ(fi_inject(a->ep, "", 0, 0), -FI_EINVAL);
    EQ(insert(a, a->address), 0);
}

TEST(an_event_queue_gives_back_what_is_written)
{
    struct node *a = open_node((struct options){0});
    struct fid_eq *eq;
    struct pollfd ready = {.events = POLLIN};
    struct fi_eq_entry entry = {.data = 9}, back = {0};
    uint32_t event;
    OK(fi_eq_open(a->fabric, &(struct fi_eq_attr){.flags = FI_WRITE, .wait_obj = FI_WAIT_FD}, &eq,
                  NULL));
    OK(fi_control(&eq->fid, FI_GETWAIT, &ready.fd));
    EQ(fi_eq_sread(eq, &event, &back, sizeof back, 1, 0), -FI_EAGAIN);
    EQ(fi_eq_write(eq, FI_NOTIFY, &entry, sizeof entry, 0), sizeof entry);
    EQ(fi_eq_read(eq, &event, &back, sizeof back, FI_PEEK), sizeof back);
    EQ(poll(&ready, 1, 0), 1);
    EQ(fi_eq_sread(eq, &event, &back, sizeof back, -1, 0), sizeof back);
    CHECK(event == FI_NOTIFY && back.data == 9);
    EQ(poll(&ready, 1, 0), 0);
}
