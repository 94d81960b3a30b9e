/* A carried link that has been closed carries again only after transom_rpmsg_restart. A second link
 * in the same thread stands for the host's. */
#include <assert.h>
#include <transom.h>
#include <transom_rpmsg.h>

enum { NEAR, FAR, PATIENCE = 1000 };

static transom_rpmsg channels[2];
static transom_plain links[2];
static unsigned received;

static bool pass(void *other, uint32_t to, const void *bytes, size_t len) {
  return transom_rpmsg_receive(other, to, bytes, len) == TRANSOM_OK;
}

static void run_far_side(void *context, uint64_t timeout) {
  char byte;
  size_t len;
  (void)context, (void)timeout;
  transom_rpmsg_poll(&channels[NEAR]);
  received += transom_plain_recv(&links[FAR], &byte, 1, 0, &len) == TRANSOM_OK;
  transom_rpmsg_poll(&channels[FAR]);
}

static uint64_t now(void *context) {
  static uint64_t ticks;
  (void)context;
  return ticks++;
}

static bool carries(const transom_window *window) {
  size_t len;
  received = 0;
  assert(transom_plain_init(&links[NEAR], window) == TRANSOM_OK);
  /* No clock repeats the hello, so the side that answers must be ready for the first. */
  transom_rpmsg_restart(&channels[FAR]);
  for (int turn = 0; turn < 8; turn++) run_far_side(NULL, 0);
  transom_rpmsg_receive(&channels[NEAR], 77, "\2\0", 2);
  (void)transom_plain_send(&links[NEAR], "x", 1, PATIENCE);
  (void)transom_plain_recv(&links[NEAR], NULL, 0, PATIENCE, &len);
  (void)transom_plain_close(&links[NEAR], PATIENCE);
  return received == 1;
}

int main(void) {
  static transom_rpmsg_carrier carriers[2];
  static uint64_t regions[2][2][1024];
  static transom_rpmsg_hooks hooks[2];
  static transom_window windows[2];
  for (int side = NEAR; side <= FAR; side++) {
    hooks[side] = (transom_rpmsg_hooks){.context = &channels[!side], .send = pass};
    windows[side] = (transom_window){
        .own = regions[side][0], .own_size = sizeof regions[0][0],
        .peer = regions[side][1], .peer_size = sizeof regions[0][0],
        .flags = TRANSOM_NORMAL_MEMORY,
        .line = 8, .slot_size = 64, .slot_count = 8, .buffer_size = 1024, .buffer_count = 4,
        .hooks = {.wait = side == NEAR ? run_far_side : NULL, .now = now},
    };
    assert(transom_rpmsg_init(&channels[side], &hooks[side]) == TRANSOM_OK);
    assert(transom_rpmsg_carry(&channels[side], &carriers[side], &windows[side],
                               side == FAR ? TRANSOM_RPMSG_FALLBACK : 0) == TRANSOM_OK);
  }
  assert(transom_plain_init(&links[FAR], &windows[FAR]) == TRANSOM_OK);
  assert(carries(&windows[NEAR]));
  assert(!carries(&windows[NEAR]));
  transom_rpmsg_restart(&channels[NEAR]);
  assert(carries(&windows[NEAR]));
}
