// A second implementation of Transom's format: one plain link on a fixed window.
//
// It follows docs/format.md and shares only transom_layout.h with the Rust code. It is
// freestanding, touches shared memory in words alone, and never blocks.

#ifndef PEER_H
#define PEER_H

#include <stdbool.h>
#include <stddef.h>

#include "transom_layout.h"

#define PEER_MAX_BUFFERS 32

enum peer_status {
    PEER_OK,
    PEER_AGAIN,    // Call again, with the same arguments.
    PEER_WAIT,     // The same, but only once the doorbell has rung.
    PEER_RESET,    // The session has ended, and the message with it. The next call starts another.
    PEER_CLOSED,   // The other side has asked for the window. Make no more calls.
    PEER_TOO_LONG, // The message did not fit, and was dropped.
    PEER_REFUSED,  // The other side gave the message up.
    PEER_FAULT,    // The other side broke the format: see `fault`.
};

// Whole messages, by the way that they travelled.
struct peer_counts {
    uint32_t in_slot, in_buffer, streamed;
};

// What ends with a session.
struct peer_session {
    transom_header theirs;
    transom_report report;

    uint32_t sent, consumed, spent;
    uint32_t buffers_taken, buffers_freed, next_buffer;
    uint32_t buffer_slot[PEER_MAX_BUFFERS]; // The count of the slot that names each buffer.
    enum { SEND_IDLE, SEND_WANTED, SEND_STREAM, SEND_CONFIRM } send_state;
    uint32_t send_stamp;
    size_t send_done;

    uint32_t receive_stamp; // Of the open stream's START, or 0.
    uint64_t receive_length, receive_done;

    uint32_t rung_room;
};

struct peer {
    // The caller sets these, and zeroes the rest.
    volatile uint32_t *own;
    const volatile uint32_t *other;
    uint32_t own_size, other_size;
    transom_geometry geometry;
    void (*ring)(void);

    const char *fault;
    struct peer_counts sends, receives;
    uint32_t wants;

    enum { HELLO_START, HELLO_ECHO, HELLO_READY, HELLO_UP } state;
    uint32_t id, other_id;
    transom_header ours;
    struct peer_session session;
};

// Lays out this side's region. False if it does not fit or has too many buffers.
bool peer_init(struct peer *peer);

enum peer_status peer_send(struct peer *peer, const void *data, size_t length);

enum peer_status peer_receive(struct peer *peer, void *data, size_t capacity, size_t *length);

#endif
