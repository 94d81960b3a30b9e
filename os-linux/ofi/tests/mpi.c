/* An ordinary MPI program that checks all that it receives. "one-sided" adds those calls, and
 * "dynamic" after it such a window. "limits FILE" replaces all by the longest backlogs, and "neighbours"
 * by one message between each two ranks. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LONGEST (4 << 20)
#define CHECK(condition) check(condition, #condition, __LINE__)

static int rank, ranks, next, previous;
static unsigned char out[LONGEST + 1], in[LONGEST + 1];

static void check(int holds, const char *text, int line)
{
    if (!holds) {
        fprintf(stderr, "rank %d, line %d: %s does not hold\n", rank, line, text);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static unsigned char byte(int at, int len, int sender)
{
    return (unsigned char)((unsigned)(at + len + 7 * sender) * 2654435761u >> 13);
}

static void fill(int len)
{
    for (int at = 0; at < len; at++)
        out[at] = byte(at, len, rank);
}

static void verify(const unsigned char *bytes, int len, int sender)
{
    int wrong = 0;
    for (int at = 0; at < len; at++)
        wrong += bytes[at] != byte(at, len, sender);
    CHECK(wrong == 0);
}

static int length(MPI_Status *status)
{
    int len;
    MPI_Get_count(status, MPI_BYTE, &len);
    return len;
}

/* Round the ring: expected, unexpected and probed, claimed, and synchronous from any source. */
static void point_to_point(int len, int style)
{
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    fill(len);
    if (style == 0) {
        MPI_Irecv(in, len, MPI_BYTE, previous, style, MPI_COMM_WORLD, &request);
        MPI_Send(out, len, MPI_BYTE, next, style, MPI_COMM_WORLD);
        MPI_Wait(&request, &status);
    } else if (style == 1) {
        MPI_Isend(out, len, MPI_BYTE, next, style, MPI_COMM_WORLD, &request);
        MPI_Probe(previous, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        CHECK(length(&status) == len && status.MPI_TAG == style);
        MPI_Recv(in, len, MPI_BYTE, previous, style, MPI_COMM_WORLD, &status);
    } else if (style == 2) {
        MPI_Isend(out, len, MPI_BYTE, next, style, MPI_COMM_WORLD, &request);
        MPI_Mprobe(MPI_ANY_SOURCE, style, MPI_COMM_WORLD, &message, &status);
        MPI_Mrecv(in, length(&status), MPI_BYTE, &message, &status);
    } else {
        MPI_Issend(out, len, MPI_BYTE, next, style, MPI_COMM_WORLD, &request);
        MPI_Recv(in, len, MPI_BYTE, MPI_ANY_SOURCE, style, MPI_COMM_WORLD, &status);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(length(&status) == len && status.MPI_SOURCE == previous);
    verify(in, len, previous);
}

static void flood_and_cancel(void)
{
    enum { COUNT = 5000 };
    for (int i = 0; i < COUNT; i++)
        MPI_Send(&i, 1, MPI_INT, next, i % 2, MPI_COMM_WORLD);
    for (int tag = 1, value; tag >= 0; tag--) {
        for (int i = tag; i < COUNT; i += 2) {
            MPI_Recv(&value, 1, MPI_INT, previous, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(value == i);
        }
    }
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    MPI_Irecv(in, 1, MPI_BYTE, previous, 99, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

static void collectives(int count)
{
    int *mine = malloc(sizeof(int) * count * ranks), *all = malloc(sizeof(int) * count * ranks);
    for (int i = 0; i < count * ranks; i++)
        mine[i] = i + rank;
    MPI_Allreduce(mine, all, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++)
        CHECK(all[i] == ranks * i + ranks * (ranks - 1) / 2);
    MPI_Allgather(mine, count, MPI_INT, all, count, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < count * ranks; i++)
        CHECK(all[i] == i % count + i / count);
    MPI_Alltoall(mine, count, MPI_INT, all, count, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < count * ranks; i++)
        CHECK(all[i] == rank * count + i % count + i / count);
    MPI_Bcast(mine, count, MPI_INT, ranks - 1, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++)
        CHECK(mine[i] == i + ranks - 1);
    MPI_Barrier(MPI_COMM_WORLD);
    free(mine);
    free(all);
}

static void put_and_get(void)
{
    static unsigned char memory[LONGEST];
    MPI_Win window;
    MPI_Win_create(memory, LONGEST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int len = 1; len <= LONGEST; len *= 4) {
        fill(len);
        MPI_Win_fence(0, window);
        MPI_Put(out, len, MPI_BYTE, next, 0, len, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        verify(memory, len, previous);
        MPI_Get(in, len, MPI_BYTE, next, 0, len, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        verify(in, len, rank);
    }
    MPI_Win_free(&window);
}

/* MPICH registers all addresses for such a window. */
static void dynamic_window(void)
{
    int memory = -1;
    MPI_Aint mine, theirs;
    MPI_Win window;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, &memory, sizeof memory);
    MPI_Get_address(&memory, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, next, theirs, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(memory == previous);
    MPI_Win_detach(window, &memory);
    MPI_Win_free(&window);
}

static void atomics(void)
{
    enum { ROUNDS = 50 };
    int64_t memory[3] = {0, 0, -1}, one = 1, last = -1, former, mine = rank, nobody = -1;
    MPI_Win window;
    MPI_Win_create(memory, sizeof memory, sizeof one, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, window);
        MPI_Fetch_and_op(&one, &former, MPI_INT64_T, 0, 1, MPI_SUM, window);
        MPI_Win_flush(0, window);
        CHECK(former > last);
        last = former;
    }
    /* Open MPI 4.1 crashes in its own code if a rank does this to itself. */
    if (rank != 0)
        MPI_Compare_and_swap(&mine, &nobody, &former, MPI_INT64_T, 0, 2, window);
    MPI_Win_unlock_all(window);
    int winners = former == nobody;
    MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Win_free(&window);
    CHECK(winners == 1);
    CHECK(rank != 0 || (memory[0] == ROUNDS * ranks && memory[1] == ROUNDS * ranks));
}

/* All on one side are open before a barrier, and the other side begins only after it. */
static void backlog(int count, int len, int receives_first)
{
    MPI_Request *requests = malloc(sizeof *requests * count);
    int early = rank == receives_first;
    fill(len);
    for (int phase = 0; phase < 2; phase++) {
        for (int i = 0; i < count && rank < 2 && early != phase; i++) {
            if (rank == 0)
                MPI_Isend(out, len, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(in, len, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
        }
        if (phase == 0)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int i = 0; i < count && rank < 2; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    if (rank == 1)
        verify(in, len, 0);
    free(requests);
}

/* The receiver makes no call until a file says that all the sends have begun. */
static void sends_to_a_busy_rank(const char *file, int len)
{
    enum { COUNT = 1000 };
    MPI_Request requests[COUNT];
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        for (int i = 0; i < COUNT; i++)
            MPI_Isend(out, len, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        CHECK(fclose(fopen(file, "w")) == 0);
        for (int i = 0; i < COUNT; i++)
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        while (unlink(file) != 0)
            usleep(1000);
        for (int i = 0; i < COUNT; i++)
            MPI_Recv(in, len, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    if (argc > 1 && !strcmp(argv[1], "neighbours")) {
        for (int step = 0, got; step < ranks; step++) {
            int from = (rank + ranks - step) % ranks;
            MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % ranks, 0, &got, 1, MPI_INT, from, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(got == from);
        }
        return MPI_Finalize();
    }
    if (argc > 2 && !strcmp(argv[1], "limits")) {
        sends_to_a_busy_rank(argv[2], 8);
        sends_to_a_busy_rank(argv[2], 4096);
        backlog(66000, 8, 1);
        backlog(66000, 8200, 0);
        backlog(64000, 8192, 0);
        return MPI_Finalize();
    }
    for (int power = 1; power <= LONGEST; power *= 2)
        for (int style = 0; style < 4; style++)
            for (int len = power - 1; len <= power + 1; len++)
                point_to_point(len, style);
    flood_and_cancel();
    for (int count = 1; count <= 1 << 18; count *= 8)
        collectives(count);
    if (argc > 1) {
        put_and_get();
        atomics();
    }
    if (argc > 2)
        dynamic_window();
    MPI_Finalize();
    return 0;
}
