/* peer listen|call ADDRESS [in-place|no-peer-copy]
 *
 * Two of these do every kind of operation to each other at the same time, each on whichever
 * libtransom.so.1 it is given. It uses only what the release declares. */

#include "../../os-linux/c/tests/expect.h"

enum { LARGEST = 1 << 20, FLOOD = 300, FLOOD_LEN = 4000 };
enum { MEET, ECHO, SIZES, KEY, IN_PLACE, GIVEN_UP, LAST }; /* Tags. */
enum { ASK, ANSWER, NO_HANDLER };                          /* Handlers. */

static transom_endpoint *endpoint;
static transom_peer_id peer;
static transom_peer_details link;
static bool calls;    /* Which of the two this is. */
static bool in_place; /* Whether segments can be shared. */
static uint8_t out[LARGEST], in[LARGEST];

/* Bytes differ with their place, their message and their sender. */
static uint8_t byte(size_t at, size_t len, bool caller) {
  return (uint8_t)((at + len + 100u * caller) % 251);
}

static void *fill(void *start, size_t len) {
  for (size_t at = 0; at < len; at++) ((uint8_t *)start)[at] = byte(at, len, calls);
  return start;
}

static bool is_from(bool caller, const void *start, size_t len) {
  for (size_t at = 0; at < len; at++)
    if (((const uint8_t *)start)[at] != byte(at, len, caller)) return false;
  return true;
}

static transom_to to_tag(uint64_t tag) {
  return (transom_to){.peer = peer, .flags = TRANSOM_TAGGED, .tag = tag};
}

static transom_filter with_tag(uint64_t tag) {
  return (transom_filter){.peer = peer, .flags = TRANSOM_TAGGED, .tag = tag};
}

static transom_op_id post(transom_to to, const void *bytes, size_t len) {
  transom_op_id op;
  OK(transom_post_send(endpoint, &to, bytes, len, &op));
  return op;
}

static transom_message receive(transom_filter filter, void *buffer, size_t len) {
  transom_message message;
  OK(transom_recv(endpoint, &filter, buffer, len, PATIENCE, &message));
  return message;
}

static void finish(transom_op_id op) { OK(transom_wait(endpoint, op, PATIENCE, NULL)); }

/* Gives the other side `mine`, and returns once it has come as far. */
static void swap(uint64_t tag, const void *mine, void *theirs, size_t len) {
  transom_op_id op = post(to_tag(tag), mine, len);
  HOLDS(receive(with_tag(tag), theirs, len).len == len);
  finish(op);
}

static void meet(void) { swap(MEET, NULL, NULL, 0); }

/* Each size at which a side changes its protocol, and one byte to either side of it. */
static void at_every_boundary(void (*exchange)(size_t len)) {
  uint64_t limits[2][3] = {{link.inline_limit, link.inject_limit, link.eager_limit}};
  swap(SIZES, limits[0], limits[1], sizeof limits[0]);
  exchange(0);
  for (size_t i = 0; i < 18; i++) exchange(limits[i / 9 ^ calls][i / 3 % 3] + i % 3 - 1);
  exchange(LARGEST);
}

static void expected_untagged(size_t len) {
  transom_op_id receiving;
  transom_message message;
  OK(transom_post_recv(endpoint, NULL, in, sizeof in, &receiving));
  meet();
  finish(post((transom_to){.peer = peer}, fill(out, len), len));
  OK(transom_wait(endpoint, receiving, PATIENCE, &message));
  HOLDS(message.len == len && message.flags == 0 && is_from(!calls, in, len));
}

static void unexpected_with_tag_and_data(size_t len) {
  const uint64_t tag = UINT64_C(0xFEDCBA9876543210);
  transom_to to = to_tag(tag);
  to.flags |= TRANSOM_DATA | (len % 2 ? TRANSOM_DELIVERED : 0), to.data = ~(uint64_t)len;
  transom_op_id op = post(to, fill(out, len), len);
  meet();
  transom_filter filter = with_tag(tag | 0xF);
  filter.ignore = 0xF;
  transom_message message = receive(filter, in, sizeof in);
  HOLDS(message.tag == tag && message.flags == TRANSOM_DATA && message.data == to.data);
  HOLDS(message.len == len && is_from(!calls, in, len));
  finish(op);
}

/* More than the store holds, so that credit must be asked for and returned. */
static void flood(void) {
  transom_op_id ops[FLOOD];
  fill(out, FLOOD_LEN);
  for (size_t i = 0; i < FLOOD; i++) {
    transom_to to = to_tag(ECHO);
    to.flags |= TRANSOM_DATA, to.data = i;
    ops[i] = post(to, out, FLOOD_LEN);
  }
  for (size_t i = 0; i < FLOOD; i++)
    HOLDS(receive(with_tag(ECHO), in, FLOOD_LEN).data == i && is_from(!calls, in, FLOOD_LEN));
  for (size_t i = 0; i < FLOOD; i++) finish(ops[i]);
  OK(transom_flush(endpoint, peer, PATIENCE));
}

static void truncated_discarded_and_aborted(void) {
  transom_filter filter = with_tag(GIVEN_UP);
  transom_message message;
  transom_op_id ops[3];
  fill(out, LARGEST);
  for (size_t i = 0; i < 3; i++) ops[i] = post(to_tag(GIVEN_UP), out, LARGEST);
  meet();
  GIVES(TRANSOM_TRUNCATED, transom_recv(endpoint, &filter, in, 100000, PATIENCE, &message));
  HOLDS(message.len == LARGEST && in[99999] == byte(99999, LARGEST, !calls));
  OK(transom_discard(endpoint, &filter, &message));
  finish(ops[0]), finish(ops[1]);
  OK(transom_abort(endpoint, ops[2]));
  GIVES(TRANSOM_TIMED_OUT, transom_wait(endpoint, ops[2], PATIENCE, NULL));
  meet();
  GIVES(TRANSOM_WOULD_BLOCK, transom_peek(endpoint, &filter, &message));
}

static bool answered;

static void on_ask(transom_endpoint *own, const transom_active *active, void *context) {
  (void)context;
  HOLDS(active->header == active->len && is_from(!calls, active->payload, active->len));
  OK(transom_reply(own, ANSWER, ~active->header, "answer", 7));
}

static void on_answer(transom_endpoint *own, const transom_active *active, void *len) {
  HOLDS(own == endpoint && active->header == ~(uint64_t)*(size_t *)len);
  HOLDS(active->len == 7 && strcmp(active->payload, "answer") == 0);
  answered = true;
}

static void active_message(size_t len) {
  transom_to to = {.peer = peer, .flags = TRANSOM_ACTIVE, .id = ASK, .header = len};
  answered = false;
  OK(transom_set_handler(endpoint, ANSWER, on_answer, &len));
  finish(post(to, fill(out, len), len));
  OK(transom_run_until(endpoint, is_set, &answered, PATIENCE));
}

static void unknown_handler(void) {
  finish(post((transom_to){.peer = peer, .flags = TRANSOM_ACTIVE, .id = NO_HANDLER}, NULL, 0));
  HOLDS(next_of_kind(endpoint, TRANSOM_EVENT_UNKNOWN_ID).id == NO_HANDLER);
}

/* The other side's registered memory. */
static transom_at remote;

static transom_key open_to_peer(void *memory, size_t len, uint32_t rights) {
  transom_key key;
  OK(transom_register(endpoint, memory, len, rights, peer, &key));
  remote = (transom_at){.peer = peer};
  swap(KEY, &key, &remote.key, sizeof key);
  return key;
}

static void write_and_read(size_t len) {
  OK(transom_write(endpoint, &remote, fill(out, len), len, PATIENCE));
  OK(transom_read(endpoint, &remote, in, len, PATIENCE));
  HOLDS(is_from(calls, in, len));
}

/* On a target of 12, with the operand 10 and the comparand 6. */
#define ATOMIC(operation, number, type, after)                                                    \
  do {                                                                                            \
    type target = 12, operand = 10, comparand = 6, former;                                        \
    OK(transom_write(endpoint, &remote, &target, sizeof target, PATIENCE));                       \
    OK(transom_atomic(endpoint, &remote, operation, number,                                       \
                      operation == TRANSOM_ATOMIC_READ ? NULL : &operand,                         \
                      operation >= TRANSOM_ATOMIC_SWAP_EQ ? &comparand : NULL, &former, 1,        \
                      PATIENCE));                                                                 \
    OK(transom_read(endpoint, &remote, &target, sizeof target, PATIENCE));                        \
    HOLDS(former == 12 && target == (after));                                                     \
  } while (0)

static void atomics(void) {
  const uint32_t after[] = {10, 12, 22, 120, 1, 1, 0, 8, 14, 6, 12, 10, 12, 10, 10, 10, 12, 12, 10};
  for (uint32_t operation = 0; operation <= TRANSOM_ATOMIC_SWAP_MASKED; operation++)
    ATOMIC(operation, TRANSOM_U32, uint32_t, after[operation]);
  ATOMIC(TRANSOM_ATOMIC_SUM, TRANSOM_U8, uint8_t, 22);
  ATOMIC(TRANSOM_ATOMIC_SUM, TRANSOM_I16, int16_t, 22);
  ATOMIC(TRANSOM_ATOMIC_SUM, TRANSOM_I64, int64_t, 22);
  ATOMIC(TRANSOM_ATOMIC_PRODUCT, TRANSOM_F32, float, 120);
  ATOMIC(TRANSOM_ATOMIC_PRODUCT, TRANSOM_F64, double, 120);
  ATOMIC(TRANSOM_ATOMIC_PRODUCT, TRANSOM_COMPLEX_F64, double _Complex, 120);

  uint16_t counts[3] = {1, 2, 3};
  OK(transom_write(endpoint, &remote, counts, sizeof counts, PATIENCE));
  OK(transom_atomic(endpoint, &remote, TRANSOM_ATOMIC_SUM, TRANSOM_U16, counts, NULL, NULL, 3,
                    PATIENCE));
  OK(transom_read(endpoint, &remote, counts, sizeof counts, PATIENCE));
  HOLDS(counts[0] == 2 && counts[1] == 4 && counts[2] == 6);
}

static void remote_memory(uint8_t *memory) {
  transom_key key = open_to_peer(memory, LARGEST, TRANSOM_READ | TRANSOM_WRITE);
  at_every_boundary(write_and_read);
  atomics();

  transom_at at = remote;
  at.offset = 4097, at.flags = TRANSOM_DATA, at.data = 7;
  OK(transom_write(endpoint, &at, fill(out, 50001), 50001, PATIENCE));
  transom_message written = next_of_kind(endpoint, TRANSOM_EVENT_WRITTEN).message;
  HOLDS(written.offset == 4097 && written.len == 50001 && written.data == 7);
  HOLDS(is_from(!calls, memory + 4097, 50001));

  remote.offset = LARGEST - 1;
  GIVES(TRANSOM_OUT_OF_BOUNDS, transom_write(endpoint, &remote, out, 2, PATIENCE));
  meet();
  OK(transom_withdraw(endpoint, key));
}

static void refused_requests(void) {
  static uint8_t memory[8];
  transom_key key = open_to_peer(memory, sizeof memory, TRANSOM_READ);
  GIVES(TRANSOM_NOT_PERMITTED, transom_write(endpoint, &remote, out, 1, PATIENCE));
  meet();
  OK(transom_withdraw(endpoint, key));
  meet();
  GIVES(TRANSOM_BAD_KEY, transom_read(endpoint, &remote, in, 1, PATIENCE));
}

/* Takes the other side's loan or segment, while it takes this side's `op`. */
static void take(transom_op_id op, size_t len, bool asks_for_view, bool gets_view) {
  transom_filter filter = with_tag(IN_PLACE);
  filter.flags |= asks_for_view ? TRANSOM_VIEW : 0;
  transom_message message = receive(filter, memset(in, 0, len), len);
  HOLDS(message.len == len && message.flags == (gets_view ? TRANSOM_VIEW : 0));
  if (gets_view) {
    OK(transom_view_copy(endpoint, message.view, 0, in, len));
    OK(transom_release(endpoint, message.view));
  }
  HOLDS(is_from(!calls, in, len));
  finish(op);
}

static void loan(bool viewed) {
  transom_to to = to_tag(IN_PLACE);
  transom_loan loan;
  transom_op_id op;
  OK(transom_lend(endpoint, peer, 1000, &loan));
  OK(transom_fill(endpoint, loan, fill(out, 1000), 1000));
  OK(transom_post_loan(endpoint, &to, loan, &op));
  take(op, 1000, viewed, viewed);
}

static void segment(bool viewed) {
  transom_segment segment;
  OK(transom_segment_new(LARGEST, &segment));
  void *part = fill((char *)segment.start + 3, LARGEST - 5);
  take(post(to_tag(IN_PLACE), part, LARGEST - 5), LARGEST - 5, viewed, viewed && in_place);
  OK(transom_segment_free(&segment));
}

/* The caller's last message outlives its endpoint, or its window. */
static void closing(const char *address) {
  meet();
  if (calls) {
    finish(post(to_tag(LAST), fill(out, 1000), 1000));
    if (strstr(address, "window:")) OK(transom_close_window(endpoint, address, PATIENCE));
  } else {
    HOLDS(receive(with_tag(LAST), in, 1000).len == 1000 && is_from(true, in, 1000));
    HOLDS(next_of_kind(endpoint, TRANSOM_EVENT_LEFT).end == TRANSOM_END_CLOSED);
  }
  OK(transom_close(endpoint));
}

int main(int count, char **arguments) {
  HOLDS(count == 3 || count == 4);
  const char *address = arguments[2], *manner = count == 4 ? arguments[3] : "";
  calls = strcmp(arguments[1], "call") == 0;
  in_place = *manner;
  const transom_setting settings[] = {{TRANSOM_PEER_COPY, strcmp(manner, "no-peer-copy") != 0},
                                      {TRANSOM_RESERVE, 256 << 10},
                                      {TRANSOM_LINGER, PATIENCE}};
  OK(calls ? transom_open(settings, 3, &endpoint) : transom_bind(address, settings, 3, &endpoint));
  OK(transom_set_handler(endpoint, ASK, on_ask, NULL));
  if (calls) OK(transom_connect(endpoint, address, PATIENCE, &peer));
  peer = next_of_kind(endpoint, TRANSOM_EVENT_JOINED).peer;
  OK(transom_peer_info(endpoint, peer, &link));

  at_every_boundary(expected_untagged);
  at_every_boundary(unexpected_with_tag_and_data);
  flood();
  truncated_discarded_and_aborted();
  at_every_boundary(active_message);
  unknown_handler();

  static uint8_t private[LARGEST];
  transom_segment granted;
  remote_memory(private);
  OK(transom_segment_writable(LARGEST, &granted));
  remote_memory(granted.start);
  refused_requests();

  loan(false), loan(true);
  segment(false), segment(true);
  closing(address);
}
