/* The paths of path.rs through the C library: transom-calls KIND MESSAGES. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <transom.h>
#include <unistd.h>

enum { WARM_UP = 6400 };

static transom_endpoint *client, *server;
static transom_to to = {.tag = 1, .flags = TRANSOM_TAGGED};
static transom_filter filter = {.tag = 1, .flags = TRANSOM_TAGGED};
static transom_at at;
static transom_segment segment;
static transom_message message;
static transom_op_id op;
static int64_t handled, target;

static transom_status check(transom_status status) {
  if (status < 0) {
    fprintf(stderr, "%s\n", transom_last_error());
    exit(1);
  }
  return status;
}

/* Each exchanges a number, and returns whether that has arrived. */

static bool copies(int64_t sent) {
  int64_t got[2] = {~sent, ~sent};
  transom_op_id receive;
  check(transom_send(client, &to, &sent, sizeof sent, TRANSOM_FOREVER));
  check(transom_recv(server, &filter, &got[0], sizeof sent, TRANSOM_FOREVER, &message));
  check(transom_post_recv(server, &filter, &got[1], sizeof sent, &receive));
  check(transom_post_send(client, &to, &sent, sizeof sent, &op));
  check(transom_wait(client, op, TRANSOM_FOREVER, &message));
  check(transom_wait(server, receive, TRANSOM_FOREVER, &message));
  return got[0] == sent && got[1] == sent;
}

static void handle(transom_endpoint *endpoint, const transom_active *active, void *context) {
  (void)endpoint;
  memcpy(context, active->payload, sizeof handled);
}

static bool is_handled(void *sent) { return handled == *(int64_t *)sent; }

static bool active(int64_t sent) {
  const transom_to handler = {.peer = to.peer, .flags = TRANSOM_ACTIVE, .header = 1};
  check(transom_send(client, &handler, &sent, sizeof sent, TRANSOM_FOREVER));
  return transom_run_until(server, is_handled, &sent, TRANSOM_FOREVER) == TRANSOM_OK;
}

static bool views(int64_t sent) {
  const transom_filter view = {.peer = filter.peer, .tag = 1, .flags = TRANSOM_TAGGED | TRANSOM_VIEW};
  const void *start;
  memcpy(segment.start, &sent, sizeof sent);
  check(transom_post_send(client, &to, segment.start, sizeof sent, &op));
  check(transom_recv(server, &view, NULL, 0, TRANSOM_FOREVER, &message));
  check(transom_view_raw(server, message.view, &start));
  bool is_right = memcmp(start, &sent, sizeof sent) == 0;
  check(transom_release(server, message.view));
  check(transom_wait(client, op, TRANSOM_FOREVER, &message));
  return is_right;
}

static void serve(transom_status posted) {
  check(posted);
  while (!check(transom_progress(server))) continue;
  check(transom_wait(client, op, TRANSOM_FOREVER, &message));
}

static bool writes(int64_t sent) {
  serve(transom_post_write(client, &at, &sent, sizeof sent, &op));
  return target == sent;
}

static bool reads(int64_t sent) {
  int64_t got = ~(target = sent);
  serve(transom_post_read(client, &at, &got, sizeof got, &op));
  return got == sent;
}

static bool atomics(int64_t sent) {
  int64_t one = 1, got = ~(target = sent);
  serve(transom_post_atomic(client, &at, TRANSOM_ATOMIC_SUM, TRANSOM_U64, &one, NULL, &got, 1, &op));
  return got == sent && target == sent + 1;
}

static void join(void) {
  char name[32];
  const transom_setting busy = {TRANSOM_SPIN_THEN_SLEEP, TRANSOM_FOREVER};
  snprintf(name, sizeof name, "calls-%d", getpid());
  check(transom_bind(name, &busy, 1, &server));
  check(transom_open(&busy, 1, &client));
  check(transom_start_connect(client, name, &to.peer));
  /* It goes once the link is up and has credit. */
  check(transom_post_send(client, &to, NULL, 0, &op));
  while (transom_try_recv(server, &filter, NULL, 0, &message) != TRANSOM_OK)
    check(transom_progress(client));
  filter.peer = message.peer;
  at.peer = to.peer;
  check(transom_wait(client, op, TRANSOM_FOREVER, NULL));
}

/* Counting starts here. */
__attribute__((noinline)) void steady(void) { puts("steady"); }

int main(int argc, char **argv) {
  const struct {
    const char *name;
    bool (*exchange)(int64_t);
  } kinds[] = {{"copies", copies}, {"active", active}, {"views", views},
               {"writes", writes}, {"reads", reads},   {"atomics", atomics}};
  bool (*exchange)(int64_t) = NULL;
  for (size_t i = 0; argc == 3 && i < sizeof kinds / sizeof *kinds; i++)
    if (strcmp(argv[1], kinds[i].name) == 0) exchange = kinds[i].exchange;
  if (!exchange) return 2;

  join();
  check(transom_set_handler(server, 0, handle, &handled));
  check(transom_register(server, &target, sizeof target, TRANSOM_READ | TRANSOM_WRITE, 0, &at.key));
  if (exchange == views) check(transom_segment_new(sizeof target, &segment));
  for (long round = -WARM_UP, rounds = atol(argv[2]); round < rounds; round++) {
    if (round == 0) steady();
    if (!exchange(round)) return 1;
  }
  check(transom_close(client));
  check(transom_close(server));
  return 0;
}
