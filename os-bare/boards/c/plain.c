/* A plain link in a 1 KiB window, which echoes messages of up to 256 KiB. */

#include <transom.h>

#include "board.h"

static const transom_window window = {
    .own = board_window + 512, .own_size = 512,
    .peer = board_window,      .peer_size = 512,
    .line = 32, .slot_size = 64, .slot_count = 2, .buffer_size = 128, .buffer_count = 2,
    .hooks = {.ring = board_ring, .wait = board_wait},
};

static transom_plain link;

void on_doorbell(void) { board_acknowledge(); }

int main(void) {
  board_start_doorbell();
  if (transom_plain_init(&link, &window) != TRANSOM_OK) return 1;
  for (;;) {
    size_t len;
    if (transom_plain_recv(&link, board_buffer, sizeof board_buffer, TRANSOM_FOREVER, &len) == TRANSOM_OK)
      transom_plain_send(&link, board_buffer, len, TRANSOM_FOREVER);
  }
}
