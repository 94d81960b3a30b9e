/* Peers that come late, leave, die, or are many. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "support.h"

static struct node *a, *b;

TEST(a_directed_receive_takes_only_its_source)
{
    open_pair(&a, &b, (struct options){0});
    struct node *stranger = open_node((struct options){0});
    char in[2];
    fi_addr_t source, itself = insert(b, b->address);
    insert(stranger, b->address);
    POST(fi_recv(b->ep, &in[0], 1, NULL, 0, NULL));
    POST(fi_recv(b->ep, &in[1], 1, NULL, FI_ADDR_UNSPEC, NULL));
    POST(fi_inject(stranger->ep, "s", 1, 0));
    success(b, &source);
    EQ(source, FI_ADDR_NOTAVAIL);
    POST(fi_inject(a->ep, "a", 1, 0));
    success(b, NULL);
    OK(memcmp(in, "as", 2));

    fi_addr_t id = 1234;
    EQ(fi_av_insert(b->av, stranger->address, 1, &id, FI_AV_USER_ID, NULL), 1);
    POST(fi_inject(stranger->ep, "s", 1, 0));
    POST(fi_inject(b->ep, "b", 1, itself));
    for (int i = 0; i < 2; i++) {
        POST(fi_recv(b->ep, in, 1, NULL, i ? itself : id, NULL));
        success(b, &source);
        EQ(source, i ? itself : 1234);
    }
}

TEST(a_message_outlasts_its_sender)
{
    open_pair(&a, &b, (struct options){0});
    char in[4];
    OK(fi_inject(a->ep, "bye", 4, 0));
    close_node(a);
    OK(fi_recv(b->ep, in, 4, NULL, 0, NULL));
    success(b, NULL);
    OK(strcmp(in, "bye"));
    EQ(fi_recv(b->ep, in, 4, NULL, 0, NULL), -FI_EHOSTUNREACH);
}

LOCAL_TEST(so_does_the_last_of_many_that_are_still_on_their_link)
{
    open_pair(&a, &b, (struct options){0});
    for (int round = 0; round < 2; round++) {
        POST(fi_tinject(a->ep, "", 0, 0, 0));
        POST(fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
        success(b, NULL);
    }
    for (int tag = 1; tag <= 50; tag++)
        OK(fi_tinject(a->ep, "", 0, 0, tag));
    close_node(a);
    OK(fi_trecv(b->ep, NULL, 0, NULL, 0, 50, 0, NULL));
    EQ(success(b, NULL).tag, 50);
}

LOCAL_TEST(a_service_may_start_late_and_start_again)
{
    char service[16], in;
    snprintf(service, sizeof service, "test-%d", getpid());
    a = open_node((struct options){0});
    EQ(fi_av_insertsvc(a->av, "localhost", service, NULL, 0, NULL), 1);
    EQ(fi_inject(a->ep, "0", 1, 0), -FI_EAGAIN);
    for (char round = '1'; round <= '2'; round++) {
        b = open_node((struct options){.service = service});
        POST(fi_inject(a->ep, &round, 1, 0));
        POST(fi_recv(b->ep, &in, 1, NULL, FI_ADDR_UNSPEC, NULL));
        success(b, NULL);
        EQ(in, round);
        POST(fi_recv(a->ep, &in, 1, NULL, 0, NULL));
        close_node(b);
        EQ(failure(a).err, FI_ECONNRESET);
    }
}

LOCAL_TEST(clients_come_one_after_the_other_under_one_name_or_many)
{
    char service[16], in;
    snprintf(service, sizeof service, "test-%d", getpid());
    a = open_node((struct options){0});
    for (char round = 0; round < 6; round++) {
        b = open_node((struct options){.service = round % 3 ? service : NULL});
        POST(fi_inject(b->ep, &round, 1, insert(b, a->address)));
        POST(fi_recv(a->ep, &in, 1, NULL, FI_ADDR_UNSPEC, NULL));
        success(a, NULL);
        EQ(in, round);
        POST(fi_inject(a->ep, "!", 1, insert(a, b->address)));
        POST(fi_recv(b->ep, &in, 1, NULL, 0, NULL));
        success(b, NULL);
        EQ(in, '!');
        close_node(b);
    }
}

LOCAL_TEST(a_death_fails_all_that_waits_for_the_peer)
{
    int ends[2];
    char address[ADDRESS_LEN], in;
    OK(pipe(ends));
    pid_t child = fork();
    if (child == 0) {
        alarm(100);
        b = open_node((struct options){0});
        EQ(write(ends[1], b->address, ADDRESS_LEN), ADDRESS_LEN);
        POST(fi_recv(b->ep, &in, 1, NULL, FI_ADDR_UNSPEC, NULL));
        success(b, NULL);
        EQ(write(ends[1], "", 1), 1);
        pause();
    }
    EQ(read(ends[0], address, ADDRESS_LEN), ADDRESS_LEN);
    a = open_node((struct options){.wait = FI_WAIT_UNSPEC});
    insert(a, address);
    POST(fi_inject(a->ep, "", 1, 0));
    EQ(read(ends[0], &in, 1), 1);

    POST(fi_send(a->ep, pattern(1 << 20, 0), 1 << 20, NULL, 0, NULL));
    POST(fi_recv(a->ep, &in, 1, NULL, 0, NULL));
    POST(fi_read(a->ep, &in, 1, NULL, 0, 0, 1, NULL));
    OK(kill(child, SIGKILL));
    EQ(fi_cq_sread(a->cq, &(struct fi_cq_tagged_entry){0}, 1, NULL, -1), -FI_EAVAIL);
    for (int i = 0; i < 3; i++)
        EQ(failure(a).err, FI_ECONNRESET);
    EQ(waitpid(child, NULL, 0), child);
    progress();
    EQ(fi_inject(a->ep, "", 1, 0), -FI_EHOSTUNREACH);
}

LOCAL_TEST(one_endpoint_has_300_peers)
{
    enum { COUNT = 300 };
    static struct node *peers[COUNT];
    struct rlimit files;
    OK(getrlimit(RLIMIT_NOFILE, &files));
    files.rlim_cur = files.rlim_max;
    OK(setrlimit(RLIMIT_NOFILE, &files));
    a = open_node((struct options){0});
    for (int i = 0; i < COUNT; i++) {
        peers[i] = open_node((struct options){0});
        insert(peers[i], a->address);
        EQ(insert(a, peers[i]->address), i);
        POST(fi_inject(peers[i]->ep, &i, sizeof i, 0));
    }
    for (int i = 0, in; i < COUNT; i++) {
        fi_addr_t source;
        POST(fi_recv(a->ep, &in, sizeof in, NULL, FI_ADDR_UNSPEC, NULL));
        success(a, &source);
        EQ(source, in);
        POST(fi_inject(a->ep, &in, sizeof in, source));
    }
    for (int i = 0, in; i < COUNT; i++) {
        POST(fi_recv(peers[i]->ep, &in, sizeof in, NULL, 0, NULL));
        success(peers[i], NULL);
        EQ(in, i);
    }
}
