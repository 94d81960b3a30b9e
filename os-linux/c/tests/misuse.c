/* A mistake gets a status that names it, and the endpoint goes on working. */

#include "expect.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#define BAD(call) GIVES(TRANSOM_BAD_ARGUMENT, call)

static transom_endpoint *endpoint;
static transom_to to;
static transom_at at;
static transom_message message;
static transom_op_id op;
static char buffer[8];

static void ignore(transom_endpoint *own, const transom_active *active, void *context) {
  (void)own, (void)active, (void)context;
}

/* One call from each of the library's ways in. */
static void refused_with(transom_status status, transom_endpoint *it) {
  transom_peer_id peer;
  GIVES(status, transom_send(it, &to, NULL, 0, 0));
  GIVES(status, transom_progress(it));
  GIVES(status, transom_loopback(it, &peer));
  GIVES(status, transom_fd(it));
}

static void endpoints(void) {
  transom_endpoint *closed, *successor;
  OK(transom_open(NULL, 0, &closed));
  OK(transom_close(closed));
  OK(transom_open(NULL, 0, &successor));
  transom_endpoint *wrong[] = {NULL, closed, (transom_endpoint *)buffer};
  for (size_t i = 0; i < 3; i++) {
    refused_with(TRANSOM_UNKNOWN_ENDPOINT, wrong[i]);
    GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_retry(wrong[i]));
    GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_close(wrong[i]));
  }
  OK(transom_close(successor));

  if (fork() == 0) {
    refused_with(TRANSOM_UNKNOWN_ENDPOINT, endpoint);
    LAST_ERROR_HAS("parent");
    OK(transom_close(endpoint));
    _exit(0);
  }
  int status;
  HOLDS(wait(&status) > 0 && status == 0);
}

static void nulls(void) {
  transom_endpoint *made = endpoint;
  BAD(transom_open(NULL, 0, NULL));
  BAD(transom_open(NULL, 1, &made));
  HOLDS(made == NULL);
  BAD(transom_bind(NULL, NULL, 0, &made));
  BAD(transom_connect(endpoint, NULL, 0, &op));
  BAD(transom_start_connect(endpoint, "absent", NULL));
  BAD(transom_loopback(endpoint, NULL));
  BAD(transom_attach(endpoint, NULL));
  BAD(transom_close_window(endpoint, NULL, 0));
  BAD(transom_peer_info(endpoint, to.peer, NULL));

  BAD(transom_send(endpoint, NULL, buffer, 1, 0));
  LAST_ERROR_HAS("`to` is null");
  BAD(transom_send(endpoint, &to, NULL, 1, 0));
  BAD(transom_send(endpoint, &to, buffer, (size_t)-1, 0));
  BAD(transom_try_send(endpoint, &to, NULL, 1));
  BAD(transom_post_send(endpoint, &to, NULL, 1, &op));
  BAD(transom_recv(endpoint, NULL, NULL, 1, 0, NULL));
  BAD(transom_try_recv(endpoint, NULL, NULL, 1, NULL));
  BAD(transom_post_recv(endpoint, NULL, NULL, 1, &op));
  BAD(transom_post_multi_recv(endpoint, NULL, NULL, 8, 1, &op));
  BAD(transom_claim(endpoint, NULL, NULL, NULL));
  transom_buffer list[TRANSOM_MAX_SPANS + 1] = {{NULL, 1}};
  BAD(transom_post_send_vectored(endpoint, &to, NULL, 1, &op));
  BAD(transom_post_recv_vectored(endpoint, NULL, list, 1, &op));
  GIVES(TRANSOM_TOO_MANY_BUFFERS, transom_post_write_vectored(endpoint, &at, list, 5, &op));

  BAD(transom_set_handler(endpoint, 0, NULL, NULL));
  BAD(transom_register(endpoint, NULL, 1, TRANSOM_READ, 0, &at.key));
  BAD(transom_register(endpoint, buffer, 1, TRANSOM_READ, 0, NULL));
  BAD(transom_write(endpoint, NULL, buffer, 1, 0));
  BAD(transom_read(endpoint, &at, NULL, 1, 0));
  BAD(transom_atomic(endpoint, &at, TRANSOM_ATOMIC_SUM, TRANSOM_U8, NULL, NULL, NULL, 1, 0));
  BAD(transom_atomic_limit(endpoint, to.peer, TRANSOM_ATOMIC_SUM, TRANSOM_U8, false, NULL));
  BAD(transom_lend(endpoint, to.peer, 1, NULL));
  BAD(transom_loan_raw(endpoint, 1, NULL));
  BAD(transom_view_raw(endpoint, message.view, NULL));
  BAD(transom_next_event(endpoint, 0, NULL));
  BAD(transom_try_event(endpoint, NULL));
  BAD(transom_run_until(endpoint, NULL, NULL, 0));
  BAD(transom_segment_new(1, NULL));
  BAD(transom_segment_free(NULL));
}

static void refused_as_peer(transom_peer_id peer) {
  transom_to stale = {.peer = peer};
  transom_at far = {.peer = peer, .key = at.key};
  transom_peer_details info;
  transom_loan loan;
  GIVES(TRANSOM_UNKNOWN_PEER, transom_send(endpoint, &stale, NULL, 0, 0));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_post_send(endpoint, &stale, NULL, 0, &op));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_write(endpoint, &far, buffer, 1, 0));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_flush(endpoint, peer, 0));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_purge(endpoint, peer));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_lend(endpoint, peer, 1, &loan));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_peer_info(endpoint, peer, &info));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_disconnect(endpoint, peer));
  if (peer == 0) return;
  transom_filter filter = {.peer = peer};
  GIVES(TRANSOM_UNKNOWN_PEER, transom_recv(endpoint, &filter, NULL, 0, 0, NULL));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_peek(endpoint, &filter, NULL));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_register(endpoint, buffer, 1, TRANSOM_READ, peer, &far.key));
}

static void stale_peers(void) {
  transom_peer_id former = to.peer;
  OK(transom_disconnect(endpoint, former));
  next_of_kind(endpoint, TRANSOM_EVENT_LEFT);
  GIVES(TRANSOM_PEER_GONE, transom_send(endpoint, &to, NULL, 0, 0));
  OK(transom_loopback(endpoint, &to.peer));
  next_of_kind(endpoint, TRANSOM_EVENT_JOINED);
  at.peer = to.peer;
  HOLDS(to.peer != former && transom_index(to.peer) == transom_index(former));
  refused_as_peer(former);
  refused_as_peer(0);
  refused_as_peer(UINT64_MAX);
}

/* In each case, a successor has taken the place of what is stale. */
static void stale_ids(void) {
  transom_op_id over;
  OK(transom_post_flush(endpoint, to.peer, &over));
  OK(transom_wait(endpoint, over, PATIENCE, NULL));
  transom_filter in_place = {.flags = TRANSOM_VIEW};
  OK(transom_post_recv(endpoint, &in_place, NULL, 0, &op));
  for (transom_op_id *id = (transom_op_id[]){over, 0, UINT64_MAX}, *end = id + 3; id < end; id++) {
    GIVES(TRANSOM_UNKNOWN_OPERATION, transom_wait(endpoint, *id, 0, NULL));
    GIVES(TRANSOM_UNKNOWN_OPERATION, transom_cancel(endpoint, *id));
    GIVES(TRANSOM_UNKNOWN_OPERATION, transom_abort(endpoint, *id));
  }

  transom_loan posted, lent;
  void *start;
  OK(transom_lend(endpoint, to.peer, 1, &posted));
  OK(transom_post_loan(endpoint, &to, posted, NULL));
  OK(transom_lend(endpoint, to.peer, 1, &lent));
  GIVES(TRANSOM_UNKNOWN_LOAN, transom_post_loan(endpoint, &to, posted, NULL));
  GIVES(TRANSOM_UNKNOWN_LOAN, transom_loan_raw(endpoint, posted, &start));
  GIVES(TRANSOM_UNKNOWN_LOAN, transom_fill(endpoint, posted, buffer, 1));
  GIVES(TRANSOM_UNKNOWN_LOAN, transom_give_back(endpoint, posted));
  GIVES(TRANSOM_UNKNOWN_LOAN, transom_give_back(endpoint, 0));

  const void *bytes;
  OK(transom_wait(endpoint, op, PATIENCE, &message));
  transom_view released = message.view, none = {0};
  OK(transom_release(endpoint, released));
  OK(transom_post_loan(endpoint, &to, lent, NULL));
  OK(transom_recv(endpoint, &in_place, NULL, 0, PATIENCE, &message));
  GIVES(TRANSOM_ABORTED, transom_view_raw(endpoint, released, &bytes));
  GIVES(TRANSOM_ABORTED, transom_view_copy(endpoint, released, 0, buffer, 1));
  GIVES(TRANSOM_ABORTED, transom_release(endpoint, released));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_release(endpoint, none));
  OK(transom_release(endpoint, message.view));

  transom_key key;
  OK(transom_register(endpoint, buffer, 8, TRANSOM_WRITE, 0, &at.key));
  OK(transom_withdraw(endpoint, at.key));
  OK(transom_register(endpoint, buffer, 8, TRANSOM_WRITE, 0, &key));
  GIVES(TRANSOM_BAD_KEY, transom_withdraw(endpoint, at.key));
  GIVES(TRANSOM_BAD_KEY, transom_write(endpoint, &at, "x", 1, PATIENCE));

  transom_segment freed, segment;
  OK(transom_segment_new(1, &freed));
  OK(transom_segment_free(&freed));
  OK(transom_segment_new(1, &segment));
  GIVES(TRANSOM_UNKNOWN_SEGMENT, transom_segment_free(&freed));
  OK(transom_segment_free(&segment));
}

/* What a program that was built for a later release may pass. */
static void unknown_values(void) {
  const uint32_t flag = 1u << 30;
  transom_endpoint *made;
  transom_to flagged = {.peer = to.peer, .flags = flag};
  GIVES(TRANSOM_BAD_OPTIONS, transom_try_send(endpoint, &flagged, NULL, 0));
  LAST_ERROR_HAS("0x40000000");
  GIVES(TRANSOM_BAD_OPTIONS, transom_peek(endpoint, &(transom_filter){.flags = flag}, NULL));
  GIVES(TRANSOM_BAD_OPTIONS, transom_read(endpoint, &(transom_at){.flags = flag}, NULL, 0, 0));
  GIVES(TRANSOM_BAD_OPTIONS, transom_register(endpoint, buffer, 1, flag, 0, &at.key));
  GIVES(TRANSOM_BAD_SETTING, transom_open(&(transom_setting){999, 0}, 1, &made));
  LAST_ERROR_HAS("999");
  BAD(transom_atomic(endpoint, &at, 256, TRANSOM_U8, buffer, NULL, NULL, 1, 0));
  BAD(transom_atomic(endpoint, &at, TRANSOM_ATOMIC_SUM, 5, buffer, NULL, NULL, 1, 0));
  HOLDS(strcmp(transom_status_text(-999), "an unknown status") == 0);
}

static void wrong_values(void) {
  transom_endpoint *made, *second;
  transom_segment segment;
  BAD(transom_try_send(endpoint, &(transom_to){.peer = to.peer, .tag = 1}, NULL, 0));
  BAD(transom_peek(endpoint, &(transom_filter){.tag = 1}, NULL));
  BAD(transom_set_handler(endpoint, TRANSOM_MAX_HANDLERS, ignore, NULL));
  BAD(transom_atomic(endpoint, &at, TRANSOM_ATOMIC_SUM, TRANSOM_U64, buffer, NULL, NULL,
                     SIZE_MAX / 8 + 2, 0));
  GIVES(TRANSOM_BAD_SETTING, transom_open(&(transom_setting){TRANSOM_SLOT_COUNT, 3}, 1, &made));
  GIVES(TRANSOM_BAD_SETTING, transom_open(&(transom_setting){TRANSOM_MAX_PEERS, 0}, 1, &made));
  GIVES(TRANSOM_BAD_SETTING, transom_segment_new(0, &segment));
  GIVES(TRANSOM_OS_ERROR, transom_segment_new(SIZE_MAX, &segment));
  GIVES(TRANSOM_OS_ERROR, transom_segment_from_fd(-1, &segment));
  HOLDS(errno == EBADF);

  /* No setting's extremes take the process down. */
  for (uint32_t name = TRANSOM_SPIN_THEN_SLEEP; name <= TRANSOM_FAIL_FAST; name++) {
    const uint64_t values[] = {0, UINT32_MAX, UINT64_MAX};
    for (size_t i = 0; i < 3; i++) {
      transom_status status = transom_open(&(transom_setting){name, values[i]}, 1, &made);
      GIVES(status == TRANSOM_OK ? transom_close(made) : TRANSOM_BAD_SETTING, status);
    }
  }

  char name[32];
  snprintf(name, sizeof name, "c-misuse-%d", getpid());
  GIVES(TRANSOM_BAD_NAME, transom_bind("", NULL, 0, &made));
  GIVES(TRANSOM_BAD_NAME, transom_bind("\xff", NULL, 0, &made));
  OK(transom_bind(name, NULL, 0, &made));
  GIVES(TRANSOM_NAME_TAKEN, transom_bind(name, NULL, 0, &second));
  LAST_ERROR_HAS(name);
  OK(transom_close(made));
}

static void reenter(transom_endpoint *own, const transom_active *active, void *ran) {
  refused_with(TRANSOM_IN_USE, own);
  GIVES(TRANSOM_IN_USE, transom_close(own));
  BAD(transom_reply(own, 0, active->header, NULL, 1));
  *(bool *)ran = true;
}

static void from_a_handler(void) {
  static bool ran;
  OK(transom_set_handler(endpoint, 0, reenter, &ran));
  transom_to active = {.peer = to.peer, .flags = TRANSOM_ACTIVE};
  OK(transom_send(endpoint, &active, NULL, 0, PATIENCE));
  OK(transom_run_until(endpoint, is_set, &ran, PATIENCE));
  BAD(transom_reply(endpoint, 0, 0, NULL, 0));
  BAD(transom_retry(endpoint));
}

int main(void) {
  void (*const tests[])(void) = {endpoints,      nulls,        stale_peers,   stale_ids,
                                 unknown_values, wrong_values, from_a_handler};
  /* So that a new peer takes the place of the old one. */
  endpoint = open_loop(&(transom_setting){TRANSOM_MAX_PEERS, 1}, 1, &to.peer);
  at.peer = to.peer;
  for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
    tests[i]();
    OK(transom_send(endpoint, &to, "alive", 6, PATIENCE));
    OK(transom_recv(endpoint, NULL, buffer, sizeof buffer, PATIENCE, &message));
    HOLDS(message.len == 6 && strcmp(buffer, "alive") == 0);
  }
  OK(transom_close(endpoint));
}
