/* What the C tests share. */

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <transom.h>

/* Long enough for a loaded machine. No test that passes waits for it. */
#define PATIENCE (60 * TRANSOM_SECOND)

#define HOLDS(condition) holds((condition), #condition, __FILE__, __LINE__)
#define GIVES(status, call) gives((status), (call), #call, __FILE__, __LINE__)
#define OK(call) GIVES(TRANSOM_OK, call)
#define LAST_ERROR_HAS(text) HOLDS(strstr(transom_last_error(), (text)) != NULL)

static inline void holds(bool condition, const char *text, const char *file, int line) {
  if (condition) return;
  fprintf(stderr, "%s:%d: false: %s\nlast error: %s\n", file, line, text, transom_last_error());
  exit(1);
}

static inline void gives(transom_status expected, transom_status got, const char *call,
                         const char *file, int line) {
  if (got == expected) return;
  fprintf(stderr, "%s:%d: %s\n  gave %d (%s), not %d (%s)\nlast error: %s\n", file, line, call, got,
          transom_status_text(got), expected, transom_status_text(expected), transom_last_error());
  exit(1);
}

static inline transom_event next_of_kind(transom_endpoint *endpoint, uint32_t kind) {
  transom_event event;
  do {
    OK(transom_next_event(endpoint, PATIENCE, &event));
  } while (event.kind != kind);
  return event;
}

/* An endpoint that has joined itself. */
static inline transom_endpoint *open_loop(const transom_setting *settings, size_t count,
                                          transom_peer_id *itself) {
  transom_endpoint *endpoint;
  OK(transom_open(settings, count, &endpoint));
  OK(transom_loopback(endpoint, itself));
  HOLDS(next_of_kind(endpoint, TRANSOM_EVENT_JOINED).peer == *itself);
  return endpoint;
}

static inline bool is_set(void *flag) { return *(bool *)flag; }
