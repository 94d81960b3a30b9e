/* Blocking calls, descriptors and threads. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <time.h>

#include "support.h"

#define ROUNDS 300
#define THREADS 3

static struct node *a, *b;
static struct fi_cq_tagged_entry entry;

static pthread_t start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, run, argument));
    return thread;
}

static void *read_for_ever(void *unused)
{
    (void)unused;
    return CONTEXT(fi_cq_sread(b->cq, &entry, 1, NULL, -1));
}

static void *count_to(void *threshold)
{
    return CONTEXT(fi_cntr_wait(b->counter, (uintptr_t)threshold, -1));
}

static intptr_t join(pthread_t thread)
{
    void *result;
    OK(pthread_join(thread, &result));
    return (intptr_t)result;
}

TEST(sleepers_use_no_processor_and_wake_for_a_message)
{
    open_pair(&a, &b, (struct options){.wait = FI_WAIT_UNSPEC, .counted = FI_RECV});
    POST(fi_recv(b->ep, NULL, 0, NULL, 0, CONTEXT(1)));
    progress();
    clock_t before = clock();
    pthread_t reader = start(read_for_ever, NULL), counter = start(count_to, CONTEXT(1));
    usleep(500000);
    CHECK(clock() - before < CLOCKS_PER_SEC / 20);
    OK(fi_inject(a->ep, "", 0, 0));
    EQ(join(reader), 1);
    OK(join(counter));
    EQ(entry.op_context, 1);
}

LOCAL_TEST(another_thread_can_end_a_sleep)
{
    open_pair(&a, &b, (struct options){.wait = FI_WAIT_UNSPEC});
    pthread_t reader = start(read_for_ever, NULL);
    usleep(20000);
    OK(fi_cq_signal(b->cq));
    EQ(join(reader), -FI_EAGAIN);

    reader = start(read_for_ever, NULL);
    usleep(20000);
    OK(fi_send(b->ep, "", 0, NULL, 0, NULL));
    EQ(join(reader), 1);

    pthread_t low = start(count_to, CONTEXT(1)), high = start(count_to, CONTEXT(2));
    usleep(20000);
    OK(fi_cntr_add(b->counter, 1));
    OK(join(low));
    OK(fi_cntr_set(b->counter, 2));
    OK(join(high));
}

TEST(a_wait_on_a_counter_ends_for_an_error_that_came_in_the_background)
{
    open_pair(&a, &b, (struct options){.counted = FI_WRITE});
    OK(fi_inject_atomic(a->ep, &(long){1}, 1, 0, 0, 404, FI_INT64, FI_SUM));
    for (int i = 0; i < 300; i++, usleep(1000))
        fi_cq_read(b->cq, NULL, 0);
    int code;
    while ((code = fi_cntr_wait(a->counter, 1, 10)) == -FI_ETIMEDOUT)
        fi_cq_read(b->cq, NULL, 0);
    EQ(code, -FI_EAVAIL);
    EQ(fi_cntr_wait(a->counter, 1, 10), -FI_ETIMEDOUT);

    /* One that the queue has told of ends no later wait. */
    OK(fi_atomic(a->ep, &(long){1}, 1, NULL, 0, 0, 404, FI_INT64, FI_SUM, CONTEXT(1)));
    for (int i = 0; i < 300; i++, usleep(1000))
        fi_cq_read(b->cq, NULL, 0);
    while (failure(a).op_context != CONTEXT(1))
        continue;
    EQ(fi_cntr_wait(a->counter, 1, 10), -FI_ETIMEDOUT);
}

static void ignore(int number)
{
    (void)number;
}

TEST(a_signal_handler_ends_a_blocking_read)
{
    b = open_node((struct options){.wait = FI_WAIT_UNSPEC});
    OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL));
    OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL));
    time_t before = time(NULL);
    EQ(fi_cq_sread(b->cq, &entry, 1, NULL, 30000), -FI_EAGAIN);
    CHECK(time(NULL) - before < 20);
}

static void *echo(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        OK(fi_recv(b->ep, NULL, 0, NULL, 0, NULL));
        EQ(fi_cq_sread(b->cq, &entry, 1, NULL, -1), 1);
        usleep(i % 3 * 100);
        OK(fi_inject(b->ep, "", 0, 0));
    }
    return unused;
}

LOCAL_TEST(a_descriptor_becomes_readable_after_trywait)
{
    open_pair(&a, &b, (struct options){.wait = FI_WAIT_FD});
    struct pollfd ready = {.events = POLLIN};
    struct fid *waited = &a->cq->fid;
    OK(fi_control(waited, FI_GETWAIT, &ready.fd));
    pthread_t other = start(echo, NULL);
    int sleeps = 0;
    for (int i = 0; i < ROUNDS; i++) {
        OK(fi_recv(a->ep, NULL, 0, NULL, 0, NULL));
        OK(fi_inject(a->ep, "", 0, 0));
        while (fi_cq_read(a->cq, &(struct fi_cq_tagged_entry){0}, 1) != 1)
            if (fi_trywait(a->fabric, &waited, 1) == 0)
                sleeps += poll(&ready, 1, -1);
    }
    join(other);
    CHECK(sleeps < 20 * ROUNDS);

    while (fi_trywait(a->fabric, &waited, 1) != 0)
        continue;
    OK(fi_send(a->ep, "", 0, NULL, 0, NULL));
    EQ(poll(&ready, 1, 0), 1);
    EQ(fi_trywait(a->fabric, &waited, 1), -FI_EAGAIN);
}

static int received[THREADS][ROUNDS];

/* Sends and receives on a tag of its own, and takes whichever completions come. */
static void *exchange(void *tag)
{
    for (int i = 0; i < ROUNDS; i++) {
        int *in = &received[(uintptr_t)tag][i];
        OK(fi_trecv(b->ep, in, sizeof *in, NULL, 0, (uintptr_t)tag, 0, NULL));
        POST(fi_tinject(a->ep, &i, sizeof i, 0, (uintptr_t)tag));
        EQ(fi_cq_sread(b->cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, -1), 1);
    }
    return NULL;
}

TEST(threads_share_endpoints_and_queues)
{
    open_pair(&a, &b, (struct options){.wait = FI_WAIT_UNSPEC});
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start(exchange, CONTEXT(i));
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    for (int i = 0; i < THREADS * ROUNDS; i++)
        EQ(received[i / ROUNDS][i % ROUNDS], i % ROUNDS);
}

static atomic_bool registered;

/* Each registration moves all the others in a sorted table, which a write searches. */
static void *register_downwards(void *memory)
{
    for (uint64_t key = 10 * ROUNDS; key > 0; key--)
        OK(fi_mr_reg(a->domain, memory, 1, FI_REMOTE_READ, 0, key, 0, &(struct fid_mr *){0}, NULL));
    registered = true;
    return NULL;
}

TEST(control_calls_may_overlap_the_data_calls_of_a_serial_domain)
{
    a = open_node((struct options){.threading = FI_THREAD_DOMAIN});
    fi_addr_t itself = insert(a, a->address);
    int target, key = 1 << 20;
    OK(fi_mr_reg(a->domain, &target, sizeof target, FI_REMOTE_WRITE, 0, key, 0,
                 &(struct fid_mr *){0}, NULL));
    pthread_t other = start(register_downwards, "");
    for (int i = 0; !registered; i++) {
        POST(fi_write(a->ep, &i, sizeof i, NULL, itself, 0, key, NULL));
        success(a, NULL);
        EQ(target, i);
    }
    join(other);
}

static bool survived;

/* With a cancel pending, any cancellation point in the provider would end the process. */
static void *work_while_cancelled(void *unused)
{
    OK(pthread_cancel(pthread_self()));
    open_pair(&a, &b, (struct options){.wait = FI_WAIT_UNSPEC});
    char *sent = pattern(1 << 20, 1), *got = malloc(1 << 20);
    POST(fi_recv(b->ep, got, 1 << 20, NULL, FI_ADDR_UNSPEC, NULL));
    POST(fi_send(a->ep, sent, 1 << 20, NULL, 0, NULL));
    success(b, NULL);
    success(a, NULL);
    close_node(a);
    EQ(fi_cq_sread(b->cq, &entry, 1, NULL, 20), -FI_EAGAIN);
    close_node(b);
    survived = true;
    pthread_testcancel();
    return unused;
}

TEST(a_cancel_acts_only_after_the_call)
{
    /* libfabric itself reads files when it starts. */
    close_node(open_node((struct options){0}));
    EQ(join(start(work_while_cancelled, NULL)), (intptr_t)PTHREAD_CANCELED);
    CHECK(survived);
}
