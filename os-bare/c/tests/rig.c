#include "rig.h"

#include <time.h>

struct side sides[2];
const transom_config config = {.operations = 8, .share = 4096, .eager_limit = 600, .handlers = 2,
                               .active_limit = 1024, .keys = 1, .loans = 1,
                               .linger = 60 * TRANSOM_SECOND};

static _Alignas(LINE) uint8_t ram[2 * REGION];
static pthread_mutex_t bus = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;

void failed(const char *file, int line, const char *what, const char *found) {
  fprintf(stderr, "%s:%d: %s gave: %s\n", file, line, what, found);
  exit(1);
}

static uint64_t now(void *context) {
  struct timespec time;
  (void)context;
  clock_gettime(CLOCK_REALTIME, &time);
  return (uint64_t)time.tv_sec * TRANSOM_SECOND + (uint64_t)time.tv_nsec;
}

static void wake(void *context) {
  pthread_mutex_lock(&bus);
  ((struct side *)context)->wakes++;
  pthread_cond_broadcast(&woken);
  pthread_mutex_unlock(&bus);
}

static void ring(void *context) { wake(&sides[context == &sides[0]]); }

/* It never returns early, so a lost wake-up is a hang. */
static void wait_for_wake(void *context, uint64_t timeout) {
  static _Thread_local uint64_t seen[2];
  struct side *side = context;
  uint64_t end = now(NULL) + (timeout == TRANSOM_FOREVER ? 3600 * TRANSOM_SECOND : timeout);
  struct timespec until = {(time_t)(end / TRANSOM_SECOND), (long)(end % TRANSOM_SECOND)};

  pthread_mutex_lock(&bus);
  side->sleeps += seen[side - sides] == side->wakes;
  while (seen[side - sides] == side->wakes && pthread_cond_timedwait(&woken, &bus, &until) == 0) {}
  seen[side - sides] = side->wakes;
  pthread_mutex_unlock(&bus);
}

uint64_t sleeps(int side) {
  pthread_mutex_lock(&bus);
  uint64_t count = sides[side].sleeps;
  pthread_mutex_unlock(&bus);
  return count;
}

static uint32_t lock(void *context) {
  pthread_mutex_lock(&((struct side *)context)->lock);
  return 77;
}

static void unlock(void *context, uint32_t state) {
  CHECK(state == 77 && pthread_mutex_unlock(&((struct side *)context)->lock) == 0);
}

/* A side with a cache has a copy of the window, and only the hooks move lines between the two. */
static void move_lines(struct side *side, const void *start, size_t len, bool clean) {
  size_t at = (size_t)((const uint8_t *)start - side->cache), first = at / LINE * LINE;
  size_t size = (at + len + LINE - 1) / LINE * LINE - first;
  CHECK(first + size <= sizeof ram);
  pthread_mutex_lock(&bus);
  memcpy((clean ? ram : side->cache) + first, (clean ? side->cache : ram) + first, size);
  pthread_mutex_unlock(&bus);
}

static void clean(void *side, const void *start, size_t len) { move_lines(side, start, len, true); }

static void invalidate(void *side, const void *start, size_t len) {
  move_lines(side, start, len, false);
}

void pattern(uint8_t *bytes, size_t len, size_t seed) {
  for (size_t at = 0; at < len; at++) bytes[at] = (uint8_t)((at + seed * 4099) * 0x9E3779B9u >> 24);
}

void power_on(enum memory memory) {
  pattern(ram, sizeof ram, 1);
  for (int index = 0; index < 2; index++) {
    struct side *side = &sides[index];
    uint8_t *seen = memory == CACHED ? side->cache : ram;
    pattern(side->cache, sizeof side->cache, 2);
    side->sleeps = 0;
    side->window = (transom_window){
        .own = seen + index * REGION, .own_size = REGION,
        .peer = seen + !index * REGION, .peer_size = REGION,
        .flags = memory == DEVICE ? 0 : TRANSOM_NORMAL_MEMORY,
        .line = LINE, .slot_size = 128, .slot_count = 4, .buffer_size = 512, .buffer_count = 4,
        .hooks = {side, ring, wait_for_wake, wake, lock, unlock, now,
                  memory == CACHED ? clean : NULL, memory == CACHED ? invalidate : NULL},
    };
  }
}

transom_endpoint *boot(int index) {
  struct side *side = &sides[index];
  pattern(side->storage, sizeof side->storage, 3);
  OK(transom_init(&side->window, &config, side->storage, sizeof side->storage, &side->endpoint));
  return side->endpoint;
}

void settle(void) {
  for (int idle = 0; idle < 8; idle++)
    if (transom_progress(sides[idle % 2].endpoint) == 1) idle = 0;
}

int main(void) {
  pthread_mutexattr_t nesting;
  pthread_mutexattr_init(&nesting);
  pthread_mutexattr_settype(&nesting, PTHREAD_MUTEX_RECURSIVE);
  for (int index = 0; index < 2; index++) pthread_mutex_init(&sides[index].lock, &nesting);

  test_setup();
  test_calls();
  test_tasks();
  test_plain();
  test_windows();
  test_copies();
  test_channels();
  puts("the firmware library's tests passed");
  return 0;
}
