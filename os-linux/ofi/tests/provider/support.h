/* The provider's tests are ordinary libfabric programs. Each runs in a process of its own. */
#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With FI_TRANSOM_NETWORK set, the tests send all their traffic through that network. */
enum way { LOCAL = 1, NETWORK = 2 };
void add_test(const char *name, void (*run)(void), enum way ways);
#define TEST_ON(ways, name)                                                                        \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { add_test(#name, name, ways); }     \
    static void name(void)
#define TEST(name) TEST_ON(LOCAL | NETWORK, name)
#define LOCAL_TEST(name) TEST_ON(LOCAL, name)
#define NETWORK_TEST(name) TEST_ON(NETWORK, name)

void check_equal(long long got, long long wanted, const char *text, const char *file, int line);
#define EQ(got, wanted) check_equal((long long)(got), (long long)(wanted), #got, __FILE__, __LINE__)
#define OK(call) EQ(call, 0)
#define CHECK(condition) EQ(!!(condition), 1)

/* Repeats a call for as long as it says to, with progress on every node. */
#define POST(call)                                                                                 \
    do {                                                                                           \
        ssize_t code;                                                                              \
        while ((code = (call)) == -FI_EAGAIN)                                                      \
            progress();                                                                            \
        check_equal(code, 0, #call, __FILE__, __LINE__);                                           \
    } while (0)

#define CONTEXT(number) ((void *)(uintptr_t)(number))
#define ADDRESS_LEN 64

struct options {
    const char *provider, *service;
    enum fi_cq_format format;
    enum fi_wait_obj wait;
    enum fi_threading threading;
    uint64_t caps, queue_flags, vector_flags, counted;
    int mr_mode;
    /* The version of the API. The default is that of the headers, whose records the tests use. */
    uint32_t version;
};

/* An endpoint with a domain of its own, and one queue for both directions. */
struct node {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_cntr *counter;
    struct fid_ep *ep;
    char address[ADDRESS_LEN];
};

struct fi_info *new_hints(void);
struct node *open_node(struct options options);
void close_node(struct node *node);
fi_addr_t insert(struct node *node, const char *address);
/* Two nodes, each of which has the other at address 0. */
void open_pair(struct node **a, struct node **b, struct options options);
void progress(void);
/* Wait, with progress on every node, for the next entry, which must be of that kind. */
struct fi_cq_tagged_entry success(struct node *node, fi_addr_t *source);
struct fi_cq_err_entry failure(struct node *node);
/* Checks that much progress brings no entry. */
void silence(struct node *node);
/* Keeps what goes to standard error from now on, and counts how often that has a text. */
void capture_notices(void);
int notices(const char *text);

/* Sets `ulimit -n` to 64, and opens all the descriptors that are left. */
void use_up_descriptors(void);
/* Moves this process to a network namespace of its own, which has only a loopback device. */
void isolate(void);

/* Bytes that differ for each seed, and nowhere repeat soon. */
char *pattern(size_t len, unsigned seed);
