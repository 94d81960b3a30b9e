// MPI's point-to-point calls. `mpirun` chooses the transport, and aborts on any error.
#include <mpi.h>

#include "peer.h"

// Up to here MPI_Send never waits for the receiver, and needs no request.
enum { IMMEDIATE = 256 };

static int other;
static MPI_Request requests[WINDOW];

void peer_open(int side, swap_fn *swap) {
    (void)swap;
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    REQUIRE(rank == side);
    other = !side;
}

void peer_close(void) { MPI_Finalize(); }

void peer_progress(void) {
    int found;
    MPI_Iprobe(other, TAG + 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

void peer_send(const void *message, size_t len) {
    MPI_Send(message, (int)len, MPI_BYTE, other, TAG, MPI_COMM_WORLD);
}

void peer_recv(void *buffer, size_t len) {
    MPI_Recv(buffer, (int)len, MPI_BYTE, other, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void peer_post_send(size_t slot, const void *message, size_t len) {
    if (len <= IMMEDIATE) {
        requests[slot] = MPI_REQUEST_NULL;
        peer_send(message, len);
    } else {
        MPI_Isend(message, (int)len, MPI_BYTE, other, TAG, MPI_COMM_WORLD, &requests[slot]);
    }
}

void peer_post_recv(size_t slot, void *buffer, size_t len) {
    MPI_Irecv(buffer, (int)len, MPI_BYTE, other, TAG, MPI_COMM_WORLD, &requests[slot]);
}

void peer_wait(size_t slot) {
    if (requests[slot] != MPI_REQUEST_NULL) MPI_Wait(&requests[slot], MPI_STATUS_IGNORE);
}
