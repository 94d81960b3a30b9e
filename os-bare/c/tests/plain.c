/* Two plain links, which one thread drives with a timeout of 0. */

#include "rig.h"

static transom_plain links[2];
static uint8_t out[10000], in[sizeof out];
static transom_status sent, received;
static size_t len;

/* Repeats each call while it is pending. */
static void transfer(size_t size, size_t room) {
  sent = received = TRANSOM_PENDING;
  pattern(out, size, size);
  for (int turn = 0; turn < 1000; turn++) {
    if (sent == TRANSOM_PENDING) sent = transom_plain_send(&links[0], out, size, 0);
    if (received == TRANSOM_PENDING) received = transom_plain_recv(&links[1], in, room, 0, &len);
  }
}

static void crosses(size_t size) {
  transfer(size, sizeof in);
  OK(sent);
  OK(received);
  CHECK(len == size && memcmp(in, out, size) == 0);
}

static void *follow(void *link) {
  while (transom_plain_follow(link) != TRANSOM_WINDOW_ERROR) {}
  GIVES(TRANSOM_WINDOW_ERROR, transom_plain_recv(link, NULL, 0, 0, NULL));
  return NULL;
}

void test_plain(void) {
  for (enum memory memory = DEVICE; memory <= CACHED; memory++) {
    pthread_t follower;
    power_on(memory);
    for (int side = 0; side < 2; side++) OK(transom_plain_init(&links[side], &sides[side].window));
    for (size_t size = 0; size <= sizeof out; size = size * 3 + 1) crosses(size);
    GIVES(TRANSOM_PENDING, transom_plain_recv(&links[1], in, 1, TRANSOM_MILLISECOND, NULL));
    GIVES(TRANSOM_BAD_ARGUMENT, transom_plain_send(&links[0], NULL, 1, 0));

    transfer(3000, 10);
    CHECK(received == TRANSOM_TRUNCATED && len == 3000);

    GIVES(TRANSOM_PENDING, transom_plain_send(&links[0], out, sizeof out, 0));
    OK(transom_plain_abort_send(&links[0]));
    transfer(0, sizeof in);
    GIVES(TRANSOM_ABORTED, received);
    OK(transom_plain_recv(&links[1], in, 0, TRANSOM_FOREVER, NULL));

    OK(transom_plain_init(&links[0], &sides[0].window));
    GIVES(TRANSOM_PENDING, transom_plain_recv(&links[0], in, 0, 0, NULL));
    GIVES(TRANSOM_PEER_GONE, transom_plain_recv(&links[1], in, 0, TRANSOM_FOREVER, NULL));
    crosses(700);

    pthread_create(&follower, NULL, follow, &links[1]);
    OK(transom_plain_close(&links[0], TRANSOM_FOREVER));
    pthread_join(follower, NULL);
    GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_plain_send(&links[0], NULL, 0, 0));
  }
}
