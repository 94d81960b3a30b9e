// Aeron's IPC, between two processes: an exclusive publication and a subscription in each.
//
// Its media driver would have a core of its own. Here the first process runs it between batches,
// outside the timing, and within one only where a publisher may be waiting for it.
#include <aeronc.h>
#include <aeronmd.h>
#include <string.h>
#include <unistd.h>

#include "../peer.h"

// Nothing runs while the others have their turns, so nothing may time out.
#define HOUR_NS 3600000000000ull
// The longest fragment that Aeron allows.
#define CHANNEL "aeron:ipc?mtu=65504"

// A receiver runs the driver after this many empty polls.
enum { PATIENCE = 1 << 16 };

// Its terms take long to map, so there is one port, which lasts until the end.
static struct port {
    int32_t rank;
    aeron_driver_context_t *driver_context;
    aeron_driver_t *driver;
    aeron_context_t *context;
    aeron_t *client;
    aeron_exclusive_publication_t *publication;
    aeron_subscription_t *subscription;
    char folder[64];
    // What the current message has still to fill.
    uint8_t *room;
    size_t left;
} only;

static void start_driver(void) {
    aeron_driver_context_t *it;
    snprintf(only.folder, sizeof only.folder, "/dev/shm/transom-compare-aeron-%d", getpid());
    REQUIRE(aeron_driver_context_init(&it) == 0);
    REQUIRE(aeron_driver_context_set_dir(it, only.folder) == 0);
    aeron_driver_context_set_dir_delete_on_start(it, true);
    aeron_driver_context_set_dir_delete_on_shutdown(it, true);
    aeron_driver_context_set_threading_mode(it, AERON_THREADING_MODE_INVOKER);
    aeron_driver_context_set_term_buffer_sparse_file(it, false);
    aeron_driver_context_set_client_liveness_timeout_ns(it, HOUR_NS);
    aeron_driver_context_set_publication_unblock_timeout_ns(it, 2 * HOUR_NS);
    REQUIRE(aeron_driver_init(&only.driver, it) == 0 && aeron_driver_start(only.driver, true) == 0);
    only.driver_context = it;
}

struct port *peer_open(const struct plan *plan, char address[ADDRESS_SIZE]) {
    only.rank = (int32_t)plan->rank;
    if (only.rank == 0 && !only.driver) start_driver();
    peer_progress(&only);
    strcpy(address, only.folder);
    return &only;
}

void peer_link(struct port *port, const char address[ADDRESS_SIZE]) {
    if (port->client) return;
    REQUIRE(aeron_context_init(&port->context) == 0);
    REQUIRE(aeron_context_set_dir(port->context, port->driver ? port->folder : address) == 0);
    aeron_context_set_use_conductor_agent_invoker(port->context, true);
    aeron_context_set_pre_touch_mapped_memory(port->context, true);
    aeron_context_set_driver_timeout_ms(port->context, HOUR_NS / 1000000);
    REQUIRE(aeron_init(&port->client, port->context) == 0 && aeron_start(port->client) == 0);

    aeron_async_add_exclusive_publication_t *outbound;
    aeron_async_add_subscription_t *inbound;
    int32_t own = 1 + port->rank, other = 2 - port->rank;
    REQUIRE(aeron_async_add_exclusive_publication(&outbound, port->client, CHANNEL, own) == 0);
    REQUIRE(aeron_async_add_subscription(&inbound, port->client, CHANNEL, other, NULL, NULL, NULL, NULL) == 0);
    while (!port->publication || !aeron_exclusive_publication_is_connected(port->publication) ||
           !port->subscription || !aeron_subscription_is_connected(port->subscription)) {
        peer_progress(port);
        REQUIRE(port->publication || aeron_async_add_exclusive_publication_poll(&port->publication, outbound) >= 0);
        REQUIRE(port->subscription || aeron_async_add_subscription_poll(&port->subscription, inbound) >= 0);
    }
}

void peer_close(struct port *port) { (void)port; }

void peer_end(void) {
    aeron_close(only.client);
    aeron_context_close(only.context);
    if (only.driver) {
        aeron_driver_close(only.driver);
        aeron_driver_context_close(only.driver_context);
    }
}

void peer_progress(struct port *port) {
    if (port->driver) aeron_driver_main_do_work(port->driver);
    if (port->client) aeron_main_do_work(port->client);
}

void peer_send(struct port *port, size_t link, const void *message, size_t len) {
    (void)link;
    int64_t result;
    while ((result = aeron_exclusive_publication_offer(port->publication, message, len, NULL, NULL)) < 0) {
        REQUIRE(result == AERON_PUBLICATION_BACK_PRESSURED || result == AERON_PUBLICATION_ADMIN_ACTION);
        if (result == AERON_PUBLICATION_BACK_PRESSURED) peer_progress(port);
    }
}

// Fragments go straight to the receiver's buffer. Aeron's assembler would copy them once more.
static void take(void *argument, const uint8_t *fragment, size_t len, aeron_header_t *header) {
    (void)header;
    struct port *port = argument;
    REQUIRE(len <= port->left);
    memcpy(port->room, fragment, len);
    port->room += len;
    port->left -= len;
}

void peer_recv(struct port *port, void *buffer, size_t len) {
    port->room = buffer;
    port->left = len;
    for (unsigned empty = 0; port->left;) {
        int count = aeron_subscription_poll(port->subscription, take, port, 1);
        REQUIRE(count >= 0);
        if (count == 0 && ++empty % PATIENCE == 0) peer_progress(port);
    }
}
