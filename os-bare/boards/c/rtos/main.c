/* Three tasks, each of which serves one channel. ../../host/src/clients.rs has their Linux programs.
 *
 *   control   sends each message back
 *   log       sends numbered lines, as fast as its client takes them
 *   record    sends numbered frames of 16 KiB, which it makes piece by piece
 */

#include <stdio.h>
#include <string.h>
#include <transom_channels.h>
#include <transom_freertos.h>

#include "board.h"

enum { CONTROL, LOG, RECORD, CHANNELS };
enum { UNREAD = 1024, STACK_WORDS = 512, FRAME = 16 << 10 };
#define BEAT (100 * TRANSOM_MILLISECOND)

static transom_freertos port;

static const transom_window window = {
    .own = board_window + 32768, .own_size = 32768,
    .peer = board_window,        .peer_size = 32768,
    .line = 32, .slot_size = 64, .slot_count = 8, .buffer_size = 2048, .buffer_count = 4,
    .hooks = {TRANSOM_FREERTOS_HOOKS(&port), .ring = board_ring},
};

static const transom_channel table[CHANNELS] = {{1, UNREAD}, {1, UNREAD}, {1, UNREAD}};
static uint8_t storage[TRANSOM_CHANNELS_STORAGE + CHANNELS * TRANSOM_CHANNEL_STORAGE(1, UNREAD)];
static transom_channels *channels;

static void say(const char *who, const char *what) {
  char line[100];
  snprintf(line, sizeof line, "%s: %s\n", who, what);
  board_print(line);
}

void fail(const char *what, int line) {
  char text[200];
  taskDISABLE_INTERRUPTS();
  snprintf(text, sizeof text, "failed: %s, line %d\n", what, line);
  board_print(text);
  for (;;) {}
}

static transom_status control(transom_channel_client client) {
  for (;;) {
    size_t len;
    transom_status status =
        transom_channel_recv(channels, client, board_buffer, sizeof board_buffer, TRANSOM_FOREVER, &len);
    if (status == TRANSOM_OK)
      status = transom_channel_send(channels, client, board_buffer, len, TRANSOM_FOREVER);
    if (status != TRANSOM_OK) return status;
  }
}

static transom_status log_lines(transom_channel_client client) {
  for (unsigned long number = 0;; number++) {
    char line[201];
    size_t len = (size_t)snprintf(line, sizeof line, "%-200lu", number);
    /* A line is one frame, so a timeout leaves the conversation whole. */
    transom_status status = transom_channel_send(channels, client, line, len, TRANSOM_SECOND / 2);
    if (status == TRANSOM_TIMED_OUT) {
      say("log", "its client has stalled");
      status = transom_channel_send(channels, client, line, len, TRANSOM_FOREVER);
    }
    if (status != TRANSOM_OK) return status;
  }
}

static transom_status record(transom_channel_client client) {
  static uint8_t piece[1024];
  for (uint8_t number = 0;; number++) {
    for (size_t at = 0; at < FRAME; at += sizeof piece) {
      memset(piece, (uint8_t)(number + at / sizeof piece), sizeof piece);
      transom_status status = transom_channel_write(channels, client, piece, sizeof piece,
                                                   at + sizeof piece == FRAME, TRANSOM_FOREVER, NULL);
      if (status != TRANSOM_OK) return status;
    }
  }
}

static struct server {
  const char *name;
  transom_status (*talk)(transom_channel_client);
  UBaseType_t priority;
} servers[CHANNELS] = {{"control", control, 2}, {"log", log_lines, 1}, {"record", record, 1}};

static void serve(void *argument) {
  const struct server *server = argument;
  size_t channel = (size_t)(server - servers);
  transom_status status = transom_channel_offer(channels, channel, server->name);
  while (status == TRANSOM_OK) {
    transom_channel_client client;
    status = transom_channel_accept(channels, channel, TRANSOM_FOREVER, &client);
    if (status != TRANSOM_OK) break;
    say(server->name, transom_status_text(server->talk(client)));
    status = transom_channel_close_client(channels, client);
  }
  fail(transom_status_text(status), __LINE__);
}

void on_doorbell(void) {
  board_acknowledge();
  transom_freertos_wake(&port);
}

/* With a critical section for its lock, an interrupt may call Transom too. */
void vApplicationTickHook(void) {
#ifndef USE_MUTEX
  transom_status status = transom_channels_beat(channels, BEAT, 0);
  if (status != TRANSOM_OK) fail(transom_status_text(status), __LINE__);
#endif
}

volatile unsigned switches;

void vApplicationIdleHook(void) {
  unsigned before = switches;
  __asm__ volatile("wfi");
  if (!configUSE_PREEMPTION && switches != before) fail("an interrupt has switched tasks", __LINE__);
}

void vApplicationStackOverflowHook(TaskHandle_t task, char *name) {
  (void)task;
  fail(name, __LINE__);
}

int main(void) {
  static StaticTask_t tasks[CHANNELS];
  static StackType_t stacks[CHANNELS][STACK_WORDS];

#ifdef USE_MUTEX
  transom_freertos_use_mutex(&port);
#endif
  transom_status status =
      transom_channels_init(&window, table, CHANNELS, storage, sizeof storage, &channels);
  if (status != TRANSOM_OK) fail(transom_status_text(status), __LINE__);
  for (size_t at = 0; at < CHANNELS; at++)
    xTaskCreateStatic(serve, servers[at].name, STACK_WORDS, &servers[at], servers[at].priority,
                      stacks[at], &tasks[at]);
  say("main", "booted");
  board_start_doorbell();
  vTaskStartScheduler();
}
