// Short active messages on UCX's lowest layer, over its POSIX shared memory. As in `ucx_perftest`,
// the 8 bytes travel as the message's header.
#include <string.h>
#include <uct/api/uct.h>

#include "peer.h"

enum { HANDLER = 1 };

static ucs_async_context_t *async;
static uct_md_h domain;

// It has one link.
struct port {
    uct_worker_h worker;
    uct_iface_h interface;
    uct_ep_h endpoint;
    // One round of progress may run the handler for a whole window.
    uint64_t arrived[WINDOW];
    size_t handled, taken;
};

static ucs_status_t handle(void *argument, void *message, size_t len, unsigned flags) {
    (void)len, (void)flags;
    struct port *port = argument;
    memcpy(&port->arrived[port->handled++ % WINDOW], message, sizeof *port->arrived);
    return UCS_OK;
}

static void open_domain(void) {
    uct_component_h *components;
    unsigned count;
    REQUIRE(uct_query_components(&components, &count) == UCS_OK);
    for (unsigned index = 0; index < count; index++) {
        uct_component_attr_t attributes = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
        REQUIRE(uct_component_query(components[index], &attributes) == UCS_OK);
        if (strcmp(attributes.name, "posix") != 0) continue;
        uct_md_config_t *config;
        REQUIRE(uct_md_config_read(components[index], NULL, NULL, &config) == UCS_OK);
        REQUIRE(uct_md_open(components[index], "posix", config, &domain) == UCS_OK);
        uct_config_release(config);
    }
    uct_release_component_list(components);
    REQUIRE(domain);
    REQUIRE(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async) == UCS_OK);
}

struct port *peer_open(const struct plan *plan, char address[ADDRESS_SIZE]) {
    REQUIRE(plan->sends == sizeof(uint64_t));
    if (!domain) open_domain();
    struct port *port = calloc(1, sizeof *port);
    REQUIRE(port && uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &port->worker) == UCS_OK);
    uct_iface_params_t device = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {.tl_name = "posix", .dev_name = "memory"},
    };
    uct_iface_config_t *config;
    REQUIRE(uct_md_iface_config_read(domain, "posix", NULL, NULL, &config) == UCS_OK);
    REQUIRE(uct_iface_open(domain, port->worker, &device, config, &port->interface) == UCS_OK);
    uct_config_release(config);
    REQUIRE(uct_iface_set_am_handler(port->interface, HANDLER, handle, port, 0) == UCS_OK);
    uct_iface_progress_enable(port->interface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);

    char *second = address + ADDRESS_SIZE / 2;
    REQUIRE(uct_iface_get_device_address(port->interface, (uct_device_addr_t *)address) == UCS_OK);
    REQUIRE(uct_iface_get_address(port->interface, (uct_iface_addr_t *)second) == UCS_OK);
    return port;
}

void peer_link(struct port *port, const char address[ADDRESS_SIZE]) {
    uct_ep_params_t to = {
        .field_mask =
            UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR,
        .iface = port->interface,
        .dev_addr = (const uct_device_addr_t *)address,
        .iface_addr = (const uct_iface_addr_t *)(address + ADDRESS_SIZE / 2),
    };
    REQUIRE(uct_ep_create(&to, &port->endpoint) == UCS_OK);
}

void peer_close(struct port *port) {
    uct_ep_destroy(port->endpoint);
    uct_iface_close(port->interface);
    uct_worker_destroy(port->worker);
    free(port);
}

void peer_end(void) {
    ucs_async_context_destroy(async);
    uct_md_close(domain);
}

// Nothing is ever left half-sent.
void peer_progress(struct port *port) { (void)port; }

void peer_send(struct port *port, size_t link, const void *message, size_t len) {
    (void)link, (void)len;
    uint64_t header;
    ucs_status_t status;
    memcpy(&header, message, sizeof header);
    do status = uct_ep_am_short(port->endpoint, HANDLER, header, NULL, 0);
    while (status == UCS_ERR_NO_RESOURCE);
    REQUIRE(status == UCS_OK);
}

void peer_recv(struct port *port, void *buffer, size_t len) {
    REQUIRE(len == sizeof *port->arrived);
    while (port->taken == port->handled) uct_iface_progress(port->interface);
    memcpy(buffer, &port->arrived[port->taken++ % WINDOW], sizeof *port->arrived);
}
