// The C peer as a process: it answers each message with its bytes inverted.
//
//   echo FILE LINE SLOT_SIZE SLOT_COUNT BUFFER_SIZE BUFFER_COUNT
//
// The file is the window, of which it writes the second half. Standard input is a socket, and the
// doorbell in both directions. When the window is closed, it prints what it has counted.

#define _POSIX_C_SOURCE 200809L

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "peer.h"

static struct peer peer;
static uint8_t message[1 << 18];

static _Noreturn void die(const char *reason) {
    fprintf(stderr, "echo: %s\n", reason);
    exit(1);
}

// A full socket has rung already.
static void ring(void) { (void)send(STDIN_FILENO, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

// Whether the call that gave this status must be made again.
static bool is_unfinished(enum peer_status status) {
    char rings[256];
    if (status == PEER_FAULT) die(peer.fault);
    if (status == PEER_WAIT && recv(STDIN_FILENO, rings, sizeof rings, 0) <= 0)
        die("the other side has gone");
    return status == PEER_WAIT || status == PEER_AGAIN;
}

static void map_window(const char *path) {
    int file = open(path, O_RDWR);
    off_t size = lseek(file, 0, SEEK_END);
    if (size <= 0) die("cannot open the window");
    uint32_t *window = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (window == MAP_FAILED) die("cannot map the window");
    peer.own_size = peer.other_size = (uint32_t)size / 2;
    peer.other = window;
    peer.own = window + peer.other_size / 4;
}

static uint32_t number(const char *text) { return (uint32_t)strtoul(text, NULL, 0); }

static void print_counts(const char *name, struct peer_counts counts) {
    printf("%s %" PRIu32 " %" PRIu32 " %" PRIu32 "\n", name, counts.in_slot, counts.in_buffer,
           counts.streamed);
}

int main(int argc, char **argv) {
    if (argc != 7) die("it takes a file and the five numbers of a geometry");
    map_window(argv[1]);
    peer.geometry = (transom_geometry){number(argv[2]), number(argv[3]), number(argv[4]),
                                       number(argv[5]), number(argv[6])};
    peer.ring = ring;
    if (!peer_init(&peer)) die("the geometry does not fit");

    unsigned refused = 0;
    for (enum peer_status status = PEER_OK; status != PEER_CLOSED;) {
        size_t length = 0;
        do status = peer_receive(&peer, message, sizeof message, &length);
        while (is_unfinished(status));
        if (status != PEER_OK) continue;

        for (size_t i = 0; i < length; i++) message[i] ^= 0xff;
        do status = peer_send(&peer, message, length);
        while (is_unfinished(status));
        refused += status == PEER_REFUSED;
    }
    print_counts("received", peer.receives);
    print_counts("sent", peer.sends);
    printf("wants %" PRIu32 "\nrefused %u\nbits %zu\n", peer.wants, refused, 8 * sizeof(void *));
    return 0;
}
