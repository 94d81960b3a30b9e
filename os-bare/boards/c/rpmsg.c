/* An echo beside RPMsg with no other stack: in the channel, or with WINDOW in a window that the
 * channel rings for. The addresses are those of tests/kernel/board/board.dtsi. */
#include <transom_rpmsg.h>

#include "board.h"

__attribute__((section(".resource_table"), used))
static transom_resource_table table = TRANSOM_RESOURCE_TABLE(0x21300000, 0x21308000, 256, 4096);

static const transom_virtio virtio = {
    .name = "transom", .table = &table,
    .rings = (void *)0x21300000,   .rings_size = 64 << 10,
    .buffers = (void *)0x21700000, .buffers_size = 1 << 20, .buffers_at = 0xB8400000,
};

static transom_rpmsg channel;
static transom_plain link;

/* Linux takes any byte for both rings. */
static void kick(void *context, uint32_t ring) {
  (void)ring;
  board_ring(context);
}

static void ring(void *context) {
  (void)context;
#ifdef WINDOW
  transom_rpmsg_ring(&channel);
#else
  transom_rpmsg_transmit(&channel);
#endif
}

static void wait(void *context, uint64_t timeout) {
  if (transom_rpmsg_poll(&channel)) board_wait(context, timeout);
}

#ifdef WINDOW
#define REGIONS board_window
#define REGION (32 << 10)
#else
#define REGIONS regions
#define REGION (16 << 10)
static _Alignas(32) uint8_t regions[2 * REGION];
static transom_rpmsg_carrier carrier;
#endif

static const transom_rpmsg_hooks hooks = {.kick = kick, .wake = board_wake};

static const transom_window window = {
    .own = REGIONS + REGION, .own_size = REGION,
    .peer = REGIONS,         .peer_size = REGION,
    .line = 32, .slot_size = 64, .slot_count = 8, .buffer_size = 2048, .buffer_count = 4,
    .hooks = {.ring = ring, .wait = wait},
};

void on_doorbell(void) { board_acknowledge(); }

int main(void) {
  board_start_doorbell();
  if (transom_rpmsg_init_virtio(&channel, &hooks, &virtio) != TRANSOM_OK) return 1;
#ifndef WINDOW
  if (transom_rpmsg_carry(&channel, &carrier, &window, 0) != TRANSOM_OK) return 1;
#endif
  if (transom_plain_init(&link, &window) != TRANSOM_OK) return 1;
  for (;;) {
    size_t len;
    if (transom_plain_recv(&link, board_buffer, sizeof board_buffer, TRANSOM_FOREVER, &len) == TRANSOM_OK)
      transom_plain_send(&link, board_buffer, len, TRANSOM_FOREVER);
  }
}
