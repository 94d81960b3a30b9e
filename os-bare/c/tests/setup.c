/* Bad descriptions, small storage, and handles that are no longer good. */

#include "rig.h"

static void refused(transom_window window, transom_status status, size_t size, size_t wanted) {
  transom_endpoint *endpoint;
  transom_plain plain;
  transom_misfit misfit;
  GIVES(status, transom_init(&window, &config, sides[0].storage, sizeof sides[0].storage, &endpoint));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_progress(endpoint));
  GIVES(status, transom_plain_init(&plain, &window));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_plain_send(&plain, NULL, 0, 0));
  GIVES(status, transom_check_window(&window, &misfit));
  CHECK(strlen(misfit.what) > 0 && misfit.found == size && misfit.wanted == wanted);
}

#define REFUSED(change, ...)                 \
  do {                                       \
    transom_window window = sides[0].window; \
    change;                                  \
    refused(window, __VA_ARGS__);            \
  } while (0)

static void a_bad_window_is_refused_with_its_numbers(void) {
  size_t own = (size_t)sides[0].window.own;
  OK(transom_check_window(&sides[0].window, NULL));
  REFUSED(window.own_size = 1024, TRANSOM_WINDOW_ERROR, 1024, 128 + 4 * 128 + 4 * 512);
  REFUSED(window.own_size = 4000, TRANSOM_WINDOW_ERROR, 4000, LINE);
  REFUSED(window.peer = window.own, TRANSOM_WINDOW_ERROR, own, own);
  REFUSED(window.peer = NULL, TRANSOM_WINDOW_ERROR, 0, 0);
  REFUSED(window.slot_count = 3, TRANSOM_BAD_SETTING, 3, 0);
  REFUSED((window.buffer_size = 64, window.buffer_count = 17), TRANSOM_BAD_SETTING, 17, 16);
  REFUSED(window.flags = 2, TRANSOM_BAD_SETTING, 2, TRANSOM_NORMAL_MEMORY | TRANSOM_COPIES);
  REFUSED(window.hooks.unlock = NULL, TRANSOM_BAD_SETTING, 1, 2);
}

static void the_storage_is_enough_at_any_alignment_and_never_overrun(void) {
  size_t size = transom_storage_size(&config);
  uint8_t *storage = malloc(size + 16);
  transom_endpoint *endpoint;
  transom_config huge = config;

  for (size_t skip = 0; skip < 8; skip++) {
    storage[skip + size] = 0x5A;
    OK(transom_init(&sides[0].window, &config, storage + skip, size, &endpoint));
    CHECK(storage[skip + size] == 0x5A);
    GIVES(TRANSOM_OVER_LIMIT, transom_init(&sides[0].window, &config, storage + skip, size - 8, &endpoint));
  }
  huge.operations = huge.share = huge.active_limit = UINT32_MAX;
  GIVES(TRANSOM_OVER_LIMIT, transom_init(&sides[0].window, &huge, storage, size, &endpoint));
  GIVES(TRANSOM_BAD_SETTING, transom_init(&sides[0].window, &(transom_config){0}, storage, size, &endpoint));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_init(NULL, &config, storage, size, &endpoint));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_init(&sides[0].window, &config, NULL, size, &endpoint));
  free(storage);
}

static void the_macros_cover_each_part(void) {
  for (unsigned parts = 0; parts < 64; parts++) {
#define COUNT(part) (parts >> (part) & 1 ? 100001u : 1u)
    transom_config it = {.operations = COUNT(0), .share = COUNT(1), .handlers = COUNT(2),
                         .active_limit = COUNT(3), .keys = COUNT(4), .loans = COUNT(5)};
    CHECK(transom_storage_size(&it) <=
          TRANSOM_STORAGE(it.operations, it.share) + TRANSOM_KEY_STORAGE(it.keys) +
              TRANSOM_HANDLER_STORAGE(it.handlers, it.active_limit) + TRANSOM_LOAN_STORAGE(it.loans));
    /* What 0.1.0's TRANSOM_STORAGE gave is still enough. */
    CHECK(transom_storage_size(&it) <=
          sizeof(void *) * (896 + 112 * (size_t)it.operations) + it.share / 2 * 3 + TRANSOM_KEY_STORAGE(it.keys) +
              TRANSOM_HANDLER_STORAGE(it.handlers, it.active_limit) + TRANSOM_LOAN_STORAGE(it.loans));
  }
}

static void alone_each_wait_ends_and_a_closed_endpoint_is_refused(void) {
  GIVES(TRANSOM_TIMED_OUT, transom_join(boot(0), TRANSOM_MILLISECOND, NULL));
  sides[0].window.hooks.now = NULL;
  transom_endpoint *endpoint = boot(0);
  GIVES(TRANSOM_TIMED_OUT, transom_recv(endpoint, NULL, NULL, 0, TRANSOM_FOREVER - 1, NULL));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_try_send(endpoint, &(transom_to){.peer = 1}, NULL, 0));
  transom_close(endpoint);
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_progress(endpoint));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_close(endpoint));
}

void test_setup(void) {
  power_on(DEVICE);
  a_bad_window_is_refused_with_its_numbers();
  the_storage_is_enough_at_any_alignment_and_never_overrun();
  the_macros_cover_each_part();
  alone_each_wait_ends_and_a_closed_endpoint_is_refused();
}
