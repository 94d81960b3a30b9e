/* One endpoint with two windows, and its counters. */

#include "rig.h"

static _Alignas(LINE) uint8_t second[2 * REGION];
static uint8_t storage[sizeof sides[0].storage + TRANSOM_WINDOW_STORAGE(4096)];
static uint8_t other_storage[sizeof sides[0].storage];
static transom_window near, far;
static transom_endpoint *hub, *spokes[2];

static void run(void) {
  for (int turn = 0; turn < 100; turn++) {
    transom_progress(hub);
    transom_progress(spokes[0]);
    transom_progress(spokes[1]);
  }
}

static transom_counts counts(transom_peer_id peer, uint32_t protocol) {
  transom_counts result;
  OK(transom_counters(hub, peer, protocol, &result));
  return result;
}

static void bad_lists_are_refused(void) {
  const transom_window *twice[] = {&near, &near}, *gap[] = {&near, NULL}, *two[] = {&near, &far};
  GIVES(TRANSOM_WINDOW_ERROR, transom_init_windows(twice, 2, &config, storage, sizeof storage, &hub));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_init_windows(gap, 2, &config, storage, sizeof storage, &hub));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_init_windows(gap, 0, &config, storage, sizeof storage, &hub));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_init_windows(NULL, 1, &config, storage, sizeof storage, &hub));
  GIVES(TRANSOM_OVER_LIMIT, transom_init_windows(two, 2, &config, storage, transom_storage_size(&config), &hub));
}

static void *answer_close(void *spoke) {
  while (transom_join(spoke, TRANSOM_FOREVER, NULL) == TRANSOM_OK) transom_progress(spoke);
  return NULL;
}

void test_windows(void) {
  const transom_window *windows[] = {&sides[0].window, &near};
  transom_peer_id peers[2], to_hub, again;
  transom_message message;
  pthread_t answerers[2];
  uint8_t bytes[400] = {0};

  power_on(NORMAL);
  near = far = sides[0].window;
  near.own = second, near.peer = second + REGION;
  far.own = second + REGION, far.peer = second;
  far.hooks = (transom_hooks){.context = &sides[1], .ring = sides[1].window.hooks.ring};
  bad_lists_are_refused();
  OK(transom_init_windows(windows, 2, &config, storage, sizeof storage, &hub));
  spokes[0] = boot(1);
  OK(transom_init(&far, &config, other_storage, sizeof other_storage, &spokes[1]));
  run();

  for (size_t at = 0; at < 2; at++) {
    OK(transom_join_window(hub, at, 0, &peers[at]));
    OK(transom_join(spokes[at], 0, &to_hub));
    OK(transom_try_send(spokes[at], &(transom_to){.peer = to_hub}, bytes, at ? 400 : 3));
    OK(transom_recv(hub, NULL, bytes, sizeof bytes, TRANSOM_FOREVER, &message));
    CHECK(message.peer == peers[at] && counts(peers[at], TRANSOM_BY_ANY).received_bytes == message.len);
  }
  GIVES(TRANSOM_BAD_ARGUMENT, transom_join_window(hub, 2, TRANSOM_FOREVER, NULL));
  CHECK(peers[0] != peers[1] && counts(0, TRANSOM_BY_INLINE).received_bytes == 3);
  CHECK(counts(0, TRANSOM_BY_INJECT).received_bytes == 400);

  /* A reset behind one window leaves the other's peer alone, and the sum keeps what was. */
  OK(transom_init(&far, &config, other_storage, sizeof other_storage, &spokes[1]));
  run();
  OK(transom_join_window(hub, 1, 0, &again));
  CHECK(again != peers[1] && counts(again, TRANSOM_BY_ANY).received_messages == 0);
  OK(transom_try_send(hub, &(transom_to){.peer = peers[0]}, "x", 1));
  CHECK(counts(0, TRANSOM_BY_ANY).received_messages == 2 && counts(0, TRANSOM_BY_ANY).sent_bytes == 1);
  GIVES(TRANSOM_UNKNOWN_PEER, transom_counters(hub, peers[1], 0, &(transom_counts){0}));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_counters(hub, 0, TRANSOM_BY_RMA + 1, &(transom_counts){0}));

  for (int at = 0; at < 2; at++) pthread_create(&answerers[at], NULL, answer_close, spokes[at]);
  OK(transom_close(hub));
  for (int at = 0; at < 2; at++) pthread_join(answerers[at], NULL);
}
