/* Transom's channels for firmware: many Linux programs share one window. docs/channels.md is the guide.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Firmware offers channels by name, and `transom share` shows each as a socket. Each program that
 * connects is a client, with messages of any length and flow control of its own.
 *
 * - The rules at the top of transom.h hold here too.
 * - With the lock hook, any task may make any call. One at a time reads a client, and one writes to it.
 * - With a timeout of 0 or none, a call is safe in an interrupt that the lock hook masks, but for
 *   transom_channels_init and transom_channels_close_window.
 * - Each call also moves the other conversations on, and nothing moves between calls.
 * - When the link's session ends, so does each conversation. The channels are offered again by
 *   themselves.
 * - TRANSOM_BAD_ARGUMENT also means a channel's number beyond the table.
 */

#ifndef TRANSOM_CHANNELS_H
#define TRANSOM_CHANNELS_H

#include <transom.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct transom_channels transom_channels;

/* One client, until it is closed. None is 0, and an old one does not name a successor. */
typedef uint64_t transom_channel_client;

/* The room for one channel. A channel's number is its place in the table. */
typedef struct transom_channel {
  uint32_t clients; /* How many at a time: 1 to 255. */
  uint32_t unread;  /* How many bytes each may get ahead: at least 16. It limits no message. */
} transom_channel;

#define TRANSOM_MAX_CHANNELS 64

/* Enough bytes of storage for a link, and what each of its channels adds. */
#define TRANSOM_CHANNELS_STORAGE (416 + 32 * sizeof(void *))
#define TRANSOM_CHANNEL_STORAGE(clients, unread) \
  (16 + 8 * sizeof(void *) + (size_t)(clients) * (24 + 4 * sizeof(void *) + (size_t)(unread)))

/* Makes a link with `count` channels in `storage`, which may have any alignment and contents. None is
 * offered yet. TRANSOM_BAD_SETTING if the table is outside its limits, and TRANSOM_OVER_LIMIT if the
 * storage is too small. A task must not be deleted in a call. */
transom_status transom_channels_init(const transom_window *window, const transom_channel *table,
                                     size_t count, void *storage, size_t size,
                                     transom_channels **channels);

/* Offers a channel under a name, which must last until it is withdrawn: 1 to 32 ASCII letters, digits,
 * '_', '-' and '.', of which the first is neither '-' nor '.'. TRANSOM_NAME_TAKEN if the channel or
 * the name is offered already. */
transom_status transom_channel_offer(transom_channels *channels, size_t channel, const char *name);

/* Takes the name away, so that no new client comes. The conversations go on. */
transom_status transom_channel_withdraw(transom_channels *channels, size_t channel);

/* Waits for a new client. It keeps its place until transom_channel_close_client. */
transom_status transom_channel_accept(transom_channels *channels, size_t channel, uint64_t timeout,
                                      transom_channel_client *client);

/* A number below its channel's `clients`, which no other present client of that channel has. */
size_t transom_channel_client_index(transom_channel_client client);

/* ---- Talking to a client ----
 * Once a conversation is over, these calls say how. Reading first gives all that had come.
 *   TRANSOM_PEER_GONE    The program has closed.
 *   TRANSOM_ABORTED      It has died, or either side has given up.
 *   TRANSOM_LINK_ERROR   The link's session has ended, as when `transom share` is restarted.
 *
 * The timeout is for each frame, so a long message does not run out of time while it moves. */

/* Whole messages. After TRANSOM_TIMED_OUT, nothing has moved. One that stands still half-way for two
 * timeouts aborts the conversation, so poll with the two calls below. `received` may be NULL, and gets
 * the true length also after TRANSOM_TRUNCATED. */
transom_status transom_channel_send(transom_channels *channels, transom_channel_client client,
                                    const void *bytes, size_t len, uint64_t timeout);
transom_status transom_channel_recv(transom_channels *channels, transom_channel_client client,
                                    void *buffer, size_t len, uint64_t timeout, size_t *received);

/* Sends a part of a message, which ends with these bytes if `last` is set. `written`, which may be
 * NULL, gets how many have gone. After TRANSOM_TIMED_OUT, go on with the rest. */
transom_status transom_channel_write(transom_channels *channels, transom_channel_client client,
                                     const void *bytes, size_t len, bool last, uint64_t timeout,
                                     size_t *written);

/* Waits for the next bytes, and never reads beyond the end of a message. `last`, which may be NULL,
 * gets whether they end one. So a message may be longer than any buffer. */
transom_status transom_channel_read(transom_channels *channels, transom_channel_client client,
                                    void *buffer, size_t len, uint64_t timeout, size_t *received,
                                    bool *last);

/* Gives a conversation up: later calls fail, and once it is closed the program sees a failure. */
transom_status transom_channel_abort(transom_channels *channels, transom_channel_client client);

/* Frees a client's place, also after its conversation is over. The program gets all whole messages.
 * Later calls with this id give TRANSOM_UNKNOWN_PEER. */
transom_status transom_channel_close_client(transom_channels *channels,
                                            transom_channel_client client);

/* ---- The link ---- */

/* For one loop that serves many clients with timeouts of 0: sleeps until those calls are worth
 * repeating, or for `timeout`. `seen` is that loop's own, starts as 0, and is the library's to change. */
transom_status transom_channels_wait(transom_channels *channels, uint32_t *seen, uint64_t timeout);

/* Keeps a heartbeat. Call it at least once in each `period`, with the same numbers. If the host's
 * stands still for `patience`, the session ends; 0 is for ever. It needs the clock. */
transom_status transom_channels_beat(transom_channels *channels, uint64_t period, uint64_t patience);

/* Ends every conversation, and then acts as transom_close. TRANSOM_IN_USE while another call waits. */
transom_status transom_channels_close_window(transom_channels *channels, uint64_t timeout);

#ifdef __cplusplus
}
#endif

#endif
