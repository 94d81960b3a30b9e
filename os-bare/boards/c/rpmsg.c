/* An echo beside RPMsg with no other stack: in the channel, or with WINDOW in a window that the
 * channel rings for and is the fallback of. The addresses are those of
 * tests/kernel/board/board.dtsi. */
#include <transom_rpmsg.h>

#include "board.h"

__attribute__((section(".resource_table"), used))
static transom_resource_table table = TRANSOM_RESOURCE_TABLE(0x21300000, 0x21308000, 256, 4096);

static const transom_virtio virtio = {
    .name = "transom", .table = &table,
    .rings = (void *)0x21300000,   .rings_size = 64 << 10,
    .buffers = (void *)0x21700000, .buffers_size = 1 << 20, .buffers_at = 0xB8400000,
};

enum { OPERATIONS = 2, SHARE = 1024, REGION = 16 << 10 };

static transom_rpmsg channel;
static transom_rpmsg_carrier carrier;
static _Alignas(8) uint8_t regions[2][REGION];

/* Linux takes any byte for both rings. */
static void kick(void *context, uint32_t ring) {
  (void)ring;
  board_ring(context);
}

static void transmit(void *context) {
  (void)context;
  transom_rpmsg_transmit(&channel);
}

static void wait(void *context, uint64_t timeout) {
  if (transom_rpmsg_poll(&channel)) board_wait(context, timeout);
}

static const transom_rpmsg_hooks hooks = {.kick = kick, .wake = board_wake};

static const transom_window carried = {
    .own = regions[0], .own_size = REGION, .peer = regions[1], .peer_size = REGION,
    .line = 8, .slot_size = 64, .slot_count = 8, .buffer_size = 2048, .buffer_count = 4,
    .hooks = {.ring = transmit, .wait = wait},
};

#ifdef WINDOW
static void ring(void *context) {
  (void)context;
  transom_rpmsg_ring(&channel);
}

static const transom_window shared = {
    .own = board_window + (32 << 10), .own_size = 32 << 10,
    .peer = board_window,             .peer_size = 32 << 10,
    .line = 32, .slot_size = 64, .slot_count = 8, .buffer_size = 2048, .buffer_count = 4,
    .hooks = {.ring = ring, .wait = wait},
};

static const transom_window *const windows[] = {&shared, &carried};
static const uint32_t role = TRANSOM_RPMSG_FALLBACK;
#else
static const transom_window *const windows[] = {&carried};
static const uint32_t role = 0;
#endif

static const transom_config config = {.operations = OPERATIONS, .share = SHARE, .eager_limit = 256};
static const transom_filter untagged = {0};
static uint8_t storage[2 * TRANSOM_STORAGE(OPERATIONS, SHARE)];

void on_doorbell(void) { board_acknowledge(); }

int main(void) {
  transom_endpoint *endpoint;
  transom_message message;

  board_start_doorbell();
  if (transom_rpmsg_init_virtio(&channel, &hooks, &virtio) != TRANSOM_OK ||
      transom_rpmsg_carry(&channel, &carrier, &carried, role) != TRANSOM_OK ||
      transom_init_windows(windows, sizeof windows / sizeof *windows, &config, storage, sizeof storage,
                           &endpoint) != TRANSOM_OK)
    return 1;
  for (;;) {
    if (transom_recv(endpoint, &untagged, board_buffer, sizeof board_buffer, TRANSOM_FOREVER, &message) != TRANSOM_OK)
      continue;
    transom_to to = {.peer = message.peer};
    transom_send(endpoint, &to, board_buffer, message.len, TRANSOM_FOREVER);
  }
}
