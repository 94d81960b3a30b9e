/* An endpoint for eight operations in a 1 KiB window, which echoes messages of up to 256 KiB with
 * their tags. */

#include <transom.h>

#include "board.h"

enum { OPERATIONS = 8, SHARE = 512 };

static const transom_window window = {
    .own = board_window + 512, .own_size = 512,
    .peer = board_window,      .peer_size = 512,
    .line = 32, .slot_size = 64, .slot_count = 2, .buffer_size = 128, .buffer_count = 2,
    .hooks = {.ring = board_ring, .wait = board_wait, .lock = board_lock, .unlock = board_unlock},
};

static const transom_config config = {.operations = OPERATIONS, .share = SHARE, .eager_limit = 256};
static const transom_filter any_tag = {.flags = TRANSOM_TAGGED, .ignore = UINT64_MAX};
static uint8_t storage[TRANSOM_STORAGE(OPERATIONS, SHARE)];

void on_doorbell(void) { board_acknowledge(); }

int main(void) {
  /* These are static, so that the stack that is measured is the library's. */
  static transom_endpoint *endpoint;
  static transom_message message;
  static transom_to to = {.flags = TRANSOM_TAGGED};

  board_start_doorbell();
  if (transom_init(&window, &config, storage, sizeof storage, &endpoint) != TRANSOM_OK) return 1;
  for (;;) {
    if (transom_recv(endpoint, &any_tag, board_buffer, sizeof board_buffer, TRANSOM_FOREVER, &message) != TRANSOM_OK)
      continue;
    to.peer = message.peer;
    to.tag = message.tag;
    transom_send(endpoint, &to, board_buffer, message.len, TRANSOM_FOREVER);
  }
}
