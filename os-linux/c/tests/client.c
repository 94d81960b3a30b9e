/* A C program against the Rust one in server.rs, at the address in its argument. */

#include "expect.h"

#include <poll.h>

enum { DOUBLE = 1, ANSWER = 2, LARGEST = 3 << 20 };
/* What the server does with a message that has this tag. */
enum { ECHO, KEY, SUM_IN_PLACE, SEND_SEGMENT, DIE };

static transom_endpoint *endpoint;
static transom_peer_id server;

static transom_to request(uint64_t tag) {
  return (transom_to){.peer = server, .flags = TRANSOM_TAGGED, .tag = tag};
}

static transom_message answer(uint64_t tag, uint32_t flags, void *buffer, size_t len) {
  transom_filter filter = {.peer = server, .flags = TRANSOM_TAGGED | flags, .tag = tag};
  transom_message message;
  OK(transom_recv(endpoint, &filter, buffer, len, PATIENCE, &message));
  return message;
}

/* Returns the sum of the bytes. */
static uint64_t fill(void *start, size_t len) {
  uint64_t sum = 0;
  for (size_t i = 0; i < len; i++) sum += ((uint8_t *)start)[i] = (uint8_t)((i + len) % 251);
  return sum;
}

static void echoes(void) {
  static uint8_t out[LARGEST], in[LARGEST];
  transom_peer_details info;
  OK(transom_peer_info(endpoint, server, &info));
  const size_t bounds[] = {0, info.inline_limit, info.inject_limit, info.eager_limit, LARGEST - 1};
  for (size_t i = 0; i < 10; i++) {
    size_t len = bounds[i / 2] + i % 2;
    transom_to to = request(ECHO);
    to.flags |= TRANSOM_DATA, to.data = UINT64_MAX - i;
    fill(out, len);
    OK(transom_send(endpoint, &to, out, len, PATIENCE));
    transom_message message = answer(ECHO, 0, in, sizeof in);
    HOLDS(message.len == len && message.data == to.data && memcmp(in, out, len) == 0);
  }
}

static void on_answer(transom_endpoint *own, const transom_active *active, void *answered) {
  HOLDS(own == endpoint && active->peer == server && active->header == 42);
  HOLDS(active->len == 8 && strcmp(active->payload, "payload") == 0);
  *(bool *)answered = true;
}

static void active_messages(void) {
  static bool answered;
  transom_to to = {.peer = server, .flags = TRANSOM_ACTIVE, .id = DOUBLE, .header = 21};
  OK(transom_set_handler(endpoint, ANSWER, on_answer, &answered));
  OK(transom_send(endpoint, &to, "payload", 8, PATIENCE));
  OK(transom_run_until(endpoint, is_set, &answered, PATIENCE));
}

/* The server's memory starts with the double 1.5. */
static void remote_memory(void) {
  static uint8_t out[1 << 20], in[1 << 20];
  transom_to to = request(KEY);
  transom_at at = {.peer = server};
  double factor = 3, former;
  OK(transom_send(endpoint, &to, NULL, 0, PATIENCE));
  answer(KEY, 0, &at.key, sizeof at.key);
  OK(transom_atomic(endpoint, &at, TRANSOM_ATOMIC_PRODUCT, TRANSOM_F64, &factor, NULL, &former, 1,
                    PATIENCE));
  HOLDS(former == 1.5);
  OK(transom_read(endpoint, &at, &former, sizeof former, PATIENCE));
  HOLDS(former == 4.5);

  at.offset = 4097;
  fill(out, sizeof out);
  OK(transom_write(endpoint, &at, out, sizeof out, PATIENCE));
  OK(transom_read(endpoint, &at, in, sizeof in, PATIENCE));
  HOLDS(memcmp(in, out, sizeof in) == 0);
}

static void zero_copy(void) {
  transom_to to = request(SUM_IN_PLACE);
  transom_op_id op;
  transom_loan loan;
  void *start;
  OK(transom_lend(endpoint, server, 1000, &loan));
  OK(transom_loan_raw(endpoint, loan, &start));
  uint64_t sum = fill(start, 1000);
  OK(transom_post_loan(endpoint, &to, loan, &op));
  HOLDS(answer(SUM_IN_PLACE, 0, NULL, 0).data == sum);
  OK(transom_wait(endpoint, op, PATIENCE, NULL));

  transom_segment segment;
  OK(transom_segment_new(LARGEST, &segment));
  start = (char *)segment.start + 3;
  sum = fill(start, LARGEST - 5);
  OK(transom_post_send(endpoint, &to, start, LARGEST - 5, &op));
  HOLDS(answer(SUM_IN_PLACE, 0, NULL, 0).data == sum);
  OK(transom_wait(endpoint, op, PATIENCE, NULL));
  OK(transom_segment_free(&segment));
}

/* The server dies while one of its segments is being viewed, and this side sleeps in poll. */
static void death(void) {
  transom_to to = request(SEND_SEGMENT);
  const void *bytes;
  OK(transom_send(endpoint, &to, NULL, 0, PATIENCE));
  transom_message message = answer(SEND_SEGMENT, TRANSOM_VIEW, NULL, 0);
  OK(transom_view_raw(endpoint, message.view, &bytes));

  transom_op_id op;
  OK(transom_post_recv(endpoint, &(transom_filter){.peer = server}, NULL, 0, &op));
  to = request(DIE);
  OK(transom_send(endpoint, &to, NULL, 0, PATIENCE));
  struct pollfd readable = {.fd = transom_fd(endpoint), .events = POLLIN};
  transom_event event = {0};
  bool failed = false;
  while (event.kind != TRANSOM_EVENT_LEFT) {
    if (transom_try_event(endpoint, &event) == TRANSOM_OK) {
      failed |= event.op == op && event.status == TRANSOM_PEER_GONE && event.peer == server;
    } else if (transom_arm(endpoint) == 1) {
      HOLDS(poll(&readable, 1, 60000) == 1);
    }
  }
  HOLDS(failed && event.peer == server && event.end == TRANSOM_END_DIED);
  HOLDS(message.len == LARGEST && ((const uint8_t *)bytes)[LARGEST - 1] == 42);
  HOLDS(transom_release(endpoint, message.view) < 0);
}

int main(int count, char **arguments) {
  HOLDS(count == 2);
  OK(transom_open(NULL, 0, &endpoint));
  OK(transom_connect(endpoint, arguments[1], PATIENCE, &server));
  echoes();
  active_messages();
  remote_memory();
  zero_copy();
  death();
  OK(transom_close(endpoint));
}
