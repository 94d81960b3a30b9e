/* transom_wake ends each kind of wait, from a thread and from a signal handler. */
#include "expect.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static transom_endpoint *endpoint;
static transom_peer_id itself;
static char large[1 << 20];

static void *wake_soon(void *unused) {
  usleep(20000);
  OK(transom_wake(endpoint));
  return unused;
}

#define WOKEN(status, call)                                    \
  do {                                                         \
    pthread_t waker;                                           \
    HOLDS(pthread_create(&waker, NULL, wake_soon, NULL) == 0); \
    GIVES(status, call);                                       \
    HOLDS(pthread_join(waker, NULL) == 0);                     \
  } while (0)

static void on_alarm(int number) {
  (void)number;
  transom_wake(endpoint);
}

static void each_wait(void) {
  transom_to to = {.peer = itself};
  transom_filter tagged = {.flags = TRANSOM_TAGGED};
  transom_peer_id peer;
  transom_event event;
  transom_op_id op;
  WOKEN(TRANSOM_TIMED_OUT, transom_recv(endpoint, NULL, NULL, 0, TRANSOM_FOREVER, NULL));
  WOKEN(TRANSOM_TIMED_OUT, transom_next_event(endpoint, TRANSOM_FOREVER, &event));
  WOKEN(TRANSOM_ABSENT, transom_connect(endpoint, "./nobody", TRANSOM_FOREVER, &peer));
  OK(transom_post_recv(endpoint, &tagged, NULL, 0, &op));
  WOKEN(TRANSOM_PENDING, transom_wait(endpoint, op, TRANSOM_FOREVER, NULL));
  WOKEN(TRANSOM_TIMED_OUT, transom_send(endpoint, &to, large, sizeof large, TRANSOM_FOREVER));

  struct itimerval soon = {.it_value = {.tv_usec = 20000}};
  HOLDS(signal(SIGALRM, on_alarm) != SIG_ERR && setitimer(ITIMER_REAL, &soon, NULL) == 0);
  GIVES(TRANSOM_PENDING, transom_wait(endpoint, op, TRANSOM_FOREVER, NULL));
}

static void a_wake_is_kept_and_taken_once(void) {
  transom_to to = {.peer = itself};
  OK(transom_wake(endpoint));
  OK(transom_wake(endpoint));
  GIVES(TRANSOM_TIMED_OUT, transom_recv(endpoint, NULL, NULL, 0, 0, NULL));
  GIVES(TRANSOM_TIMED_OUT, transom_recv(endpoint, NULL, NULL, 0, TRANSOM_FOREVER, NULL));
  static char copy[sizeof large];
  OK(transom_post_recv(endpoint, NULL, copy, sizeof copy, NULL));
  OK(transom_send(endpoint, &to, large, sizeof large, PATIENCE));
}

static void an_event_loop(void) {
  struct pollfd readable = {.fd = transom_fd(endpoint), .events = POLLIN};
  while (transom_arm(endpoint) == 0) continue;
  WOKEN(1, poll(&readable, 1, -1));
  GIVES(0, transom_arm(endpoint));
}

static void in_a_forked_child(void) {
  int status;
  if (fork() == 0) _exit(transom_wake(endpoint) != TRANSOM_UNKNOWN_ENDPOINT);
  HOLDS(wait(&status) > 0 && status == 0);
}

static void *wake_until_closed(void *unused) {
  while (transom_wake(endpoint) == TRANSOM_OK) continue;
  return unused;
}

static void closing_is_not_cut_short(void) {
  pthread_t waker;
  transom_to to = {.peer = itself};
  static char copy[sizeof large];
  OK(transom_post_recv(endpoint, NULL, copy, sizeof copy, NULL));
  OK(transom_post_send(endpoint, &to, large, sizeof large, NULL));
  OK(transom_wake(endpoint));
  HOLDS(pthread_create(&waker, NULL, wake_until_closed, NULL) == 0);
  OK(transom_close(endpoint));
  HOLDS(pthread_join(waker, NULL) == 0);
}

int main(void) {
  void (*const tests[])(void) = {each_wait, a_wake_is_kept_and_taken_once, in_a_forked_child};
  const uint64_t spins[] = {0, 100000, TRANSOM_FOREVER};
  for (size_t i = 0; i < 3 * sizeof tests / sizeof *tests; i++) {
    transom_setting settings[] = {{TRANSOM_SPIN_THEN_SLEEP, spins[i % 3]}, {TRANSOM_LINGER, 0}};
    endpoint = open_loop(settings, 2, &itself);
    tests[i / 3]();
    transom_close(endpoint);
  }
  transom_setting patient = {TRANSOM_LINGER, PATIENCE};
  endpoint = open_loop(&patient, 1, &itself);
  an_event_loop();
  closing_is_not_cut_short();
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_wake(NULL));
}
