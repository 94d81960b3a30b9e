/* Tagged latency and bandwidth between two pinned processes, over Transom and over shm.
 * Under tests/namespaces each is on a host of its own, and the other provider is FI_TRANSOM_NETWORK.
 *
 * Both stay open, and take short turns at each size, so that they meet the same conditions. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "median.h"

#define LONGEST (4 << 20)
#define INJECTED 4096
#define WINDOW 64
#define TURNS 15
#define SECONDS 120

struct side {
    struct fid_ep *ep;
    struct fid_cq *cq;
    fi_addr_t peer;
    size_t injected;
    int open;
};

enum test { LATENCY, ECHO, BANDWIDTH };

static int first, line;
/* As how many bytes a message counts, beside its own, for the length of a turn. */
static size_t overhead = 4096;
static char *pattern, *out, *in;

#define MUST(call) must(call, #call)
static void must(long code, const char *text)
{
    if (code < 0) {
        fprintf(stderr, "%s: %s\n", text, fi_strerror((int)-code));
        exit(1);
    }
}

static struct side open_side(const char *provider)
{
    struct side side = {0};
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    char mine[256] = {0}, theirs[256];
    hints->fabric_attr->prov_name = strdup(provider);
    hints->caps = FI_TAGGED;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
    MUST(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
    /* A provider itself, and not a layer on top of it. */
    while (info->next && strcmp(info->fabric_attr->prov_name, provider))
        info = info->next;
    side.injected = info->tx_attr->inject_size < INJECTED ? info->tx_attr->inject_size : INJECTED;
    MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
    MUST(fi_domain(fabric, info, &domain, NULL));
    MUST(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av, NULL));
    MUST(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &side.cq, NULL));
    MUST(fi_endpoint(domain, info, &side.ep, NULL));
    MUST(fi_ep_bind(side.ep, &av->fid, 0));
    MUST(fi_ep_bind(side.ep, &side.cq->fid, FI_TRANSMIT | FI_RECV));
    MUST(fi_enable(side.ep));
    MUST(fi_getname(&side.ep->fid, mine, &(size_t){sizeof mine}));
    MUST(write(line, mine, sizeof mine) == sizeof mine ? 0 : -FI_EIO);
    MUST(read(line, theirs, sizeof theirs) == sizeof theirs ? 0 : -FI_EIO);
    MUST(fi_av_insert(av, theirs, 1, &side.peer, 0, NULL) == 1 ? 0 : -FI_EINVAL);
    return side;
}

static void poll_once(struct side *side)
{
    struct fi_cq_tagged_entry entries[16];
    ssize_t count = fi_cq_read(side->cq, entries, 16);
    if (count != -FI_EAGAIN) {
        MUST(count);
        side->open -= (int)count;
    }
}

static void finish(struct side *side)
{
    while (side->open > 0)
        poll_once(side);
}

static void post_send(struct side *side, size_t len)
{
    int inject = len <= side->injected;
    ssize_t code;
    while ((code = inject ? fi_tinject(side->ep, out, len, side->peer, 1)
                          : fi_tsend(side->ep, out, len, NULL, side->peer, 1, NULL)) == -FI_EAGAIN)
        poll_once(side);
    MUST(code);
    side->open += !inject;
}

static void post_receive(struct side *side, size_t len)
{
    MUST(fi_trecv(side->ep, in, len, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
    side->open++;
}

/* One message each way, or a window of them one way and an empty answer. */
static void round_trip(struct side *side, size_t len, enum test test)
{
    size_t answer = test == BANDWIDTH ? 0 : len;
    if (first && test == ECHO)
        memcpy(out, in, len);
    for (int i = 0; i < (test == BANDWIDTH ? WINDOW : 1); i++)
        first ? post_send(side, len) : post_receive(side, len);
    if (first)
        post_receive(side, answer);
    finish(side);
    if (!first && test == ECHO)
        memcpy(out, in, len);
    if (!first)
        post_send(side, answer);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* Nanoseconds for one message. */
static double measure(struct side *side, size_t len, enum test test)
{
    int messages = test == BANDWIDTH ? WINDOW : 2;
    int rounds = 1 + (int)((16 << 20) / (len + overhead)) / messages;
    first && test == ECHO ? memcpy(in, pattern, len) : memset(in, 0, len);
    round_trip(side, len, test);
    double start = now();
    for (int i = 0; i < rounds; i++)
        round_trip(side, len, test);
    double time = now() - start;
    finish(side);
    MUST((first && test == BANDWIDTH) || !memcmp(in, pattern, len) ? 0 : -FI_ECRC);
    return time / rounds / messages;
}

static void compare(struct side sides[2], size_t len, enum test test)
{
    double times[2][TURNS], ratios[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        for (int i = 0; i < 2; i++)
            times[i][turn] = measure(&sides[i], len, test);
        ratios[turn] = times[1][turn] / times[0][turn];
    }
    for (int i = 0; i < 2; i++)
        printf(test == BANDWIDTH ? " %.3f |" : " %.0f |",
               test == BANDWIDTH ? (double)len / median(times[i], TURNS) : median(times[i], TURNS));
    printf(" %.2f |", median(ratios, TURNS));
}

/* To the first or the second of the processors that it may use. */
static void pin(void)
{
    cpu_set_t allowed, one;
    CPU_ZERO(&one);
    MUST(sched_getaffinity(0, sizeof allowed, &allowed));
    for (int cpu = 0, skip = !first; cpu < CPU_SETSIZE && !CPU_COUNT(&one); cpu++)
        if (CPU_ISSET(cpu, &allowed) && skip-- == 0)
            CPU_SET(cpu, &one);
    MUST(sched_setaffinity(0, sizeof one, &one) == 0 ? 0 : -FI_ENODEV);
}

static void print_row(struct side sides[2], size_t len)
{
    MUST(len <= LONGEST ? 0 : -FI_EMSGSIZE);
    int shift = len == 0 || len % 1024 ? 0 : len % (1 << 20) ? 10 : 20;
    printf("| %zu %s |", len >> shift, (const char *[]){"B", "KiB", "MiB"}[shift / 10]);
    for (enum test test = LATENCY; test <= BANDWIDTH; test++)
        compare(sides, len, test);
    putchar('\n');
    fflush(stdout);
}

/* The arguments are the sizes. Without any, it takes each power of two. */
int main(int argc, char **argv)
{
    int ends[2], status = 0;
    MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    first = fork() != 0;
    line = ends[first];
    alarm(SECONDS);
    pin();
    const char *other = "shm", *second_host = getenv("SECOND_HOST");
    if (second_host) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%s/ns/net", second_host);
        MUST(first || setns(open(path, O_RDONLY), CLONE_NEWNET) == 0 ? 0 : -FI_ENODEV);
        other = getenv("FI_TRANSOM_NETWORK");
        overhead = 1 << 16;
    }
    MUST(first || freopen("/dev/null", "w", stdout) ? 0 : -FI_EIO);
    pattern = malloc(LONGEST);
    out = aligned_alloc(4096, LONGEST);
    in = aligned_alloc(4096, LONGEST);
    for (unsigned i = 0; i < LONGEST; i++)
        out[i] = pattern[i] = (char)(i * 2654435761u >> 13 | 1);
    struct side sides[] = {open_side("transom"), open_side(other)};
    printf("libfabric %u.%u\n\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
    printf("| Size | Latency, ns | %1$s | Speed-up | Echo, ns | %1$s | Speed-up "
           "| Bandwidth, GB/s | %1$s | Speed-up |\n", other);
    puts("|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (size_t len = 8; argc == 1 && len <= LONGEST; len *= 2)
        print_row(sides, len);
    for (int i = 1; i < argc; i++)
        print_row(sides, strtoul(argv[i], NULL, 0));
    for (int i = 0; i < 2; i++)
        MUST(fi_close(&sides[i].ep->fid));
    if (first)
        wait(&status);
    return status != 0;
}
