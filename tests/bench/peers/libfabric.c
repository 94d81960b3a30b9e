// libfabric's tagged calls on its shm provider.
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <string.h>

#include "peer.h"

static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *addresses;
static struct fid_cq *completions;
static struct fid_ep *endpoint;
static fi_addr_t other;
static size_t inject_size;
// An operation's context is its flag here. The last is for the calls that wait.
static bool pending[WINDOW + 1];

void peer_open(int side, swap_fn *swap) {
    (void)side;
    struct fi_info *hints = fi_allocinfo(), *info;
    REQUIRE(hints);
    hints->caps = FI_TAGGED;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
    hints->fabric_attr->prov_name = strdup("shm");
    REQUIRE(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info) == 0);
    inject_size = info->tx_attr->inject_size;

    struct fi_av_attr table = {.type = FI_AV_TABLE, .count = 2};
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_NONE};
    REQUIRE(fi_fabric(info->fabric_attr, &fabric, NULL) == 0);
    REQUIRE(fi_domain(fabric, info, &domain, NULL) == 0);
    REQUIRE(fi_av_open(domain, &table, &addresses, NULL) == 0);
    REQUIRE(fi_cq_open(domain, &queue, &completions, NULL) == 0);
    REQUIRE(fi_endpoint(domain, info, &endpoint, NULL) == 0);
    REQUIRE(fi_ep_bind(endpoint, &addresses->fid, 0) == 0);
    REQUIRE(fi_ep_bind(endpoint, &completions->fid, FI_TRANSMIT | FI_RECV) == 0);
    REQUIRE(fi_enable(endpoint) == 0);
    fi_freeinfo(hints);
    fi_freeinfo(info);

    char own[SWAP_SIZE], name[SWAP_SIZE];
    size_t len = sizeof own;
    REQUIRE(fi_getname(&endpoint->fid, own, &len) == 0);
    swap(own, len, name);
    REQUIRE(fi_av_insert(addresses, name, 1, &other, 0, NULL) == 1);
}

void peer_close(void) {
    fid_t all[] = {&endpoint->fid, &completions->fid, &addresses->fid, &domain->fid, &fabric->fid};
    for (size_t index = 0; index < sizeof all / sizeof *all; index++) fi_close(all[index]);
}

void peer_progress(void) {
    struct fi_cq_entry entries[WINDOW];
    ssize_t count = fi_cq_read(completions, entries, WINDOW);
    REQUIRE(count > 0 || count == -FI_EAGAIN);
    for (ssize_t index = 0; index < count; index++) *(bool *)entries[index].op_context = false;
}

// Whether an operation must be tried again.
static inline bool is_refused(ssize_t result) {
    if (result == 0) return false;
    REQUIRE(result == -FI_EAGAIN);
    peer_progress();
    return true;
}

void peer_post_send(size_t slot, const void *message, size_t len) {
    if (len <= inject_size) {
        while (is_refused(fi_tinject(endpoint, message, len, other, TAG))) {}
    } else {
        pending[slot] = true;
        while (is_refused(fi_tsend(endpoint, message, len, NULL, other, TAG, &pending[slot]))) {}
    }
}

void peer_post_recv(size_t slot, void *buffer, size_t len) {
    pending[slot] = true;
    while (is_refused(
        fi_trecv(endpoint, buffer, len, NULL, FI_ADDR_UNSPEC, TAG, 0, &pending[slot]))) {}
}

void peer_wait(size_t slot) {
    while (pending[slot]) peer_progress();
}

void peer_send(const void *message, size_t len) {
    peer_post_send(WINDOW, message, len);
    peer_wait(WINDOW);
}

void peer_recv(void *buffer, size_t len) {
    peer_post_recv(WINDOW, buffer, len);
    peer_wait(WINDOW);
}
