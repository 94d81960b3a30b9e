// Short active messages on UCX's lowest layer, over its POSIX shared memory. As in `ucx_perftest`,
// the 8 bytes travel as the message's header.
#include <string.h>
#include <uct/api/uct.h>

#include "peer.h"

enum { HANDLER = 1 };

static ucs_async_context_t *async;
static uct_md_h domain;
static uct_worker_h worker;
static uct_iface_h interface;
static uct_ep_h endpoint;

// One round of progress may run the handler for a whole window.
static uint64_t arrived[WINDOW];
static size_t handled, taken;

static ucs_status_t handle(void *argument, void *message, size_t len, unsigned flags) {
    (void)argument, (void)len, (void)flags;
    memcpy(&arrived[handled++ % WINDOW], message, sizeof *arrived);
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
}

void peer_open(int side, swap_fn *swap) {
    (void)side;
    open_domain();
    REQUIRE(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async) == UCS_OK);
    REQUIRE(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker) == UCS_OK);
    uct_iface_params_t device = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {.tl_name = "posix", .dev_name = "memory"},
    };
    uct_iface_config_t *config;
    REQUIRE(uct_md_iface_config_read(domain, "posix", NULL, NULL, &config) == UCS_OK);
    REQUIRE(uct_iface_open(domain, worker, &device, config, &interface) == UCS_OK);
    uct_config_release(config);
    REQUIRE(uct_iface_set_am_handler(interface, HANDLER, handle, NULL, 0) == UCS_OK);
    uct_iface_progress_enable(interface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);

    _Alignas(8) char own[2][SWAP_SIZE / 2] = {0}, other[2][SWAP_SIZE / 2];
    REQUIRE(uct_iface_get_device_address(interface, (uct_device_addr_t *)own[0]) == UCS_OK);
    REQUIRE(uct_iface_get_address(interface, (uct_iface_addr_t *)own[1]) == UCS_OK);
    swap(own, sizeof own, other);
    uct_ep_params_t to = {
        .field_mask =
            UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR,
        .iface = interface,
        .dev_addr = (uct_device_addr_t *)other[0],
        .iface_addr = (uct_iface_addr_t *)other[1],
    };
    REQUIRE(uct_ep_create(&to, &endpoint) == UCS_OK);
}

void peer_close(void) {
    uct_ep_destroy(endpoint);
    uct_iface_close(interface);
    uct_worker_destroy(worker);
    ucs_async_context_destroy(async);
    uct_md_close(domain);
}

// Nothing is ever left half-sent.
void peer_progress(void) {}

void peer_send(const void *message, size_t len) {
    uint64_t header;
    ucs_status_t status;
    REQUIRE(len == sizeof header);
    memcpy(&header, message, sizeof header);
    do status = uct_ep_am_short(endpoint, HANDLER, header, NULL, 0);
    while (status == UCS_ERR_NO_RESOURCE);
    REQUIRE(status == UCS_OK);
}

void peer_recv(void *buffer, size_t len) {
    REQUIRE(len == sizeof *arrived);
    while (taken == handled) uct_iface_progress(interface);
    memcpy(buffer, &arrived[taken++ % WINDOW], sizeof *arrived);
}
