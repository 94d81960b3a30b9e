/* One thread drives both sides, through the calls that never wait. */

#include "rig.h"

static transom_endpoint *a, *b;
static transom_peer_id to_a, to_b;

static transom_event next(transom_endpoint *endpoint, uint32_t kind) {
  transom_event event;
  settle();
  OK(transom_try_event(endpoint, &event));
  CHECK(event.kind == kind);
  return event;
}

static void start(enum memory memory) {
  power_on(memory);
  a = boot(0), b = boot(1);
  to_b = next(a, TRANSOM_EVENT_JOINED).peer, to_a = next(b, TRANSOM_EVENT_JOINED).peer;
}

static void events_keep_their_order_across_a_reset(void) {
  transom_op_id lost, later;
  transom_event event;
  char byte;
  start(DEVICE);
  OK(transom_post_recv(a, &(transom_filter){.peer = to_b}, NULL, 0, &lost));
  OK(transom_post_recv(a, NULL, &byte, 1, &later));
  b = boot(1);
  to_a = next(b, TRANSOM_EVENT_JOINED).peer;
  OK(transom_try_send(b, &(transom_to){.peer = to_a}, "x", 1));

  event = next(a, TRANSOM_EVENT_COMPLETED);
  CHECK(event.op == lost && event.status == TRANSOM_PEER_GONE);
  event = next(a, TRANSOM_EVENT_LEFT);
  CHECK(event.peer == to_b && event.end == TRANSOM_END_FAILED);
  transom_peer_id second = next(a, TRANSOM_EVENT_JOINED).peer;
  event = next(a, TRANSOM_EVENT_COMPLETED);
  CHECK(event.op == later && event.peer == second && second != to_b && byte == 'x');
  GIVES(TRANSOM_WOULD_BLOCK, transom_try_event(a, &event));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_try_send(a, &(transom_to){.peer = to_b}, NULL, 0));
}

static void events_that_nobody_takes_are_counted(void) {
  start(DEVICE);
  for (int reset = 0; reset < 3; reset++) boot(1), settle();
  CHECK(next(a, TRANSOM_EVENT_MISSED).count == 2);
  for (int kept = 0; kept < 2; kept++) next(a, TRANSOM_EVENT_LEFT), next(a, TRANSOM_EVENT_JOINED);
}

static void a_refused_try_hears_of_room_and_stored_messages_can_be_picked(void) {
  transom_message message;
  transom_filter claim;
  uint8_t sent = 0, bytes[16];
  transom_op_id op;
  start(DEVICE);
  while (transom_try_send(a, &(transom_to){.peer = to_b}, &sent, 1) == TRANSOM_OK) sent++;
  CHECK(sent == 4 && next(a, TRANSOM_EVENT_ROOM).peer == to_b);

  OK(transom_claim(b, NULL, NULL, &claim));
  OK(transom_discard(b, NULL, &message));
  OK(transom_post_multi_recv(b, NULL, bytes, sizeof bytes, 8, &op));
  CHECK(next(b, TRANSOM_EVENT_COMPLETED).message.flags == TRANSOM_MORE);
  CHECK(next(b, TRANSOM_EVENT_COMPLETED).message.offset == 8 && bytes[0] == 2 && bytes[8] == 3);
  GIVES(TRANSOM_WOULD_BLOCK, transom_peek(b, NULL, &message));
  OK(transom_try_recv(b, &claim, bytes, 1, &message));
  CHECK(bytes[0] == 0);
}

static void a_blocking_call_tells_of_its_error_and_leaves_no_operation(void) {
  transom_filter seven = {.flags = TRANSOM_TAGGED, .tag = 7};
  transom_message message;
  transom_event event;
  char bytes[2];
  start(DEVICE);
  GIVES(TRANSOM_TIMED_OUT, transom_recv(b, &seven, bytes, sizeof bytes, 0, &message));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_recv_forever(b, &(transom_filter){.peer = to_a + 1}, bytes, 2, &message));
  transom_to to = {.peer = to_b, .flags = TRANSOM_TAGGED | TRANSOM_SILENT, .tag = 7};
  OK(transom_send_forever(a, &to, "abc", 3));
  /* The commas of a literal must not part the arguments of the header's macro. */
  OK(transom_send(a, &(transom_to){.peer = to_b, .flags = TRANSOM_DATA, .data = 9}, "d", 1, 0));
  GIVES(TRANSOM_TRUNCATED, transom_recv_forever(b, &seven, bytes, sizeof bytes, &message));
  CHECK(message.peer == to_a && message.tag == 7 && message.len == 3 && bytes[1] == 'b');
  OK(transom_recv_forever(b, NULL, bytes, sizeof bytes, &message));
  CHECK(message.flags == TRANSOM_DATA && message.data == 9 && message.tag == 0 && bytes[0] == 'd');
  GIVES(TRANSOM_WOULD_BLOCK, transom_try_event(a, &event));
  GIVES(TRANSOM_WOULD_BLOCK, transom_try_event(b, &event));
}

static void handle(transom_endpoint *self, const transom_active *active, void *total) {
  GIVES(TRANSOM_IN_USE, transom_progress(self));
  *(uint64_t *)total += active->header;
}

static void a_handler_gets_its_context_and_cannot_enter_the_endpoint(void) {
  uint64_t first = 0, second = 0;
  start(DEVICE);
  transom_to to = {.peer = to_b, .flags = TRANSOM_ACTIVE, .id = 1, .header = 5};
  GIVES(TRANSOM_BAD_ARGUMENT, transom_set_handler(b, 2, handle, &first));
  OK(transom_set_handler(b, 1, handle, &first));
  OK(transom_set_handler(b, 1, handle, &second));
  OK(transom_try_send(a, &to, NULL, 0));
  settle();
  OK(transom_clear_handler(b, 1));
  OK(transom_try_send(a, &to, NULL, 0));
  CHECK(next(b, TRANSOM_EVENT_UNKNOWN_ID).id == 1 && first == 0 && second == 5);
  GIVES(TRANSOM_BAD_ARGUMENT, transom_reply(b, 0, 0, NULL, 0));
}

static void a_write_with_data_is_an_event(void) {
  char memory[8] = {0};
  start(CACHED);
  transom_at at = {.peer = to_b, .offset = 2, .flags = TRANSOM_DATA, .data = 9};
  OK(transom_register(b, memory, sizeof memory, TRANSOM_WRITE, 0, &at.key));
  OK(transom_post_write(a, &at, "abc", 3, NULL));
  CHECK(next(b, TRANSOM_EVENT_WRITTEN).message.data == 9 && strcmp(memory + 2, "abc") == 0);
  OK(next(a, TRANSOM_EVENT_COMPLETED).status);
}

static void only_coherent_memory_is_lent_and_viewed_by_address(enum memory memory) {
  transom_status raw = memory == NORMAL ? TRANSOM_OK : TRANSOM_UNSUPPORTED;
  transom_loan loan, another;
  transom_op_id op;
  void *lent;
  const void *viewed;
  char copy[6];
  start(memory);
  OK(transom_lend(a, to_b, 6, &loan));
  GIVES(TRANSOM_TOO_MANY_LOANS, transom_lend(a, to_b, 6, &another));
  GIVES(raw, transom_loan_raw(a, loan, &lent));
  OK(transom_fill(a, loan, "hello", 6));
  OK(transom_post_loan(a, &(transom_to){.peer = to_b}, loan, &op));
  GIVES(TRANSOM_UNKNOWN_LOAN, transom_give_back(a, loan));

  OK(transom_post_recv(b, &(transom_filter){.flags = TRANSOM_VIEW}, NULL, 0, NULL));
  transom_view view = next(b, TRANSOM_EVENT_COMPLETED).message.view;
  GIVES(raw, transom_view_raw(b, view, &viewed));
  OK(transom_view_copy(b, view, 0, copy, 6));
  CHECK(strcmp(copy, "hello") == 0 && (memory != NORMAL || viewed == lent));
  GIVES(TRANSOM_PENDING, transom_wait(a, op, 0, NULL));
  OK(transom_release(b, view));
  OK(transom_wait(a, op, 0, NULL));
}

void test_calls(void) {
  events_keep_their_order_across_a_reset();
  events_that_nobody_takes_are_counted();
  a_refused_try_hears_of_room_and_stored_messages_can_be_picked();
  a_blocking_call_tells_of_its_error_and_leaves_no_operation();
  a_handler_gets_its_context_and_cannot_enter_the_endpoint();
  a_write_with_data_is_an_event();
  for (enum memory memory = DEVICE; memory <= CACHED; memory++)
    only_coherent_memory_is_lent_and_viewed_by_address(memory);
}
