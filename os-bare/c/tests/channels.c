/* The calls on channels, opposite an endpoint that sends the host's packets of docs/format.md. */

#include <stdatomic.h>
#include <transom_channels.h>

#include "rig.h"

enum { HELLO = 1, OFFER = 3, WITHDRAW, LISTEN, OPEN, MORE, LAST, CLOSE = 11 };

static const transom_channel table[] = {{1, 1000}, {2, 17}};
static uint8_t storage[TRANSOM_CHANNELS_STORAGE + TRANSOM_CHANNEL_STORAGE(1, 1000) +
                       TRANSOM_CHANNEL_STORAGE(2, 17)];
static transom_channels *channels;
static transom_endpoint *host;
static uint8_t packet[4 + 512];
static const uint8_t long_message[2000];

/* Lets the firmware's side take what has come. */
static void progress(void) {
  for (int turn = 0; turn < 4; turn++) OK(transom_channels_wait(channels, &(uint32_t){0}, 0));
}

static transom_to firmware;

/* Begins a session with a new host. */
static void join(void) {
  transom_event event;
  host = boot(1);
  while (transom_next_event(host, 0, &event) != TRANSOM_OK) progress();
  CHECK(event.kind == TRANSOM_EVENT_JOINED);
  firmware.peer = event.peer;
}

static void tell(const void *bytes, size_t len) {
  while (transom_try_send(host, &firmware, bytes, len) != TRANSOM_OK) progress(), transom_progress(host);
}

/* Takes a packet if one has come, and returns its length or 0. Its header is the message's tag. */
static size_t take(void) {
  const transom_filter any = {.flags = TRANSOM_TAGGED, .ignore = UINT64_MAX};
  transom_message message;
  if (transom_try_recv(host, &any, packet + 4, sizeof packet - 4, &message) != TRANSOM_OK) return 0;
  CHECK(message.tag <= UINT32_MAX);
  for (int at = 0; at < 4; at++) packet[at] = (uint8_t)(message.tag >> 8 * at);
  return 4 + message.len;
}

/* Returns the length of the next packet of this kind. */
static size_t hear(uint8_t kind) {
  for (int turn = 0; turn < 100; turn++, progress()) {
    size_t len = take();
    if (len != 0 && packet[0] == kind) return len;
  }
  failed(__FILE__, __LINE__, "hear", "nothing");
}

/* A client of the first channel, which may send it 1,000 bytes. */
static transom_channel_client arrive(void) {
  transom_channel_client client;
  hear(LISTEN);
  packet[0] = OPEN;
  tell(packet, 12);
  OK(transom_channel_accept(channels, 0, 0, &client));
  CHECK(client != 0 && transom_channel_client_index(client) == 0);
  return client;
}

static void bad_arguments_are_refused(void) {
  const transom_window *window = &sides[0].window;
  GIVES(TRANSOM_OVER_LIMIT, transom_channels_init(window, table, 2, storage, 1200, &channels));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_channel_offer(channels, 0, "a"));
  GIVES(TRANSOM_BAD_SETTING, transom_channels_init(window, table, 0, storage, sizeof storage, &channels));
  GIVES(TRANSOM_BAD_SETTING, transom_channels_init(window, &(transom_channel){1, 15}, 1, storage, sizeof storage, &channels));
  GIVES(TRANSOM_OVER_LIMIT, transom_channels_init(window, &(transom_channel){255, UINT32_MAX}, 1, storage, sizeof storage, &channels));

  pattern(storage, sizeof storage, 1);
  OK(transom_channels_init(window, table, 2, storage + 1, sizeof storage - 1, &channels));
  const char *names[] = {"", "../up", "caf\xC3\xA9", "\xFF", "thirty-three-characters-in-a-name"};
  for (size_t at = 0; at < 5; at++) GIVES(TRANSOM_BAD_NAME, transom_channel_offer(channels, 0, names[at]));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_channel_offer(channels, 2, "a"));
  OK(transom_channel_offer(channels, 0, "a"));
  GIVES(TRANSOM_NAME_TAKEN, transom_channel_offer(channels, 1, "a"));
  GIVES(TRANSOM_UNKNOWN_PEER, transom_channel_send(channels, 0, NULL, 0, 0));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_progress((transom_endpoint *)channels));
  GIVES(TRANSOM_TIMED_OUT, transom_channel_accept(channels, 0, TRANSOM_MILLISECOND, &(transom_channel_client){0}));
}

static void messages_cross_whole_or_in_pieces(transom_channel_client client) {
  char text[8] = {0};
  size_t len;
  bool last;

  GIVES(TRANSOM_TIMED_OUT, transom_channel_recv(channels, client, text, sizeof text, 0, &len));
  for (int copy = 0; copy < 2; copy++) tell("\7\0\0\0abc", 7), tell("\10\0\0\0de", 6);
  GIVES(TRANSOM_TRUNCATED, transom_channel_recv(channels, client, text, 4, 0, &len));
  CHECK(len == 5 && strcmp(text, "abcd") == 0);
  OK(transom_channel_read(channels, client, text, 3, 0, &len, &last));
  CHECK(len == 3 && !last);
  OK(transom_channel_read(channels, client, text, 8, 0, &len, &last));
  CHECK(len == 2 && last && text[0] == 'd');

  OK(transom_channel_write(channels, client, "ab", 2, false, 0, &len));
  OK(transom_channel_send(channels, client, NULL, 0, 0));
  CHECK(len == 2 && hear(MORE) == 6 && hear(LAST) == 4);
}

/* A clock that ticks as each wait begins. The host acts only during the wait after that. */
static uint64_t ticks;
static void (*host_acts)(void);
static uint64_t tick_count(void *context) { return (void)context, ticks * 10 * TRANSOM_MILLISECOND; }

static void wait_for_tick(void *context, uint64_t timeout) {
  (void)context, (void)timeout;
  if (ticks++ % 2 == 1) host_acts();
}

static void host_ends_its_message(void) { OK(transom_try_send(host, &firmware, "\10\0\0\0de", 6)); }

static void host_reads(void) {
  while (take() != 0) {}
}

static void a_tick_between_two_frames_is_no_timeout(transom_channel_client client) {
  const transom_hooks usual = sides[0].window.hooks;
  char text[8];
  size_t len;

  sides[0].window.hooks.now = tick_count, sides[0].window.hooks.wait = wait_for_tick;
  tell("\7\0\0\0abc", 7);
  host_acts = host_ends_its_message;
  OK(transom_channel_recv(channels, client, text, sizeof text, TRANSOM_MILLISECOND, &len));
  CHECK(len == 5 && ticks == 2);

  /* These leave room for one frame. */
  host_reads();
  for (int count = 0; count < 3; count++) OK(transom_channel_send(channels, client, NULL, 0, 0));
  host_acts = host_reads;
  OK(transom_channel_send(channels, client, long_message, 600, TRANSOM_MILLISECOND));
  CHECK(hear(LAST) == 600 - 512 + 4 && ticks == 4);
  sides[0].window.hooks = usual;
}

static void a_name_is_withdrawn_and_offered_again(transom_channel_client client) {
  OK(transom_channel_withdraw(channels, 0));
  CHECK(hear(WITHDRAW) == 4 && packet[1] == 0);
  OK(transom_channel_send(channels, client, "on", 2, 0));
  CHECK(hear(LAST) == 6);
  OK(transom_channel_offer(channels, 0, "a"));
  CHECK(hear(OFFER) == 5 && packet[1] == 0 && packet[4] == 'a');
}

static void *read_for_ever(void *client) {
  GIVES(TRANSOM_ABORTED, transom_channel_recv(channels, *(transom_channel_client *)client, NULL, 0, TRANSOM_FOREVER, NULL));
  return NULL;
}

static void *follow(void *is_closed) {
  while (!atomic_load((atomic_bool *)is_closed)) transom_progress(host);
  return NULL;
}

void test_channels(void) {
  pthread_t task;

  power_on(DEVICE);
  bad_arguments_are_refused();
  join();
  tell((uint8_t[]){HELLO, 'c', 'h', 1}, 4);
  transom_channel_client first = arrive();
  messages_cross_whole_or_in_pieces(first);
  a_name_is_withdrawn_and_offered_again(first);
  a_tick_between_two_frames_is_no_timeout(first);
  tell((uint8_t[]){CLOSE, 0, 0, 0}, 4);
  GIVES(TRANSOM_PEER_GONE, transom_channel_recv(channels, first, NULL, 0, 0, NULL));
  OK(transom_channel_close_client(channels, first));

  /* A message that stands still half-way is never taken for a whole one. */
  transom_channel_client client = arrive();
  GIVES(TRANSOM_UNKNOWN_PEER, transom_channel_close_client(channels, first));
  GIVES(TRANSOM_ABORTED, transom_channel_send(channels, client, long_message, sizeof long_message, 0));
  OK(transom_channel_close_client(channels, client));
  CHECK(hear(CLOSE) == 4 && packet[3] != 0);

  /* One task ends the sleep of another. */
  client = arrive();
  uint64_t before = sleeps(0);
  pthread_create(&task, NULL, read_for_ever, &client);
  while (sleeps(0) == before) {}
  GIVES(TRANSOM_IN_USE, transom_channels_close_window(channels, 0));
  OK(transom_channel_abort(channels, client));
  pthread_join(task, NULL);
  OK(transom_channel_close_client(channels, client));

  client = arrive();
  transom_progress(host = boot(1));
  GIVES(TRANSOM_LINK_ERROR, transom_channel_recv(channels, client, NULL, 0, TRANSOM_FOREVER, NULL));

  /* A host that keeps no heartbeat loses its session. */
  OK(transom_channel_close_client(channels, client));
  join();
  tell((uint8_t[]){HELLO, 'c', 'h', 1}, 4);
  client = arrive();
  GIVES(TRANSOM_BAD_SETTING, transom_channels_beat(channels, 0, 0));
  transom_status status;
  do {
    OK(transom_channels_beat(channels, TRANSOM_MILLISECOND, TRANSOM_MILLISECOND));
    status = transom_channel_recv(channels, client, NULL, 0, TRANSOM_MILLISECOND, NULL);
  } while (status == TRANSOM_TIMED_OUT);
  GIVES(TRANSOM_LINK_ERROR, status);

  atomic_bool is_closed = false;
  pthread_create(&task, NULL, follow, &is_closed);
  OK(transom_channels_close_window(channels, TRANSOM_FOREVER));
  atomic_store(&is_closed, true);
  pthread_join(task, NULL);
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_channel_withdraw(channels, 0));
}
