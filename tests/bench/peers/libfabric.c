// libfabric's tagged calls on its shm provider.
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <string.h>

#include "peer.h"

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;

struct port {
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    fi_addr_t links[MAX_LINKS];
    size_t link_count, inject_size;
    // An operation's context is its flag here. The last is for the calls that wait.
    bool pending[WINDOW + 1];
    uint64_t unused;
};

static void open_domain(void) {
    struct fi_info *hints = fi_allocinfo();
    REQUIRE(hints);
    hints->caps = FI_TAGGED;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
    hints->fabric_attr->prov_name = strdup("shm");
    REQUIRE(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info) == 0);
    fi_freeinfo(hints);
    REQUIRE(fi_fabric(info->fabric_attr, &fabric, NULL) == 0);
    REQUIRE(fi_domain(fabric, info, &domain, NULL) == 0);
}

struct port *peer_open(const struct plan *plan, char address[ADDRESS_SIZE]) {
    (void)plan;
    if (!domain) open_domain();
    struct port *port = calloc(1, sizeof *port);
    REQUIRE(port);
    port->inject_size = info->tx_attr->inject_size;
    struct fi_av_attr table = {.type = FI_AV_TABLE, .count = MAX_LINKS};
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_NONE};
    REQUIRE(fi_av_open(domain, &table, &port->addresses, NULL) == 0);
    REQUIRE(fi_cq_open(domain, &queue, &port->completions, NULL) == 0);
    REQUIRE(fi_endpoint(domain, info, &port->endpoint, NULL) == 0);
    REQUIRE(fi_ep_bind(port->endpoint, &port->addresses->fid, 0) == 0);
    REQUIRE(fi_ep_bind(port->endpoint, &port->completions->fid, FI_TRANSMIT | FI_RECV) == 0);
    REQUIRE(fi_enable(port->endpoint) == 0);
    size_t len = ADDRESS_SIZE;
    REQUIRE(fi_getname(&port->endpoint->fid, address, &len) == 0);
    return port;
}

void peer_link(struct port *port, const char address[ADDRESS_SIZE]) {
    REQUIRE(fi_av_insert(port->addresses, address, 1, &port->links[port->link_count++], 0, NULL) == 1);
}

void peer_close(struct port *port) {
    fi_close(&port->endpoint->fid);
    fi_close(&port->completions->fid);
    fi_close(&port->addresses->fid);
    free(port);
}

void peer_end(void) {
    fi_close(&domain->fid);
    fi_close(&fabric->fid);
    fi_freeinfo(info);
}

void peer_progress(struct port *port) {
    struct fi_cq_entry entries[WINDOW];
    ssize_t count = fi_cq_read(port->completions, entries, WINDOW);
    REQUIRE(count > 0 || count == -FI_EAGAIN);
    for (ssize_t index = 0; index < count; index++) *(bool *)entries[index].op_context = false;
}

// Whether an operation must be tried again.
static inline bool is_refused(struct port *port, ssize_t result) {
    if (result == 0) return false;
    REQUIRE(result == -FI_EAGAIN);
    peer_progress(port);
    return true;
}

// Matching by source is a capability that costs extra, so the other peer is in the tag.
void peer_burden(struct port *port, enum burden burden) {
    struct fid_ep *ep = port->endpoint;
    uint64_t ignore = burden == MASKED ? 0xff : 0, *bytes = &port->unused;
    for (int index = 0; index < BURDEN; index++) {
        uint64_t tag = OTHER_TAG(index);
        while (is_refused(port, burden == STORED
                                    ? fi_tinject(ep, bytes, 8, port->links[0], tag)
                                    : fi_trecv(ep, bytes, 8, NULL, FI_ADDR_UNSPEC, tag, ignore, NULL))) {}
    }
}

static inline void post_send(struct port *port, fi_addr_t to, size_t slot, const void *message, size_t len) {
    if (len <= port->inject_size) {
        while (is_refused(port, fi_tinject(port->endpoint, message, len, to, TAG))) {}
    } else {
        bool *pending = &port->pending[slot];
        *pending = true;
        while (is_refused(port, fi_tsend(port->endpoint, message, len, NULL, to, TAG, pending))) {}
    }
}

void peer_post_send(struct port *port, size_t slot, const void *message, size_t len) {
    post_send(port, port->links[0], slot, message, len);
}

void peer_post_recv(struct port *port, size_t slot, void *buffer, size_t len) {
    bool *pending = &port->pending[slot];
    *pending = true;
    while (is_refused(port, fi_trecv(port->endpoint, buffer, len, NULL, FI_ADDR_UNSPEC, TAG, 0, pending))) {}
}

void peer_wait(struct port *port, size_t slot) {
    while (port->pending[slot]) peer_progress(port);
}

void peer_send(struct port *port, size_t link, const void *message, size_t len) {
    post_send(port, port->links[link], WINDOW, message, len);
    peer_wait(port, WINDOW);
}

void peer_recv(struct port *port, void *buffer, size_t len) {
    peer_post_recv(port, WINDOW, buffer, len);
    peer_wait(port, WINDOW);
}
