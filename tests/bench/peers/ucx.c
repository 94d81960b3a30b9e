// UCX's tagged calls. The environment chooses the transports and the protocols.
#include <string.h>
#include <ucp/api/ucp.h>

#include "peer.h"

static const ucp_request_param_t PLAIN = {0};

static ucp_context_h context;

struct port {
    ucp_worker_h worker;
    ucp_ep_h links[MAX_LINKS];
    size_t link_count;
    void *requests[WINDOW], *burdens[BURDEN];
    uint64_t unused;
    bool stores;
};

// A call returns NULL if it has finished, else a request or an error.
static inline void finish(struct port *port, void *request) {
    if (!request) return;
    REQUIRE(!UCS_PTR_IS_ERR(request));
    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        ucp_worker_progress(port->worker);
    }
    REQUIRE(status == UCS_OK);
    ucp_request_free(request);
}

struct port *peer_open(const struct plan *plan, char address[ADDRESS_SIZE]) {
    (void)plan;
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    REQUIRE(context || ucp_init(&features, NULL, &context) == UCS_OK);
    ucp_worker_params_t alone = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SINGLE,
    };
    struct port *port = calloc(1, sizeof *port);
    REQUIRE(port && ucp_worker_create(context, &alone, &port->worker) == UCS_OK);

    ucp_address_t *own;
    size_t len;
    REQUIRE(ucp_worker_get_address(port->worker, &own, &len) == UCS_OK && len <= ADDRESS_SIZE);
    memcpy(address, own, len);
    ucp_worker_release_address(port->worker, own);
    return port;
}

void peer_link(struct port *port, const char address[ADDRESS_SIZE]) {
    ucp_ep_params_t to = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = (const ucp_address_t *)address,
    };
    REQUIRE(ucp_ep_create(port->worker, &to, &port->links[port->link_count++]) == UCS_OK);
}

// UCX has no source to match, so its users keep the peer in the tag and mask the rest.
void peer_burden(struct port *port, enum burden burden) {
    port->stores = burden == STORED;
    ucp_tag_t mask = burden == MASKED ? ~(ucp_tag_t)0xff : UINT64_MAX;
    for (int index = 0; index < BURDEN; index++) {
        ucp_tag_t tag = OTHER_TAG(index);
        if (port->stores) {
            finish(port, ucp_tag_send_nbx(port->links[0], &port->unused, 8, tag, &PLAIN));
        } else {
            port->burdens[index] = ucp_tag_recv_nbx(port->worker, &port->unused, 8, tag, mask, &PLAIN);
            REQUIRE(UCS_PTR_IS_PTR(port->burdens[index]));
        }
    }
}

void peer_close(struct port *port) {
    for (int index = 0; index < BURDEN; index++) {
        if (port->stores) {
            finish(port, ucp_tag_recv_nbx(port->worker, &port->unused, 8, 0, 0, &PLAIN));
        } else if (port->burdens[index]) {
            ucp_request_cancel(port->worker, port->burdens[index]);
            ucp_request_free(port->burdens[index]);
        }
    }
    ucp_worker_destroy(port->worker);
    free(port);
}

void peer_end(void) { ucp_cleanup(context); }

void peer_progress(struct port *port) { ucp_worker_progress(port->worker); }

void peer_send(struct port *port, size_t link, const void *message, size_t len) {
    finish(port, ucp_tag_send_nbx(port->links[link], message, len, TAG, &PLAIN));
}

void peer_recv(struct port *port, void *buffer, size_t len) {
    finish(port, ucp_tag_recv_nbx(port->worker, buffer, len, TAG, UINT64_MAX, &PLAIN));
}

void peer_post_send(struct port *port, size_t slot, const void *message, size_t len) {
    port->requests[slot] = ucp_tag_send_nbx(port->links[0], message, len, TAG, &PLAIN);
}

void peer_post_recv(struct port *port, size_t slot, void *buffer, size_t len) {
    port->requests[slot] = ucp_tag_recv_nbx(port->worker, buffer, len, TAG, UINT64_MAX, &PLAIN);
}

void peer_wait(struct port *port, size_t slot) { finish(port, port->requests[slot]); }
