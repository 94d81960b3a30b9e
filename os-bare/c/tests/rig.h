/* Two sides of one window in this process. Threads stand in for an RTOS's tasks. */

#ifndef RIG_H
#define RIG_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <transom.h>

#define CHECK(holds) ((holds) ? (void)0 : failed(__FILE__, __LINE__, #holds, "false"))
#define GIVES(wanted, call)                                                              \
  do {                                                                                   \
    transom_status found = (call);                                                       \
    if (found != (wanted)) failed(__FILE__, __LINE__, #call, transom_status_text(found)); \
  } while (0)
#define OK(call) GIVES(TRANSOM_OK, call)

enum { REGION = 4096, LINE = 64 };
enum memory { DEVICE, NORMAL, CACHED };

struct side {
  _Alignas(LINE) uint8_t cache[2 * REGION];
  transom_window window;
  transom_endpoint *endpoint;
  uint8_t storage[TRANSOM_STORAGE(8, 4096) + TRANSOM_HANDLER_STORAGE(2, 1024) +
                  TRANSOM_KEY_STORAGE(1) + TRANSOM_LOAN_STORAGE(1)];
  pthread_mutex_t lock;
  uint64_t wakes, sleeps;
};

extern struct side sides[2];
extern const transom_config config;

_Noreturn void failed(const char *file, int line, const char *what, const char *found);

/* Fills the memory with garbage, and describes both sides' windows. */
void power_on(enum memory memory);
/* Starts a side's endpoint, as after a reset. */
transom_endpoint *boot(int side);
/* Lets both endpoints run until nothing moves. */
void settle(void);
/* How often a task of this side has gone to sleep. */
uint64_t sleeps(int side);
void pattern(uint8_t *bytes, size_t len, size_t seed);

void test_setup(void);
void test_calls(void);
void test_tasks(void);
void test_plain(void);
void test_windows(void);
void test_copies(void);
void test_channels(void);

#endif
