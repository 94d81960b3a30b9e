// MPI's point-to-point calls. `mpirun` chooses the transport, and aborts on any error. A port is a
// communicator, so each process opens the same number of them.
#include <mpi.h>
#include <string.h>

#include "peer.h"

// Up to here MPI_Send never waits for the receiver, and needs no request.
enum { IMMEDIATE = 256 };

struct port {
    MPI_Comm all;
    int rank, source, links[MAX_LINKS], link_count;
    MPI_Request requests[WINDOW], burdens[BURDEN];
    uint64_t unused;
    int posted, stored;
};

struct port *peer_open(const struct plan *plan, char address[ADDRESS_SIZE]) {
    int started;
    MPI_Initialized(&started);
    if (!started) MPI_Init(NULL, NULL);
    struct port *port = calloc(1, sizeof *port);
    REQUIRE(port);
    MPI_Comm_dup(MPI_COMM_WORLD, &port->all);
    MPI_Comm_rank(port->all, &port->rank);
    REQUIRE((size_t)port->rank == plan->rank);
    memcpy(address, &port->rank, sizeof port->rank);
    return port;
}

void peer_link(struct port *port, const char address[ADDRESS_SIZE]) {
    memcpy(&port->links[port->link_count++], address, sizeof *port->links);
    port->source = port->link_count == 1 ? port->links[0] : MPI_ANY_SOURCE;
}

// MPI's only mask is the one for all tags, and the only other peer is this rank itself.
void peer_burden(struct port *port, enum burden burden) {
    for (int index = 0; index < BURDEN; index++) {
        int rank = burden == MASKED ? port->rank : port->source;
        int tag = burden == MASKED ? MPI_ANY_TAG : OTHER_TAG(index);
        if (burden == STORED) {
            MPI_Send(&port->unused, 8, MPI_BYTE, rank, tag, port->all);
            port->stored++;
        } else {
            MPI_Irecv(&port->unused, 8, MPI_BYTE, rank, tag, port->all, &port->burdens[port->posted++]);
        }
    }
}

void peer_close(struct port *port) {
    while (port->stored--) {
        MPI_Recv(&port->unused, 8, MPI_BYTE, port->source, MPI_ANY_TAG, port->all, MPI_STATUS_IGNORE);
    }
    while (port->posted--) {
        MPI_Cancel(&port->burdens[port->posted]);
        MPI_Wait(&port->burdens[port->posted], MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&port->all);
    free(port);
}

void peer_end(void) { MPI_Finalize(); }

// A probe on the port's own communicator would walk its stored messages.
void peer_progress(struct port *port) {
    (void)port;
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

void peer_send(struct port *port, size_t link, const void *message, size_t len) {
    MPI_Send(message, (int)len, MPI_BYTE, port->links[link], TAG, port->all);
}

void peer_recv(struct port *port, void *buffer, size_t len) {
    MPI_Recv(buffer, (int)len, MPI_BYTE, port->source, TAG, port->all, MPI_STATUS_IGNORE);
}

void peer_post_send(struct port *port, size_t slot, const void *message, size_t len) {
    if (len <= IMMEDIATE) {
        port->requests[slot] = MPI_REQUEST_NULL;
        peer_send(port, 0, message, len);
    } else {
        MPI_Isend(message, (int)len, MPI_BYTE, port->source, TAG, port->all, &port->requests[slot]);
    }
}

void peer_post_recv(struct port *port, size_t slot, void *buffer, size_t len) {
    MPI_Irecv(buffer, (int)len, MPI_BYTE, port->source, TAG, port->all, &port->requests[slot]);
}

void peer_wait(struct port *port, size_t slot) {
    if (port->requests[slot] != MPI_REQUEST_NULL) MPI_Wait(&port->requests[slot], MPI_STATUS_IGNORE);
}
