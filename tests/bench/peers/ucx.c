// UCX's tagged calls. The environment chooses the transports and the protocols.
#include <ucp/api/ucp.h>

#include "peer.h"

static const ucp_request_param_t PLAIN = {0};

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static swap_fn *meet;
static void *requests[WINDOW];

// A call returns NULL if it has finished, else a request or an error.
static inline void finish(void *request) {
    if (!request) return;
    REQUIRE(!UCS_PTR_IS_ERR(request));
    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        ucp_worker_progress(worker);
    }
    REQUIRE(status == UCS_OK);
    ucp_request_free(request);
}

void peer_open(int side, swap_fn *swap) {
    (void)side;
    meet = swap;
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    REQUIRE(ucp_init(&features, NULL, &context) == UCS_OK);
    ucp_worker_params_t alone = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SINGLE,
    };
    REQUIRE(ucp_worker_create(context, &alone, &worker) == UCS_OK);

    ucp_address_t *own;
    size_t len;
    _Alignas(8) char other[SWAP_SIZE];
    REQUIRE(ucp_worker_get_address(worker, &own, &len) == UCS_OK);
    swap(own, len, other);
    ucp_worker_release_address(worker, own);
    ucp_ep_params_t to = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = (ucp_address_t *)other,
    };
    REQUIRE(ucp_ep_create(worker, &to, &endpoint) == UCS_OK);
}

void peer_close(void) {
    char nothing[SWAP_SIZE];
    meet("", 0, nothing);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

void peer_progress(void) { ucp_worker_progress(worker); }

void peer_send(const void *message, size_t len) {
    finish(ucp_tag_send_nbx(endpoint, message, len, TAG, &PLAIN));
}

void peer_recv(void *buffer, size_t len) {
    finish(ucp_tag_recv_nbx(worker, buffer, len, TAG, UINT64_MAX, &PLAIN));
}

void peer_post_send(size_t slot, const void *message, size_t len) {
    requests[slot] = ucp_tag_send_nbx(endpoint, message, len, TAG, &PLAIN);
}

void peer_post_recv(size_t slot, void *buffer, size_t len) {
    requests[slot] = ucp_tag_recv_nbx(worker, buffer, len, TAG, UINT64_MAX, &PLAIN);
}

void peer_wait(size_t slot) { finish(requests[slot]); }
