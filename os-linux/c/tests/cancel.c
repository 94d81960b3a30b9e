/* No call is a cancellation point. A thread with a cancel pending makes each kind of call, so one
 * that reached such a point would end the process. This file calls none itself while that is so. */

#include "expect.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define LARGE ((size_t)1 << 20)

static char address[256];
static pid_t server;
static bool reached_the_end;

/* Returns each message from a segment of its own, until it is killed. */
static void serve(void) {
  transom_endpoint *endpoint;
  OK(transom_bind(address, NULL, 0, &endpoint));
  for (;;) {
    transom_segment segment;
    transom_message message;
    OK(transom_segment_new(LARGE, &segment));
    OK(transom_recv(endpoint, NULL, segment.start, LARGE, PATIENCE, &message));
    transom_to back = {.peer = message.peer};
    OK(transom_send(endpoint, &back, segment.start, message.len, PATIENCE));
    OK(transom_segment_free(&segment));
  }
}

static void echo(transom_endpoint *endpoint, transom_peer_id peer, const void *bytes, size_t len) {
  static char reply[LARGE];
  transom_to to = {.peer = peer};
  OK(transom_send(endpoint, &to, bytes, len, PATIENCE));
  OK(transom_recv(endpoint, NULL, reply, len, PATIENCE, NULL));
  HOLDS(memcmp(bytes, reply, len) == 0);
}

static void talk(void) {
  static char heap[LARGE] = "from the heap";
  transom_endpoint *endpoint;
  transom_peer_id peer;
  transom_segment segment;
  transom_setting hasty = {TRANSOM_LINGER, 0};
  OK(transom_open(&hasty, 1, &endpoint));
  OK(transom_connect(endpoint, address, PATIENCE, &peer));
  OK(transom_segment_new(LARGE, &segment));
  for (size_t len = 1; len <= LARGE; len *= 16) {
    echo(endpoint, peer, heap, len);
    echo(endpoint, peer, segment.start, len);
  }
  OK(transom_segment_free(&segment));

  /* The link's descriptors are closed in a call that only waits. */
  HOLDS(kill(server, SIGKILL) == 0);
  HOLDS(next_of_kind(endpoint, TRANSOM_EVENT_LEFT).peer == peer);
  OK(transom_close(endpoint));
}

static void handle(transom_endpoint *endpoint, const transom_active *active, void *handled) {
  (void)endpoint, (void)active;
  pthread_testcancel();
  *(bool *)handled = true;
}

static bool look(void *handled) {
  pthread_testcancel();
  return *(bool *)handled;
}

static void alone(void) {
  transom_peer_id itself, nobody;
  transom_endpoint *bound, *endpoint = open_loop(NULL, 0, &itself);
  bool handled = false;
  transom_to to = {.peer = itself, .flags = TRANSOM_ACTIVE, .id = 1};
  OK(transom_set_handler(endpoint, 1, handle, &handled));
  OK(transom_send(endpoint, &to, NULL, 0, PATIENCE));
  OK(transom_run_until(endpoint, look, &handled, PATIENCE));

  transom_segment segment;
  int file = memfd_create("cancel", MFD_ALLOW_SEALING);
  GIVES(TRANSOM_BAD_ARGUMENT, transom_segment_from_fd(file, &segment));
  GIVES(TRANSOM_ABSENT, transom_connect(endpoint, address, 30 * TRANSOM_MILLISECOND, &nobody));
  OK(transom_bind(address, NULL, 0, &bound));
  OK(transom_start_connect(endpoint, address, &nobody));
  next_of_kind(bound, TRANSOM_EVENT_JOINED);
  OK(transom_disconnect(endpoint, nobody));
  OK(transom_close(bound));
  OK(transom_close(endpoint));
}

static void *cancelled(void *test) {
  HOLDS(pthread_cancel(pthread_self()) == 0);
  (*(void (**)(void))test)();
  reached_the_end = true;
  pthread_testcancel();
  return NULL;
}

static void run(void (*test)(void)) {
  pthread_t thread;
  void *result;
  reached_the_end = false;
  HOLDS(pthread_create(&thread, NULL, cancelled, &test) == 0 && pthread_join(thread, &result) == 0);
  HOLDS(reached_the_end && result == PTHREAD_CANCELED);
}

static void run_with_server(void) {
  server = fork();
  if (server == 0) serve();
  run(talk);
  HOLDS(waitpid(server, NULL, 0) == server);
}

int main(int count, char **arguments) {
  HOLDS(count == 2 && chdir(arguments[1]) == 0);
  int pid = getpid();
  strcpy(address, "./cancel.socket");
  run(alone);
  run_with_server();
  strcpy(address, "unix:./cancel.socket");
  run_with_server();
  /* No other process has this loopback address. */
  sprintf(address, "udp://127.%d.%d.%d:7000", pid >> 16 | 128, pid >> 8 & 255, pid & 255);
  run_with_server();
}
