/* Each call does what the header says, on an endpoint that talks to itself. */

#include "expect.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static transom_endpoint *endpoint;
static transom_peer_id itself;

static void try_calls(void) {
  transom_to to = {.peer = itself, .flags = TRANSOM_TAGGED | TRANSOM_DATA, .tag = 7, .data = 9};
  transom_filter filter = {.peer = itself, .flags = TRANSOM_TAGGED, .tag = 7};
  transom_message message;
  char buffer[8];
  GIVES(TRANSOM_WOULD_BLOCK, transom_try_recv(endpoint, &filter, buffer, 8, NULL));
  OK(transom_try_send(endpoint, &to, "seven", 6));
  GIVES(TRANSOM_WOULD_BLOCK, transom_try_recv(endpoint, NULL, buffer, 8, NULL));
  GIVES(TRANSOM_TIMED_OUT, transom_recv(endpoint, NULL, buffer, 8, TRANSOM_MILLISECOND, NULL));
  OK(transom_try_recv(endpoint, &filter, buffer, 8, &message));
  HOLDS(message.peer == itself && message.len == 6 && message.tag == 7 && message.data == 9);
  HOLDS(message.flags == TRANSOM_DATA && strcmp(buffer, "seven") == 0);

  OK(transom_try_send(endpoint, &to, "too long", 9));
  GIVES(TRANSOM_TRUNCATED, transom_recv(endpoint, &filter, buffer, 3, PATIENCE, &message));
  HOLDS(message.peer == itself && message.len == 9 && message.tag == 7);
  HOLDS(strcmp(buffer, "tooen") == 0);

  static char large[1 << 20];
  GIVES(TRANSOM_TOO_LARGE, transom_try_send(endpoint, &to, large, sizeof large));
  OK(transom_post_send(endpoint, &to, large, sizeof large, NULL));
  GIVES(TRANSOM_TOO_LARGE, transom_try_recv(endpoint, &filter, large, sizeof large, &message));
  HOLDS(message.len == sizeof large);
}

static void probes(void) {
  transom_to to = {.peer = itself};
  transom_filter claim;
  transom_message message;
  char buffer[8];
  GIVES(TRANSOM_WOULD_BLOCK, transom_peek(endpoint, NULL, &message));
  OK(transom_send(endpoint, &to, "a", 2, PATIENCE));
  OK(transom_send(endpoint, &to, "bb", 3, PATIENCE));
  OK(transom_flush(endpoint, itself, PATIENCE));
  OK(transom_claim(endpoint, NULL, &message, &claim));
  HOLDS(message.len == 2);
  OK(transom_peek(endpoint, NULL, &message));
  HOLDS(message.len == 3);
  OK(transom_discard(endpoint, NULL, NULL));
  GIVES(TRANSOM_WOULD_BLOCK, transom_discard(endpoint, NULL, NULL));
  OK(transom_recv(endpoint, &claim, buffer, 8, PATIENCE, NULL));
  HOLDS(strcmp(buffer, "a") == 0);
  GIVES(TRANSOM_ABORTED, transom_recv(endpoint, &claim, buffer, 8, PATIENCE, NULL));
}

static void endings(void) {
  transom_op_id first, second;
  OK(transom_post_recv(endpoint, NULL, NULL, 0, &first));
  OK(transom_post_recv(endpoint, NULL, NULL, 0, &second));
  HOLDS(transom_index(first) != transom_index(second) && transom_index(second) < 8);
  GIVES(TRANSOM_PENDING, transom_wait(endpoint, first, 0, NULL));
  OK(transom_cancel(endpoint, first));
  OK(transom_abort(endpoint, second));
  GIVES(TRANSOM_TIMED_OUT, transom_wait(endpoint, second, PATIENCE, NULL));
  transom_event event = next_of_kind(endpoint, TRANSOM_EVENT_COMPLETED);
  HOLDS(event.op == first && event.status == TRANSOM_CANCELLED);
  GIVES(TRANSOM_WOULD_BLOCK, transom_try_event(endpoint, &event));

  transom_to delivered = {.peer = itself, .flags = TRANSOM_DELIVERED};
  OK(transom_post_send(endpoint, &delivered, NULL, 0, &first));
  GIVES(TRANSOM_PENDING, transom_wait(endpoint, first, TRANSOM_MILLISECOND, NULL));
  OK(transom_recv(endpoint, NULL, NULL, 0, PATIENCE, NULL));
  OK(transom_wait(endpoint, first, PATIENCE, NULL));
}

static void a_full_link(void) {
  static char bytes[16 << 10];
  transom_to to = {.peer = itself};
  transom_op_id queued, flush;
  int sent = 0;
  while (transom_try_send(endpoint, &to, bytes, sizeof bytes) == TRANSOM_OK) sent++;
  LAST_ERROR_HAS("would have to wait");
  /* With nothing received, the credit runs out sooner or later. */
  transom_status status;
  do {
    OK(transom_post_send(endpoint, &to, bytes, sizeof bytes, &queued));
    status = transom_wait(endpoint, queued, 0, NULL);
  } while (status == TRANSOM_OK && ++sent);
  GIVES(TRANSOM_PENDING, status);
  transom_op_id behind;
  for (int i = 0; i < 100; i++) OK(transom_post_send(endpoint, &to, bytes, sizeof bytes, &behind));
  OK(transom_purge(endpoint, itself));
  GIVES(TRANSOM_CANCELLED, transom_wait(endpoint, behind, PATIENCE, NULL));
  while (sent-- > 0) OK(transom_recv(endpoint, NULL, bytes, sizeof bytes, PATIENCE, NULL));
  HOLDS(next_of_kind(endpoint, TRANSOM_EVENT_ROOM).peer == itself);
  OK(transom_post_flush(endpoint, itself, &flush));
  OK(transom_wait(endpoint, flush, PATIENCE, NULL));
}

static void lists(void) {
  char start[] = "abc", end[] = "defg", front[2], back[8] = "";
  transom_buffer from[] = {{start, 3}, {NULL, 0}, {end, 5}}, into[] = {{front, 2}, {back, 8}};
  transom_to to = {.peer = itself, .flags = TRANSOM_SILENT};
  transom_message message;
  transom_op_id op;
  OK(transom_post_recv_vectored(endpoint, NULL, into, 2, &op));
  OK(transom_post_send_vectored(endpoint, &to, from, 3, NULL));
  OK(transom_wait(endpoint, op, PATIENCE, &message));
  HOLDS(message.len == 8 && memcmp(front, "ab", 2) == 0 && strcmp(back, "cdefg") == 0);

  char many[24];
  OK(transom_post_multi_recv(endpoint, NULL, many, sizeof many, 8, &op));
  for (size_t i = 0; i < 3; i++) {
    OK(transom_send(endpoint, &to, &end[i], 1, PATIENCE));
    transom_event event = next_of_kind(endpoint, TRANSOM_EVENT_COMPLETED);
    HOLDS(event.op == op && event.message.offset == 8 * i && many[8 * i] == end[i]);
    HOLDS(event.message.flags == (i < 2 ? TRANSOM_MORE : 0));
  }
}

enum { REQUEST, REPLY, REQUESTS = 100 };
static int replies, retries;
static bool all_replied;

static void on_request(transom_endpoint *own, const transom_active *active, void *context) {
  static char large[12 << 10]; /* Too large to share a buffer. */
  HOLDS(own == endpoint && active->peer == itself && context == &retries);
  transom_status status = transom_reply(own, REPLY, active->header, large, sizeof large);
  if (status == TRANSOM_OK) return;
  GIVES(TRANSOM_WOULD_BLOCK, status);
  OK(transom_retry(own));
  retries++;
}

static void on_reply(transom_endpoint *own, const transom_active *active, void *context) {
  HOLDS(own == endpoint && active->header == (uint64_t)replies && active->len == 12 << 10);
  *(bool *)context = ++replies == REQUESTS;
}

static void handlers(void) {
  transom_to to = {.peer = itself, .flags = TRANSOM_ACTIVE | TRANSOM_SILENT, .id = REQUEST};
  OK(transom_set_handler(endpoint, REQUEST, on_request, &retries));
  OK(transom_set_handler(endpoint, REPLY, on_reply, &all_replied));
  GIVES(TRANSOM_TIMED_OUT, transom_run_until(endpoint, is_set, &all_replied, TRANSOM_MILLISECOND));
  for (; to.header < REQUESTS; to.header++) OK(transom_post_send(endpoint, &to, NULL, 0, NULL));
  OK(transom_run_until(endpoint, is_set, &all_replied, PATIENCE));
  HOLDS(retries > 0);

  OK(transom_clear_handler(endpoint, REPLY));
  to.id = REPLY;
  OK(transom_send(endpoint, &to, NULL, 0, PATIENCE));
  transom_event event = next_of_kind(endpoint, TRANSOM_EVENT_UNKNOWN_ID);
  HOLDS(event.peer == itself && event.id == REPLY && event.count == 1);
}

static void on_last_request(transom_endpoint *own, const transom_active *active, void *context) {
  OK(transom_reply(own, REPLY, active->header, NULL, 0));
  GIVES(TRANSOM_IN_USE, transom_close(own));
  *(bool *)context = true;
}

static void a_handler_during_the_close(void) {
  static char fetched[100 << 10];
  bool handled = false;
  transom_to to = {.flags = TRANSOM_ACTIVE, .id = REQUEST};
  transom_setting linger = {TRANSOM_LINGER, PATIENCE};
  transom_endpoint *closing = open_loop(&linger, 1, &to.peer);
  OK(transom_set_handler(closing, REQUEST, on_last_request, &handled));
  OK(transom_post_send(closing, &to, fetched, sizeof fetched, NULL));
  HOLDS(!handled);
  OK(transom_close(closing));
  HOLDS(handled);
}

static void remote_memory(void) {
  char memory[16] = "", text[] = "abcd", back[5] = "";
  transom_at at = {.peer = itself, .offset = 4, .flags = TRANSOM_DATA, .data = 77};
  transom_op_id op;
  OK(transom_register(endpoint, memory, 16, TRANSOM_READ | TRANSOM_WRITE, itself, &at.key));
  OK(transom_post_write(endpoint, &at, text, 4, &op));
  OK(transom_wait(endpoint, op, PATIENCE, NULL));
  transom_event event = next_of_kind(endpoint, TRANSOM_EVENT_WRITTEN);
  HOLDS(event.message.offset == 4 && event.message.len == 4 && event.message.data == 77);
  HOLDS(memcmp(&event.key, &at.key, sizeof at.key) == 0 && strcmp(&memory[4], "abcd") == 0);

  at.flags = 0, at.data = 0;
  transom_buffer swapped[] = {{&text[2], 2}, {text, 2}}, into[] = {{&back[1], 3}, {back, 1}};
  OK(transom_post_write_vectored(endpoint, &at, swapped, 2, NULL));
  OK(transom_post_read_vectored(endpoint, &at, into, 2, &op));
  OK(transom_wait(endpoint, op, PATIENCE, NULL));
  HOLDS(strcmp(back, "bcda") == 0);
  OK(transom_post_read(endpoint, &at, back, 4, &op));
  OK(transom_wait(endpoint, op, PATIENCE, NULL));
  HOLDS(strcmp(back, "cdab") == 0);
  GIVES(TRANSOM_OUT_OF_BOUNDS, transom_read(endpoint, &at, memory, 13, PATIENCE));

  OK(transom_register(endpoint, memory, 16, TRANSOM_READ, 0, &at.key));
  GIVES(TRANSOM_NOT_PERMITTED, transom_write(endpoint, &at, text, 4, PATIENCE));
  at.flags = TRANSOM_SILENT;
  OK(transom_read(endpoint, &at, back, 4, PATIENCE));
}

static void atomics(void) {
  int16_t target[] = {-1, 2}, operands[] = {10, 20}, comparands[] = {-1, 3}, former[2];
  transom_at at = {.peer = itself};
  transom_op_id op;
  size_t limit;
  OK(transom_register(endpoint, target, sizeof target, TRANSOM_READ | TRANSOM_WRITE, 0, &at.key));
  OK(transom_post_atomic(endpoint, &at, TRANSOM_ATOMIC_SWAP_EQ, TRANSOM_I16, operands, comparands,
                         former, 2, &op));
  OK(transom_wait(endpoint, op, PATIENCE, NULL));
  HOLDS(former[0] == -1 && former[1] == 2 && target[0] == 10 && target[1] == 2);
  OK(transom_atomic(endpoint, &at, TRANSOM_ATOMIC_MIN, TRANSOM_I16, comparands, NULL, NULL, 2,
                    PATIENCE));
  OK(transom_atomic(endpoint, &at, TRANSOM_ATOMIC_READ, TRANSOM_I16, NULL, NULL, former, 2,
                    PATIENCE));
  HOLDS(former[0] == -1 && former[1] == 2);

  static char many[1 << 20];
  OK(transom_atomic_limit(endpoint, itself, TRANSOM_ATOMIC_SUM, TRANSOM_U8, false, &limit));
  HOLDS(limit > 0 && limit < sizeof many);
  GIVES(TRANSOM_OVER_LIMIT, transom_atomic(endpoint, &at, TRANSOM_ATOMIC_SUM, TRANSOM_U8, many,
                                           NULL, NULL, limit + 1, PATIENCE));
}

static void loans(void) {
  transom_to to = {.peer = itself};
  transom_filter in_place = {.flags = TRANSOM_VIEW};
  transom_message message;
  transom_loan loan;
  transom_op_id op;
  void *start;
  char part[4];
  OK(transom_lend(endpoint, itself, 5, &loan));
  GIVES(TRANSOM_OUT_OF_BOUNDS, transom_fill(endpoint, loan, "loaned", 6));
  OK(transom_fill(endpoint, loan, "bent", 5));
  OK(transom_fill(endpoint, loan, "l", 1));
  OK(transom_loan_raw(endpoint, loan, &start));
  ((char *)start)[3] = 'd';
  OK(transom_post_loan(endpoint, &to, loan, &op));
  OK(transom_recv(endpoint, &in_place, NULL, 0, PATIENCE, &message));
  OK(transom_view_copy(endpoint, message.view, 1, part, 4));
  HOLDS(message.flags == TRANSOM_VIEW && strcmp(part, "end") == 0);
  GIVES(TRANSOM_OUT_OF_BOUNDS, transom_view_copy(endpoint, message.view, 2, part, 4));
  GIVES(TRANSOM_PENDING, transom_wait(endpoint, op, 0, NULL));
  OK(transom_release(endpoint, message.view));
  OK(transom_wait(endpoint, op, PATIENCE, NULL));

  for (int i = 0; i < 16; i++) OK(transom_lend(endpoint, itself, 1, &loan));
  GIVES(TRANSOM_TOO_MANY_LOANS, transom_lend(endpoint, itself, 1, &loan));
  OK(transom_give_back(endpoint, loan));
  OK(transom_lend(endpoint, itself, 1, &loan));
}

static void segments(void) {
  transom_segment segment;
  transom_at at = {.peer = itself, .offset = 100};
  int fd = memfd_create("frame", MFD_ALLOW_SEALING);
  HOLDS(ftruncate(fd, 8192) == 0);
  GIVES(TRANSOM_BAD_ARGUMENT, transom_segment_from_fd(fd, &segment));
  HOLDS(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0 && pwrite(fd, "file", 5, 100) == 5);
  OK(transom_segment_from_fd(fd, &segment));
  HOLDS(segment.len == 8192 && strcmp((char *)segment.start + 100, "file") == 0);
  OK(transom_segment_free(&segment));

  char seen[5];
  HOLDS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE) == 0);
  GIVES(TRANSOM_OS_ERROR, transom_segment_from_fd(fd, &segment));
  LAST_ERROR_HAS("read-only import");
  OK(transom_segment_from_fd_read_only(fd, &segment));
  GIVES(TRANSOM_NOT_PERMITTED,
        transom_register(endpoint, segment.start, 200, TRANSOM_WRITE, itself, &at.key));
  OK(transom_register(endpoint, segment.start, segment.len, TRANSOM_READ, itself, &at.key));
  OK(transom_read(endpoint, &at, seen, 5, PATIENCE));
  HOLDS(strcmp(seen, "file") == 0);
  OK(transom_withdraw(endpoint, at.key));
  OK(transom_segment_free(&segment));
  HOLDS(close(fd) == 0);

  OK(transom_segment_writable(4096, &segment));
  OK(transom_register(endpoint, segment.start, segment.len, TRANSOM_WRITE, itself, &at.key));
  OK(transom_write(endpoint, &at, "direct", 7, PATIENCE));
  HOLDS(strcmp((char *)segment.start + 100, "direct") == 0);
  OK(transom_withdraw(endpoint, at.key));
  OK(transom_segment_free(&segment));
}

static void eager_sends_from_a_segment(void) {
  static char buffer[64 << 10];
  transom_to to = {.peer = itself};
  transom_segment segment;
  OK(transom_segment_new(sizeof buffer, &segment));
  memset(segment.start, 7, segment.len);
  OK(transom_send(endpoint, &to, segment.start, sizeof buffer, PATIENCE));
  OK(transom_recv(endpoint, NULL, buffer, sizeof buffer, PATIENCE, NULL));
  HOLDS(memcmp(buffer, segment.start, sizeof buffer) == 0);
  OK(transom_segment_free(&segment));
}

static void links(void) {
  char name[32];
  transom_endpoint *server;
  transom_peer_details info;
  transom_to to = {0};
  transom_setting settings[] = {{TRANSOM_EAGER_LIMIT, 4096}, {TRANSOM_BUFFER_SIZE, 1024}};
  snprintf(name, sizeof name, "c-calls-%d", getpid());
  GIVES(TRANSOM_ABSENT, transom_connect(endpoint, name, TRANSOM_MILLISECOND, &to.peer));
  LAST_ERROR_HAS(name);
  transom_endpoint *hasty;
  OK(transom_open(&(transom_setting){TRANSOM_FAIL_FAST, 1}, 1, &hasty));
  GIVES(TRANSOM_ABSENT, transom_connect(hasty, name, TRANSOM_FOREVER, &to.peer));
  OK(transom_close(hasty));
  OK(transom_bind(name, settings, 2, &server));
  OK(transom_start_connect(endpoint, name, &to.peer));
  OK(transom_send(endpoint, &to, NULL, 0, PATIENCE));

  transom_message message;
  OK(transom_recv(server, NULL, NULL, 0, PATIENCE, &message));
  OK(transom_peer_info(server, message.peer, &info));
  HOLDS(info.eager_limit == 4096 && info.inject_limit <= 1024 && info.inline_limit < 128);
  HOLDS(info.uid == getuid() && info.gid == getgid() && info.pid == (uint32_t)getpid());

  HOLDS(next_of_kind(endpoint, TRANSOM_EVENT_JOINED).peer == to.peer);

  /* A view is good only with its own peer. */
  transom_message viewed;
  transom_loan loan;
  OK(transom_lend(endpoint, itself, 1, &loan));
  OK(transom_post_loan(endpoint, &(transom_to){.peer = itself}, loan, NULL));
  OK(transom_recv(endpoint, &(transom_filter){.flags = TRANSOM_VIEW}, NULL, 0, PATIENCE, &viewed));
  transom_view mixed = {to.peer, viewed.view.id};
  GIVES(TRANSOM_ABORTED, transom_view_copy(endpoint, mixed, 0, name, 1));
  GIVES(TRANSOM_ABORTED, transom_release(endpoint, mixed));
  OK(transom_release(endpoint, viewed.view));

  OK(transom_disconnect(endpoint, to.peer));
  HOLDS(next_of_kind(endpoint, TRANSOM_EVENT_LEFT).end == TRANSOM_END_DISCONNECTED);
  transom_event event = next_of_kind(server, TRANSOM_EVENT_LEFT);
  HOLDS(event.peer == message.peer && event.end == TRANSOM_END_CLOSED);
  OK(transom_close(server));
}

static void windows(void) {
  char file[] = "/tmp/transom-window-XXXXXX", first[64], second[64];
  int fd = mkstemp(file);
  HOLDS(ftruncate(fd, 1 << 20) == 0 && close(fd) == 0);
  snprintf(first, sizeof first, "window:%s,half=first", file);
  snprintf(second, sizeof second, "window:%s,half=second", file);
  transom_endpoint *other;
  transom_event event;
  OK(transom_attach(endpoint, first));
  OK(transom_bind(second, NULL, 0, &other));
  HOLDS(unlink(file) == 0);
  do {
    HOLDS(transom_progress(other) >= 0);
  } while (transom_next_event(endpoint, TRANSOM_MILLISECOND, &event) == TRANSOM_TIMED_OUT);
  HOLDS(event.kind == TRANSOM_EVENT_JOINED);

  /* The other side makes no progress, and so does not let go. */
  GIVES(TRANSOM_BUSY, transom_close_window(endpoint, first, TRANSOM_MILLISECOND));
  HOLDS(next_of_kind(endpoint, TRANSOM_EVENT_LEFT).peer == event.peer);
  OK(transom_close(other));
}

/* The next event of a kind, while both sides make progress. */
static transom_event next_beside(transom_endpoint *own, transom_endpoint *other, uint32_t kind) {
  transom_event event;
  for (int round = 0; round < 60000; round++) {
    HOLDS(transom_progress(other) >= 0);
    if (transom_next_event(own, TRANSOM_MILLISECOND, &event) != TRANSOM_OK) continue;
    if (event.kind == kind) return event;
  }
  HOLDS(!"the event has come");
  return event;
}

static void eviction(void) {
  char file[] = "/tmp/transom-window-XXXXXX", first[64], second[64];
  int fd = mkstemp(file);
  HOLDS(ftruncate(fd, 1 << 16) == 0 && close(fd) == 0);
  snprintf(first, sizeof first, "window:%s,half=first", file);
  snprintf(second, sizeof second, "window:%s,half=second", file);
  transom_setting settings[] = {{TRANSOM_LINGER, 0}, {TRANSOM_MAX_PEERS, 1}};
  transom_endpoint *server, *client;
  OK(transom_bind(first, settings, 2, &server));
  OK(transom_bind(second, settings, 2, &client));
  HOLDS(unlink(file) == 0);

  transom_to to = {.peer = next_beside(client, server, TRANSOM_EVENT_JOINED).peer};
  OK(transom_post_send(client, &to, "unread", 6, NULL));
  OK(next_beside(client, server, TRANSOM_EVENT_COMPLETED).status);
  transom_peer_id old = next_beside(server, client, TRANSOM_EVENT_JOINED).peer;
  OK(transom_disconnect(client, to.peer));
  transom_event event = next_of_kind(server, TRANSOM_EVENT_LEFT);
  HOLDS(event.peer == old && event.end == TRANSOM_END_CLOSED);
  event = next_beside(server, client, TRANSOM_EVENT_LEFT);
  HOLDS(event.peer == old && event.end == TRANSOM_END_EVICTED);
  OK(transom_close(client));
  OK(transom_close(server));
}

static void peers_and_counters(void) {
  transom_peer_id listed[2] = {0, 77};
  size_t count;
  OK(transom_peers(endpoint, NULL, 0, &count));
  HOLDS(count == 1);
  OK(transom_peers(endpoint, listed, 2, &count));
  HOLDS(count == 1 && listed[0] == itself && listed[1] == 77);
  GIVES(TRANSOM_BAD_ARGUMENT, transom_peers(endpoint, NULL, 1, &count));

  char bytes[1000] = {0};
  transom_to to = {.peer = itself};
  transom_counts counts;
  OK(transom_send(endpoint, &to, bytes, 5, PATIENCE));
  OK(transom_send(endpoint, &to, bytes, sizeof bytes, PATIENCE));
  OK(transom_recv(endpoint, NULL, bytes, sizeof bytes, PATIENCE, NULL));
  OK(transom_recv(endpoint, NULL, bytes, sizeof bytes, PATIENCE, NULL));
  OK(transom_counters(endpoint, itself, TRANSOM_BY_INJECT, &counts));
  HOLDS(counts.sent_messages == 1 && counts.received_bytes == 1000);
  GIVES(TRANSOM_BAD_ARGUMENT, transom_counters(endpoint, 0, 99, &counts));

  OK(transom_disconnect(endpoint, itself));
  OK(transom_peers(endpoint, listed, 2, &count));
  OK(transom_counters(endpoint, 0, TRANSOM_BY_ANY, &counts));
  HOLDS(count == 0 && counts.received_messages == 2 && counts.sent_bytes == 1005);
}

int main(void) {
  void (*const tests[])(void) = {try_calls, probes, endings, a_full_link, lists, handlers,
                                 remote_memory, atomics, loans, segments, links, windows,
                                 eager_sends_from_a_segment,
                                 peers_and_counters};
  /* So few buffers that one burst of replies uses them up. */
  transom_setting settings[] = {
      {TRANSOM_LINGER, 0}, {TRANSOM_RESERVE, 1 << 20}, {TRANSOM_BUFFER_COUNT, 32}};
  for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
    endpoint = open_loop(settings, 3, &itself);
    tests[i]();
    transom_status closed = transom_close(endpoint);
    /* Some leave a send behind. */
    if (closed != TRANSOM_TIMED_OUT) OK(closed);
  }
  a_handler_during_the_close();
  eviction();
}
