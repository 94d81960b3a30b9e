/* What all ranks of a job do together. For each kind of traffic and size it prints a label, and the
 * nanoseconds for one round. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "median.h"

#define LONGEST (1 << 20)
#define BURST 16
#define TURNS 7
/* The seconds that a turn should take. */
#define TURN 0.004

static int rank, ranks;
static char *out, *in;

static void allreduce(int len)
{
    MPI_Allreduce(out, in, len / (int)sizeof(long), MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
}

static void alltoall(int len)
{
    MPI_Alltoall(out, len, MPI_BYTE, in, len, MPI_BYTE, MPI_COMM_WORLD);
}

/* Each rank writes its two borders anew, and swaps them with its neighbours in a ring. */
static void halo(int len)
{
    MPI_Request requests[4];
    int neighbours[2] = {(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    memset(out, in[0] + 1, 2 * (size_t)len);
    for (int side = 0; side < 2; side++) {
        int other = neighbours[side];
        MPI_Irecv(in + side * len, len, MPI_BYTE, other, !side, MPI_COMM_WORLD, &requests[side]);
        MPI_Isend(out + side * len, len, MPI_BYTE, other, side, MPI_COMM_WORLD, &requests[2 + side]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/* Each rank sends a burst to the first, which receives from any. Most are unexpected. */
static void gather(int len)
{
    for (int i = 0; i < BURST * (rank == 0 ? ranks - 1 : 1); i++) {
        if (rank == 0)
            MPI_Recv(in, len, MPI_BYTE, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(out, len, MPI_BYTE, 0, 2, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The seconds that the slowest rank takes for each of so many rounds. */
static double turn(void (*round)(int), int len, int rounds)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < rounds; i++)
        round(len);
    double took = (MPI_Wtime() - start) / rounds;
    MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return took;
}

/* The median of the turns, after as many for a warm-up. */
static void measure(const char *name, void (*round)(int), int len)
{
    double times[TURNS], took = TURN;
    for (int i = 0; i < 2 * TURNS; i++)
        times[i % TURNS] = took = turn(round, len, 1 + (int)(TURN / took));
    if (rank == 0)
        printf("%s:%d %f\n", name, len, median(times, TURNS) * 1e9);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    size_t room = (size_t)(ranks + 1) * LONGEST;
    out = memset(aligned_alloc(4096, room), 1, room);
    in = memset(aligned_alloc(4096, room), 0, room);
    const int sizes[] = {8, 2048, 32 << 10, LONGEST};
    for (int i = 0; i < 4; i++) measure("Allreduce", allreduce, sizes[i]);
    for (int i = 0; i < 4; i++) measure("Alltoall", alltoall, sizes[i]);
    for (int i = 0; i < 4; i++) measure("Halo", halo, sizes[i]);
    for (int i = 0; i < 3; i++) measure("Gather", gather, sizes[i]);
    return MPI_Finalize();
}
