/* The copies of path.rs through the C library, between an endpoint and itself. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <transom.h>

enum { WARM_UP = 400 };

static void check(transom_status status) {
  if (status < 0) {
    fprintf(stderr, "%s\n", transom_last_error());
    exit(1);
  }
}

/* Counting starts here. */
__attribute__((noinline)) void steady(void) { puts("steady"); }

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  transom_endpoint *endpoint;
  transom_to to = {.tag = 1, .flags = TRANSOM_TAGGED};
  check(transom_open(NULL, 0, &endpoint));
  check(transom_loopback(endpoint, &to.peer));
  const transom_filter filter = {.peer = to.peer, .tag = 1, .flags = TRANSOM_TAGGED};

  for (long round = -WARM_UP, rounds = atol(argv[1]); round < rounds; round++) {
    if (round == 0) steady();
    int64_t sent = round, got[2] = {~round, ~round};
    transom_message message;
    transom_op_id receive, send;
    check(transom_send(endpoint, &to, &sent, sizeof sent, TRANSOM_FOREVER));
    check(transom_recv(endpoint, &filter, &got[0], sizeof sent, TRANSOM_FOREVER, &message));
    check(transom_post_recv(endpoint, &filter, &got[1], sizeof sent, &receive));
    check(transom_post_send(endpoint, &to, &sent, sizeof sent, &send));
    check(transom_wait(endpoint, send, TRANSOM_FOREVER, &message));
    check(transom_wait(endpoint, receive, TRANSOM_FOREVER, &message));
    if (got[0] != sent || got[1] != sent) return 1;
  }
  check(transom_close(endpoint));
  return 0;
}
