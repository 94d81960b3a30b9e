/* Peer copy, and a model of a DMA controller that takes its time, declines and fails. */

#include "rig.h"

enum { LEN = 20480, CHANNELS = 2 };
enum temper { WORKS, DECLINES, FAILS, HANGS };

static _Alignas(LINE) uint8_t out[LEN], in[LEN], elsewhere[LEN];
static enum temper temper;
static int started, stopped;
static struct job {
  void *to;
  const void *from;
  size_t len;
  int polls;
} jobs[CHANNELS];

static transom_dma dma;

static int32_t start(void *context, void *to, const void *from, size_t len) {
  CHECK(context == jobs && ((size_t)to | (size_t)from | len) % 8 == 0 && len >= 64 && len <= dma.max);
  for (int32_t ticket = 0; ticket < CHANNELS && temper != DECLINES; ticket++) {
    if (jobs[ticket].to != NULL) continue;
    jobs[ticket] = (struct job){to, from, len, 0};
    started++;
    return ticket;
  }
  return -1;
}

static transom_status poll(void *context, int32_t ticket) {
  struct job *job = (struct job *)context + ticket;
  CHECK(job->to != NULL);
  if (temper == HANGS || ++job->polls < 3) return TRANSOM_PENDING;
  memcpy(job->to, job->from, temper == FAILS ? job->len / 2 : job->len);
  job->to = NULL;
  return temper == FAILS ? TRANSOM_FAILED : TRANSOM_OK;
}

static void stop(void *context, int32_t ticket) {
  ((struct job *)context)[ticket].to = NULL;
  stopped++;
}

static const transom_aperture aperture = {out, 0x80000000, LEN};
static transom_copies lending = {.lent = &aperture, .lent_count = 1};
static transom_copies borrowing = {.borrowed = &aperture, .borrowed_count = 1, .dma = &dma};
static transom_op_id sent, received;

static void begin(enum temper new_temper, uint8_t *message) {
  transom_to to = {0};
  temper = new_temper, started = stopped = 0;
  power_on(NORMAL);
  for (int side = 0; side < 2; side++) {
    sides[side].window.flags |= TRANSOM_COPIES;
    sides[side].window.copies = side ? &borrowing : &lending;
    boot(side);
  }
  settle();
  pattern(message, LEN, temper);
  memset(in, 0, LEN);
  OK(transom_join(sides[0].endpoint, 0, &to.peer));
  OK(transom_post_send(sides[0].endpoint, &to, message, LEN - 3, &sent));
  OK(transom_post_recv(sides[1].endpoint, NULL, in, LEN, &received));
  for (int turn = 0; turn < 2000; turn++) transom_progress(sides[turn % 2].endpoint);
}

static void crosses(enum temper new_temper, uint8_t *message, uint32_t protocol) {
  transom_counts counts;
  begin(new_temper, message);
  OK(transom_wait(sides[0].endpoint, sent, 0, NULL));
  OK(transom_wait(sides[1].endpoint, received, 0, NULL));
  OK(transom_counters(sides[1].endpoint, 0, protocol, &counts));
  CHECK(memcmp(in, message, LEN - 3) == 0 && counts.received_bytes == LEN - 3);
  CHECK((started == 0) == (temper == DECLINES));
}

/* Which bytes of each buffer have been cleaned, and which invalidated. */
static uint8_t upkeep_of_out[LEN], upkeep_of_in[LEN];

static void mark(void *context, const uint8_t *start, size_t len, uint8_t bit) {
  CHECK(context == &sides[0] || context == &sides[1]);
  bool is_out = start >= out && start < out + LEN;
  uint8_t *marks = is_out ? upkeep_of_out + (start - out) : upkeep_of_in + (start - in);
  while (len-- != 0) marks[len] |= bit;
}

static void clean(void *context, const void *start, size_t len) { mark(context, start, len, 1); }
static void invalidate(void *context, const void *start, size_t len) { mark(context, start, len, 2); }

static void cached_buffers_are_kept_up_beside_an_uncached_window(void) {
  lending.clean = borrowing.clean = clean, lending.invalidate = borrowing.invalidate = invalidate;
  crosses(WORKS, out, TRANSOM_BY_PEER_COPY);
  /* The controller fills whole lines. The CPU takes the rest, which it must not find in its cache. */
  for (size_t at = 0; at < LEN - 3; at++)
    CHECK(at < LEN - LINE ? upkeep_of_out[at] == 1 && upkeep_of_in[at] == 3 : upkeep_of_out[at] == 3 && upkeep_of_in[at] == 0);
}

static void refused(const transom_copies *copies, const char *word) {
  transom_window window = sides[0].window;
  transom_endpoint *endpoint;
  transom_misfit misfit;
  window.copies = copies;
  GIVES(TRANSOM_BAD_SETTING, transom_init(&window, &config, sides[0].storage, sizeof sides[0].storage, &endpoint));
  GIVES(TRANSOM_BAD_SETTING, transom_check_window(&window, &misfit));
  CHECK(strstr(misfit.what, word) != NULL);
}

void test_copies(void) {
  dma = (transom_dma){jobs, 8, 64, 4096, start, poll, stop};
  for (enum temper each = WORKS; each <= FAILS; each++) {
    crosses(each, out, TRANSOM_BY_PEER_COPY);
    crosses(each, elsewhere, TRANSOM_BY_SAR);
  }

  begin(HANGS, out);
  OK(transom_abort(sides[1].endpoint, received));
  GIVES(TRANSOM_TIMED_OUT, transom_wait(sides[1].endpoint, received, 0, NULL));
  CHECK(started > 0 && stopped == started);

  cached_buffers_are_kept_up_beside_an_uncached_window();

  /* So long a piece is not left to the CPU, which would copy it under the lock. */
  lending = (transom_copies){.lent = &aperture, .lent_count = 1};
  borrowing.clean = borrowing.invalidate = NULL, dma.max = 8192;
  crosses(DECLINES, out, TRANSOM_BY_SAR);
  crosses(FAILS, out, TRANSOM_BY_SAR);

  refused(&(transom_copies){.clean = clean}, "pairs");
  refused(NULL, "copies is NULL");
  refused(&(transom_copies){.lent_count = 1}, "list");
  refused(&(transom_copies){.borrowed = &(transom_aperture){out + 1, 0, 8}, .borrowed_count = 1}, "whole");
  refused(&(transom_copies){.dma = &(transom_dma){jobs, 8, 64, 4096, start, poll, NULL}}, "stop");
  refused(&(transom_copies){.dma = &(transom_dma){jobs, 0, 64, 4096, start, poll, stop}}, "align");
  refused(&(transom_copies){.dma = &(transom_dma){jobs, 8, 64, 0, start, poll, stop}}, "max");
}
