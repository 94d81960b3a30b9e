#define _GNU_SOURCE
#include "support.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define MAX_NODES 400

static struct node *nodes[MAX_NODES];
static int node_count;

static int errors = STDERR_FILENO;

void check_equal(long long got, long long wanted, const char *text, const char *file, int line)
{
    if (got != wanted) {
        dprintf(errors, "%s:%d: %s is %lld, not %lld\n", file, line, text, got, wanted);
        _exit(1);
    }
}

struct fi_info *new_hints(void)
{
    struct fi_info *hints = fi_allocinfo();
    hints->fabric_attr->prov_name = strdup("transom");
    return hints;
}

struct node *open_node(struct options options)
{
    struct node *node = calloc(1, sizeof *node);
    struct fi_info *hints = new_hints();
    hints->caps = options.caps;
    hints->domain_attr->mr_mode = options.mr_mode;
    hints->domain_attr->threading = options.threading;
    if (options.provider) {
        hints->fabric_attr->prov_name = strdup(options.provider);
        hints->ep_attr->type = FI_EP_RDM;
        hints->caps = FI_MSG | FI_TAGGED;
        hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    }
    uint32_t version = options.version ? options.version : FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
    OK(fi_getinfo(version, NULL, options.service, options.provider ? 0 : FI_SOURCE, hints, &node->info));
    /* As the provider does, it prefers a provider itself to a layer on top of it. */
    for (struct fi_info *info = node->info; info && options.provider; info = info->next) {
        if (!strcmp(info->fabric_attr->prov_name, options.provider)) {
            node->info = info;
            break;
        }
    }
    fi_freeinfo(hints);
    OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
    OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
    OK(fi_av_open(node->domain, &(struct fi_av_attr){.flags = options.vector_flags}, &node->av,
                  NULL));
    struct fi_cq_attr queue = {.wait_obj = options.wait};
    queue.format = options.format ? options.format : FI_CQ_FORMAT_TAGGED;
    OK(fi_cq_open(node->domain, &queue, &node->cq, NULL));
    struct fi_cntr_attr counter = {.wait_obj = options.wait};
    OK(fi_cntr_open(node->domain, &counter, &node->counter, NULL));
    OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
    OK(fi_ep_bind(node->ep, &node->av->fid, 0));
    OK(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV | options.queue_flags));
    if (!options.provider)
        OK(fi_ep_bind(node->ep, &node->counter->fid, options.counted));
    OK(fi_enable(node->ep));
    OK(fi_getname(&node->ep->fid, node->address, &(size_t){ADDRESS_LEN}));
    CHECK(node_count < MAX_NODES);
    return nodes[node_count++] = node;
}

void close_node(struct node *node)
{
    struct fid *parts[] = {&node->ep->fid, &node->counter->fid, &node->cq->fid,
                           &node->av->fid, &node->domain->fid,  &node->fabric->fid};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        OK(fi_close(parts[i]));
    fi_freeinfo(node->info);
    node->cq = NULL;
}

fi_addr_t insert(struct node *node, const char *address)
{
    fi_addr_t addr;
    EQ(fi_av_insert(node->av, address, 1, &addr, 0, NULL), 1);
    return addr;
}

void open_pair(struct node **a, struct node **b, struct options options)
{
    *a = open_node(options);
    *b = open_node(options);
    EQ(insert(*a, (*b)->address), 0);
    EQ(insert(*b, (*a)->address), 0);
}

void progress(void)
{
    for (int i = 0; i < node_count; i++)
        if (nodes[i]->cq)
            fi_cq_read(nodes[i]->cq, NULL, 0);
}

struct fi_cq_tagged_entry success(struct node *node, fi_addr_t *source)
{
    struct fi_cq_tagged_entry entry = {0};
    struct fi_cq_err_entry error = {0};
    ssize_t count;
    while ((count = fi_cq_readfrom(node->cq, &entry, 1, source)) == -FI_EAGAIN)
        progress();
    if (count == -FI_EAVAIL)
        fi_cq_readerr(node->cq, &error, 0);
    EQ(error.err, 0);
    EQ(count, 1);
    return entry;
}

struct fi_cq_err_entry failure(struct node *node)
{
    struct fi_cq_tagged_entry entry;
    /* From 1.20 on, libfabric's record is longer. The provider must keep to the one that we have. */
    struct {
        struct fi_cq_err_entry entry;
        uint64_t guard;
    } error = {.entry.err_data = &entry, .guard = 7};
    ssize_t count;
    while ((count = fi_cq_read(node->cq, &entry, 1)) == -FI_EAGAIN)
        progress();
    EQ(count, -FI_EAVAIL);
    EQ(fi_cq_readerr(node->cq, &error.entry, 0), 1);
    CHECK(error.guard == 7 && error.entry.err_data == NULL);
    return error.entry;
}

void silence(struct node *node)
{
    for (int i = 0; i < 100; i++)
        progress();
    EQ(fi_cq_read(node->cq, &(struct fi_cq_tagged_entry){0}, 1), -FI_EAGAIN);
}

void capture_notices(void)
{
    errors = dup(STDERR_FILENO);
    EQ(dup2(memfd_create("notices", 0), STDERR_FILENO), STDERR_FILENO);
}

int notices(const char *text)
{
    char all[4096] = {0};
    int count = 0;
    CHECK(pread(STDERR_FILENO, all, sizeof all - 1, 0) >= 0);
    for (char *at = all; (at = strstr(at, text)); at++)
        count++;
    return count;
}

void use_up_descriptors(void)
{
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}));
    while (dup(STDERR_FILENO) >= 0)
        continue;
}

void isolate(void)
{
    OK(unshare(CLONE_NEWNET));
    OK(system("ip link set lo up"));
}

char *pattern(size_t len, unsigned seed)
{
    char *bytes = malloc(len + 1);
    for (size_t i = 0; i < len; i++)
        bytes[i] = (char)((i + seed) * 2654435761u >> 13);
    return bytes;
}
