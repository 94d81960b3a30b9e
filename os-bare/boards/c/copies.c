/* An endpoint with two windows on QEMU's an521, which echoes tagged messages from either. The first
 * has peer copy with ../firmware/src/bin/ping.rs, and the second leads to Linux. Each has a channel of
 * the PL081 DMA controller. */

#include <stdio.h>
#include <transom.h>

#include "board.h"

enum { OPERATIONS = 4, SHARE = 4096, MEGABYTE = 1 << 20 };

static volatile struct pl081 {
  uint32_t status[4], clear_errors, done, errors, enabled, requests[4], configuration, unused[51];
  struct {
    uint32_t source, target, next, control, configuration, unused[3];
  } channels[2];
} *const pl081 = (volatile struct pl081 *)0x50110000;

static struct channel {
  uint32_t number;
  bool is_busy;
  unsigned long copies;
} channels[2] = {{.number = 0}, {.number = 1}};

static int32_t start(void *context, void *to, const void *from, size_t len) {
  /* Words, in bursts of four, at rising addresses. */
  const uint32_t word_copy = 1 << 12 | 1 << 15 | 2 << 18 | 2 << 21 | 1 << 26 | 1 << 27;
  struct channel *channel = context;
  if (channel->is_busy) return -1;
  channel->is_busy = true;
  pl081->clear_errors = 1u << channel->number;
  pl081->channels[channel->number].source = (uint32_t)from;
  pl081->channels[channel->number].target = (uint32_t)to;
  pl081->channels[channel->number].next = 0;
  pl081->channels[channel->number].control = word_copy | len / 4;
  pl081->channels[channel->number].configuration = 1;
  return 0;
}

static transom_status poll(void *context, int32_t ticket) {
  struct channel *channel = context;
  (void)ticket;
  if (pl081->enabled >> channel->number & 1) return TRANSOM_PENDING;
  channel->is_busy = false;
  channel->copies++;
  return pl081->errors >> channel->number & 1 ? TRANSOM_FAILED : TRANSOM_OK;
}

static void stop(void *context, int32_t ticket) {
  pl081->channels[((struct channel *)context)->number].configuration = 0;
  while (poll(context, ticket) == TRANSOM_PENDING) {}
}

#define DMA(channel) {channel, .align = 4, .min = 64, .max = 4 * 0xFFF, start, poll, stop}
static const transom_dma dma[2] = {DMA(&channels[0]), DMA(&channels[1])};

/* The boards see the memory at different addresses, so offers count from the first window. */
static const transom_aperture own = {board_window + 2 * MEGABYTE, 2 * MEGABYTE, MEGABYTE};
static const transom_aperture peer = {board_window + MEGABYTE, MEGABYTE, MEGABYTE};
static const transom_copies copies[2] = {
    {.lent = &own, .lent_count = 1, .borrowed = &peer, .borrowed_count = 1, .dma = &dma[0]},
    {.dma = &dma[1]},
};

#define WINDOW(index)                                                                         \
  {.own = board_window + 65536 * (index) + 32768, .own_size = 32768,                          \
   .peer = board_window + 65536 * (index), .peer_size = 32768, .flags = TRANSOM_COPIES,       \
   .line = 32, .slot_size = 64, .slot_count = 8, .buffer_size = 2048, .buffer_count = 4,      \
   .hooks = {.ring = (index) == 0 ? board_ring : NULL}, .copies = &copies[index]}
static const transom_window to_firmware = WINDOW(0), to_linux = WINDOW(1);

static const transom_config config = {.operations = OPERATIONS, .share = SHARE, .eager_limit = 1024};
static uint8_t storage[TRANSOM_STORAGE(OPERATIONS, SHARE) + TRANSOM_WINDOW_STORAGE(SHARE)];

void on_doorbell(void) { board_acknowledge(); }

static void report(transom_endpoint *endpoint) {
  transom_counts all, pulled;
  char line[100];
  if (transom_counters(endpoint, 0, TRANSOM_BY_ANY, &all) != TRANSOM_OK) return;
  if (transom_counters(endpoint, 0, TRANSOM_BY_PEER_COPY, &pulled) != TRANSOM_OK) return;
  snprintf(line, sizeof line, "%lu echoes, %lu pulled, %lu and %lu DMA copies\n",
           (unsigned long)all.sent_messages, (unsigned long)pulled.received_messages,
           channels[0].copies, channels[1].copies);
  board_print(line);
}

int main(void) {
  const transom_window *windows[] = {&to_firmware, &to_linux};
  const transom_filter any_tag = {.flags = TRANSOM_TAGGED, .ignore = UINT64_MAX};
  transom_endpoint *endpoint;
  transom_message message;

  board_start_doorbell();
  pl081->configuration = 1;
  if (transom_init_windows(windows, 2, &config, storage, sizeof storage, &endpoint) != TRANSOM_OK) return 1;
  for (;;) {
    if (transom_recv(endpoint, &any_tag, board_buffer, sizeof board_buffer, TRANSOM_FOREVER, &message) != TRANSOM_OK)
      continue;
    transom_to to = {.peer = message.peer, .flags = TRANSOM_TAGGED, .tag = message.tag};
    transom_send(endpoint, &to, board_buffer, message.len, TRANSOM_FOREVER);
    report(endpoint);
  }
}
