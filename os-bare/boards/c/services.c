/* An endpoint that the main loop shares with the timer's interrupt. It echoes tagged messages, and
 * answers ../host/src/services.rs as ../firmware/src/bin/services.rs does. */

#include <stdio.h>
#include <string.h>
#include <transom.h>

#include "board.h"

#define KEY (UINT64_C(1) << 63 | 1)
#define LOAN (UINT64_C(1) << 63 | 2)
#define DONE (UINT64_C(1) << 63 | 3)
enum { ASK, ANSWER, COUNTED };
enum { LEN = 6000 };

#define TRY(call)                            \
  do {                                       \
    transom_status status = (call);          \
    if (status != TRANSOM_OK) return status; \
  } while (0)

static const transom_window window = {
    .own = board_window + 32768, .own_size = 32768,
    .peer = board_window,        .peer_size = 32768,
    .line = 32, .slot_size = 64, .slot_count = 8, .buffer_size = 2048, .buffer_count = 4,
    .hooks = {.ring = board_ring, .wait = board_wait, .wake = board_wake,
              .lock = board_lock, .unlock = board_unlock, .now = board_now},
};

static const transom_config config = {
    .operations = 8, .share = 4096, .eager_limit = 1024,
    .handlers = 1, .active_limit = 4096, .keys = 1, .loans = 1,
    .heartbeat = 20 * TRANSOM_MILLISECOND,
};

static uint8_t storage[TRANSOM_STORAGE(8, 4096) + TRANSOM_HANDLER_STORAGE(1, 4096) +
                       TRANSOM_KEY_STORAGE(1) + TRANSOM_LOAN_STORAGE(1)];
static transom_endpoint *endpoint;

void on_doorbell(void) { board_acknowledge(); }

/* This keeps the heartbeat, whatever the main loop is busy with. */
void on_timer(void) {
  board_tick();
  transom_progress(endpoint);
}

static void report(const char *what, transom_status status) {
  char line[100];
  snprintf(line, sizeof line, "%s: %s\n", what, transom_status_text(status));
  board_print(line);
}

/* Adds the payload's bytes to the header, and replies with the first eight. */
static void ask(transom_endpoint *self, const transom_active *active, void *context) {
  const uint8_t *bytes = active->payload;
  uint64_t sum = active->header;
  (void)context;
  for (size_t at = 0; at < active->len; at++) sum += bytes[at];
  transom_reply(self, ANSWER, sum, bytes, active->len < 8 ? active->len : 8);
}

static transom_status send(transom_peer_id peer, uint64_t tag, const void *bytes, size_t len) {
  transom_to to = {.peer = peer, .flags = TRANSOM_TAGGED, .tag = tag};
  return transom_send(endpoint, &to, bytes, len, TRANSOM_FOREVER);
}

/* Copies one part of the host's memory to the next, and adds to the counter behind them. */
static transom_status visit(transom_peer_id peer, transom_key key) {
  transom_at source = {.peer = peer, .key = key};
  transom_at target = {.peer = peer, .key = key, .offset = LEN, .flags = TRANSOM_DATA, .data = 7};
  transom_at counter = {.peer = peer, .key = key, .offset = 2 * LEN};
  transom_to counted = {.peer = peer, .flags = TRANSOM_ACTIVE, .id = COUNTED};
  transom_to lent = {.peer = peer, .flags = TRANSOM_TAGGED, .tag = LOAN};
  uint64_t two = 2;
  transom_loan loan;
  transom_op_id op;

  TRY(transom_read(endpoint, &source, board_buffer, LEN, TRANSOM_FOREVER));
  TRY(transom_write(endpoint, &target, board_buffer, LEN, TRANSOM_FOREVER));
  TRY(transom_atomic(endpoint, &counter, TRANSOM_ATOMIC_SUM, TRANSOM_U64, &two, NULL,
                     &counted.header, 1, TRANSOM_FOREVER));
  TRY(transom_send(endpoint, &counted, NULL, 0, TRANSOM_FOREVER));
  TRY(transom_lend(endpoint, peer, 100, &loan));
  TRY(transom_fill(endpoint, loan, board_buffer, 100));
  TRY(transom_post_loan(endpoint, &lent, loan, &op));
  return transom_wait(endpoint, op, TRANSOM_FOREVER, NULL);
}

/* Lets the host at some memory until it is done, and then shows it what has become of that. */
static transom_status host(transom_peer_id peer) {
  static uint8_t memory[8192];
  transom_filter done = {.peer = peer, .flags = TRANSOM_TAGGED, .tag = DONE};
  transom_key key;

  memset(memory, 0, sizeof memory);
  TRY(transom_register(endpoint, memory, sizeof memory, TRANSOM_READ | TRANSOM_WRITE, peer, &key));
  if (send(peer, KEY, &key, sizeof key) == TRANSOM_OK)
    transom_recv(endpoint, &done, NULL, 0, TRANSOM_FOREVER, NULL);
  TRY(transom_withdraw(endpoint, key));
  return send(peer, DONE, memory, sizeof memory);
}

static transom_status serve(void) {
  transom_filter any = {.flags = TRANSOM_TAGGED, .ignore = UINT64_MAX};
  transom_message message;
  transom_key key;

  TRY(transom_recv(endpoint, &any, board_buffer, sizeof board_buffer, TRANSOM_FOREVER, &message));
  if (message.tag != KEY) return send(message.peer, message.tag, board_buffer, message.len);
  memcpy(&key, board_buffer, sizeof key);
  TRY(visit(message.peer, key));
  return host(message.peer);
}

int main(void) {
  transom_status status = transom_init(&window, &config, storage, sizeof storage, &endpoint);
  report("init", status);
  if (status != TRANSOM_OK) return 1;
  transom_set_handler(endpoint, ASK, ask, NULL);
  board_start_doorbell();
  board_start_timer();
  for (;;) {
    status = serve();
    if (status != TRANSOM_OK) report("serve", status);
  }
}
