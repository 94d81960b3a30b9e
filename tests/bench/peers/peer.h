// What a peer's driver exports. Each is a shared library, which both processes of the comparison load.
#ifndef PEER_H
#define PEER_H

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    // The most operations that are posted at a time, and messages that are sent before an answer.
    WINDOW = 64,
    // The most bytes that the two processes can swap.
    SWAP_SIZE = 4096,
    TAG = 0x7261,
};

// Gives the other process `len` bytes, and writes SWAP_SIZE of the other's. Both must call it.
typedef void swap_fn(const void *own, size_t len, void *other);

void peer_open(int side, swap_fn *swap);
void peer_close(void);
// Lets the library finish what the other side may still wait for.
void peer_progress(void);

// Each returns once its buffer is free. A message fills the receiver's buffer exactly.
void peer_send(const void *message, size_t len);
void peer_recv(void *buffer, size_t len);

// Optional: operations that go on until `peer_wait` for their slot, which is below WINDOW.
void peer_post_send(size_t slot, const void *message, size_t len);
void peer_post_recv(size_t slot, void *buffer, size_t len);
void peer_wait(size_t slot);

// Optional: no message is longer than `size` from now on, and `window` go before each answer.
void peer_prepare(size_t size, size_t window);

// Optional: a message of which only the first and the last 8 bytes are written and read, in place.
void peer_send_view(const void *message, size_t len);
void peer_recv_view(void *buffer, size_t len);

#define REQUIRE(holds)                                                                             \
    do {                                                                                           \
        if (!(holds)) {                                                                            \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #holds);                    \
            _Exit(1);                                                                              \
        }                                                                                          \
    } while (0)

#endif
