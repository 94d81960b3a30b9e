/* Several tasks sleep on each endpoint, while another takes its events. */

#include "rig.h"

enum { TASKS = 3, ROUNDS = 100, LONGEST = 5000 };

static void *ping(void *tag) {
  transom_to to = {.flags = TRANSOM_TAGGED, .tag = (uintptr_t)tag};
  transom_filter filter = {.flags = TRANSOM_TAGGED, .tag = to.tag};
  transom_message message;
  uint8_t out[LONGEST], back[LONGEST];

  OK(transom_join(sides[0].endpoint, TRANSOM_FOREVER, &to.peer));
  for (size_t round = 0; round < ROUNDS; round++) {
    size_t len = round * round * round % LONGEST;
    pattern(out, len, round + to.tag);
    OK(transom_send(sides[0].endpoint, &to, out, len, TRANSOM_FOREVER));
    OK(transom_recv(sides[0].endpoint, &filter, back, sizeof back, TRANSOM_FOREVER, &message));
    CHECK(message.len == len && memcmp(out, back, len) == 0);
  }
  return NULL;
}

static void *echo(void *tag) {
  transom_filter filter = {.flags = TRANSOM_TAGGED, .tag = (uintptr_t)tag};
  transom_message message;
  uint8_t bytes[LONGEST];

  for (size_t round = 0; round < ROUNDS; round++) {
    OK(transom_recv_forever(sides[1].endpoint, &filter, bytes, sizeof bytes, &message));
    transom_to to = {.peer = message.peer, .flags = TRANSOM_TAGGED, .tag = message.tag};
    OK(transom_send_forever(sides[1].endpoint, &to, bytes, message.len));
  }
  return NULL;
}

/* It must get none of the completions that the other tasks wait for. */
static void *watch(void *endpoint) {
  transom_event event;
  OK(transom_next_event(endpoint, TRANSOM_FOREVER, &event));
  CHECK(event.kind == TRANSOM_EVENT_JOINED);
  OK(transom_next_event(endpoint, TRANSOM_FOREVER, &event));
  CHECK(event.kind == TRANSOM_EVENT_LEFT && event.end == TRANSOM_END_CLOSED);
  GIVES(TRANSOM_WINDOW_ERROR, transom_join(endpoint, TRANSOM_FOREVER, NULL));
  return NULL;
}

void test_tasks(void) {
  for (enum memory memory = DEVICE; memory <= CACHED; memory++) {
    pthread_t tasks[2 * TASKS], watcher;
    power_on(memory);
    boot(1);
    pthread_create(&watcher, NULL, watch, boot(0));
    for (uintptr_t task = 0; task < 2 * TASKS; task++)
      pthread_create(&tasks[task], NULL, task % 2 ? echo : ping, (void *)(task / 2));
    for (int task = 0; task < 2 * TASKS; task++) pthread_join(tasks[task], NULL);

    OK(transom_close(sides[1].endpoint));
    pthread_join(watcher, NULL);
    OK(transom_close(sides[0].endpoint));
    CHECK(sides[0].sleeps > 0 && sides[1].sleeps > 0);
  }
}
