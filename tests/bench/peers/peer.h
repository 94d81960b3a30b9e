// What a peer's driver exports. Each is a shared library, which all processes of the comparison load.
#ifndef PEER_H
#define PEER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    // The most operations that are posted at a time.
    WINDOW = 64,
    MAX_LINKS = 64,
    ADDRESS_SIZE = 4096,
    TAG = 0x7261,
    // How many receives or messages burden a port.
    BURDEN = 1000,
};

// The tag of each of those.
#define OTHER_TAG(index) (((index) + 1) << 16)

// What one figure will ask of a port.
struct plan {
    // The length of the figure's messages, and of its own, which may be shorter answers.
    size_t size, sends;
    // The most links that any port gets, and messages under way on one.
    size_t links, backlog;
    size_t rank;
};

enum burden {
    // Receives for other tags.
    POSTED,
    // Receives with a mask, for another peer.
    MASKED,
    // Messages with other tags, sent on the first link and never asked for.
    STORED,
};

struct port;

// Makes a port, and writes what others need in order to link with it.
struct port *peer_open(const struct plan *plan, char address[ADDRESS_SIZE]);
// Both ends call this at once. A port's links are numbered from 0.
void peer_link(struct port *port, const char address[ADDRESS_SIZE]);
void peer_close(struct port *port);
// Lets the library finish what another process may still wait for.
void peer_progress(struct port *port);

// Each returns once its buffer is free. A message, from any link, fills the receiver's buffer exactly.
void peer_send(struct port *port, size_t link, const void *message, size_t len);
void peer_recv(struct port *port, void *buffer, size_t len);

// Optional: operations on the first link, which go on until `peer_wait` for their slot.
void peer_post_send(struct port *port, size_t slot, const void *message, size_t len);
void peer_post_recv(struct port *port, size_t slot, void *buffer, size_t len);
void peer_wait(struct port *port, size_t slot);

// Optional: a message of which only the first and the last 8 bytes are written and read, in place.
void peer_send_view(struct port *port, size_t link, const void *message, size_t len);
void peer_recv_view(struct port *port, void *buffer, size_t len);

// Optional.
void peer_burden(struct port *port, enum burden burden);

// Optional: all processes have closed their last port.
void peer_end(void);

#define REQUIRE(holds)                                                                             \
    do {                                                                                           \
        if (!(holds)) {                                                                            \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #holds);                    \
            _Exit(1);                                                                              \
        }                                                                                          \
    } while (0)

#endif
