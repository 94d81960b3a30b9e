/* Latency and rate between two ranks. For each size it prints the nanoseconds for one message in a
 * ping-pong, and in windows of 64 that are each answered by an empty message. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "median.h"

#define LONGEST (4 << 20)
#define WINDOW 64
#define TURNS 15
/* Where one round is longer than a turn should be. */
#define FEW_TURNS 3

static int rank;
static char *out, *in;

static void ping_pong(int len)
{
    if (rank == 0)
        MPI_Send(out, len, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(in, len, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(out, len, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void window(int len)
{
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        if (rank == 0)
            MPI_Isend(out, len, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(in, len, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, statuses);
    if (rank == 0)
        MPI_Recv(in, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(out, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

/* The median of the turns, after as many for a warm-up. */
static double measure(void (*round)(int), int len, int messages)
{
    int rounds = 1 + (4 << 20) / (len + 2048) / messages;
    int turns = (long)len * messages > 2 * LONGEST ? FEW_TURNS : TURNS;
    double times[TURNS];
    for (int turn = 0; turn < 2 * turns; turn++) {
        double start = MPI_Wtime();
        for (int i = 0; i < rounds; i++)
            round(len);
        times[turn % turns] = (MPI_Wtime() - start) * 1e9 / rounds / messages;
    }
    return median(times, (size_t)turns);
}

/* The arguments are the sizes. */
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    out = memset(aligned_alloc(4096, LONGEST), 1, LONGEST);
    in = memset(aligned_alloc(4096, LONGEST), 0, LONGEST);
    for (int i = 1; i < argc; i++) {
        int len = atoi(argv[i]);
        if (len < 0 || len > LONGEST) {
            fprintf(stderr, "%s is not a size from 0 to %d\n", argv[i], LONGEST);
            MPI_Abort(MPI_COMM_WORLD, 2);
        }
        double latency = measure(ping_pong, len, 2), gap = measure(window, len, WINDOW);
        if (rank == 0)
            printf("%d %f %f\n", len, latency, gap);
    }
    return MPI_Finalize();
}
