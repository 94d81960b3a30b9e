/* Topics and calls: each function, its misuse, and a forked child. */

#include "expect.h"

#include <poll.h>
#include <sys/wait.h>
#include <transom_topics.h>
#include <unistd.h>

static char name[64];

static void await_readable(transom_member member) {
  struct pollfd file = {.fd = transom_member_fd(member), .events = POLLIN};
  HOLDS(poll(&file, 1, 60000) == 1);
}

static void publish(transom_member publisher, size_t len, uint32_t number) {
  transom_sample_loan loan;
  OK(transom_publisher_loan(publisher, len + 1, 0, &loan));
  HOLDS(loan.len == len + 1 && loan.header_len == sizeof number);
  memcpy(loan.header, &number, sizeof number);
  memset(loan.payload, (int)number, len);
  GIVES(TRANSOM_BAD_ARGUMENT, transom_publisher_publish_loan(publisher, len + 2));
  OK(transom_publisher_publish_loan(publisher, len));
}

static bool is_sample(const transom_sample *sample, size_t len, uint32_t number) {
  const unsigned char *bytes = sample->payload;
  return sample->len == len && *(const uint32_t *)sample->header == number &&
         bytes[0] == (unsigned char)number && memcmp(bytes, bytes + 1, len - 1) == 0;
}

static void topics(size_t len) {
  const transom_type header = {"u32", 4}, other = {"Stamp", 4};
  const transom_setting newest[] = {{TRANSOM_DEPTH, 1}, {TRANSOM_ALLOW_USER, 1}};
  transom_member publisher, subscriber, refused;
  transom_sample first, last;
  OK(transom_subscriber_open(name, NULL, &header, newest, 2, &subscriber));
  OK(transom_publisher_open(name, NULL, &header, NULL, 0, &publisher));
  GIVES(TRANSOM_MISMATCH, transom_subscriber_open(name, NULL, &other, NULL, 0, &refused));
  LAST_ERROR_HAS("\"Stamp\" (4 B) here, but \"u32\" (4 B)");
  GIVES(TRANSOM_WOULD_BLOCK, transom_subscriber_recv(subscriber, 0, &first));
  GIVES(TRANSOM_TIMED_OUT, transom_subscriber_recv(subscriber, 1000, &first));
  GIVES(TRANSOM_UNKNOWN_LOAN, transom_publisher_publish_loan(publisher, 0));

  GIVES(1, transom_member_arm(subscriber));
  publish(publisher, len, 0);
  await_readable(subscriber);
  OK(transom_subscriber_recv(subscriber, 0, &first));

  /* What a child does with its copies ends nothing of its parent's. */
  int status;
  if (fork() == 0) {
    GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_subscriber_recv(subscriber, 0, &last));
    OK(transom_sample_release(first.id));
    OK(transom_member_close(subscriber));
    OK(transom_member_close(publisher));
    _exit(0);
  }
  HOLDS(wait(&status) > 0 && status == 0);

  for (uint32_t number = 1; number <= 3000; number++) publish(publisher, len, number);
  OK(transom_subscriber_recv(subscriber, PATIENCE, &last));
  OK(transom_member_close(subscriber));
  OK(transom_member_close(publisher));
  HOLDS(is_sample(&first, len, 0) && is_sample(&last, len, 3000));
  HOLDS(last.sequence == 3000 && last.dropped == 2999);

  uint64_t offset;
  unsigned char byte;
  int32_t file = transom_sample_file(last.id, &offset);
  if (len < 100) GIVES(TRANSOM_UNSUPPORTED, file);
  else HOLDS(pread(file, &byte, 1, (off_t)offset) == 1 && byte == 3000 % 256);
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_member_close(first.id));
  OK(transom_sample_release(first.id));
  OK(transom_sample_release(last.id));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_sample_release(last.id));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_publisher_publish(publisher, "", 0, 0));
}

static void settings(void) {
  const transom_type pair = {"pair", 2};
  const transom_setting kept[] = {{TRANSOM_HISTORY, 1}, {TRANSOM_MAX_DEPTH, 2}};
  const transom_setting all[] = {{TRANSOM_HISTORY, 1}, {TRANSOM_LOSSLESS, 1}, {TRANSOM_ANY_TYPE, 1}};
  const transom_setting foreign = {TRANSOM_EAGER_LIMIT, 1}, zero = {TRANSOM_DEPTH, 0};
  transom_member publisher, subscriber;
  transom_sample sample;
  GIVES(TRANSOM_BAD_SETTING, transom_subscriber_open(name, NULL, NULL, &foreign, 1, &subscriber));
  GIVES(TRANSOM_BAD_SETTING, transom_subscriber_open(name, NULL, NULL, &zero, 1, &subscriber));
  GIVES(TRANSOM_BAD_SETTING, transom_server_open(name, NULL, NULL, kept, 1, &subscriber));
  GIVES(TRANSOM_BAD_NAME, transom_publisher_open("", NULL, NULL, NULL, 0, &publisher));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_publisher_open(name, NULL, NULL, NULL, 0, NULL));

  OK(transom_publisher_open(name, &pair, NULL, kept, 2, &publisher));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_publisher_publish(publisher, "odd", 3, 0));
  OK(transom_publisher_publish(publisher, "ab", 2, 0));
  OK(transom_subscriber_open(name, NULL, NULL, all, 3, &subscriber));
  GIVES(1, transom_publisher_subscribers(publisher));
  OK(transom_publisher_publish(publisher, "cd", 2, 0));
  GIVES(TRANSOM_WOULD_BLOCK, transom_publisher_publish(publisher, "ef", 2, 0));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_subscriber_recv(publisher, 0, &sample));
  OK(transom_subscriber_recv(subscriber, 0, &sample));
  HOLDS(sample.len == 2 && memcmp(sample.payload, "ab", 2) == 0);
  OK(transom_publisher_publish(publisher, "ef", 2, 0));
  OK(transom_sample_release(sample.id));
  OK(transom_member_close(subscriber));
  OK(transom_member_close(publisher));
}

static void calls(void) {
  transom_member client, server, second;
  transom_sample request, reply;
  transom_call_id echoed, lent, declined, open;
  transom_sample_loan loan;
  transom_credentials who;
  OK(transom_client_open(name, NULL, NULL, NULL, 0, &client));
  GIVES(TRANSOM_ABSENT, transom_client_try_start(client, "", 0, PATIENCE, &open));
  OK(transom_server_open(name, NULL, NULL, NULL, 0, &server));
  GIVES(TRANSOM_NAME_TAKEN, transom_server_open(name, NULL, NULL, NULL, 0, &second));
  GIVES(TRANSOM_TIMED_OUT, transom_client_call(client, "late", 4, 1000, &reply));

  OK(transom_client_start(client, "echo", 4, PATIENCE, &echoed));
  OK(transom_client_loan(client, 6000, PATIENCE, &loan));
  memset(loan.payload, 7, loan.len);
  OK(transom_client_send_loan(client, 5000, &lent));
  OK(transom_client_try_start(client, "no", 2, PATIENCE, &declined));
  GIVES(TRANSOM_PENDING, transom_client_wait_any(client, 0, &reply));
  for (int count = 0; count < 2; count++) {
    OK(transom_server_recv(server, PATIENCE, &request));
    OK(transom_request_reply(request.id, request.payload, request.len));
  }
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_sample_release(request.id));
  OK(transom_server_recv(server, 0, &request));
  OK(transom_request_credentials(request.id, &who));
  HOLDS(who.pid == (uint32_t)getpid() && request.len == 5000);
  OK(transom_request_loan(request.id, 9000, &loan));
  memset(loan.payload, ((const char *)request.payload)[4999] + 1, loan.len);
  OK(transom_request_send_loan(request.id, 8000));
  OK(transom_server_recv(server, 0, &request));
  OK(transom_sample_release(request.id));

  OK(transom_client_wait(client, lent, &reply));
  HOLDS(reply.len == 8000 && ((const char *)reply.payload)[7999] == 8);
  OK(transom_sample_release(reply.id));
  OK(transom_client_wait_any(client, 0, &reply));
  HOLDS(reply.call == echoed && reply.len == 4 && memcmp(reply.payload, "echo", 4) == 0);
  OK(transom_sample_release(reply.id));
  GIVES(TRANSOM_ABORTED, transom_client_wait_any(client, 0, &reply));
  HOLDS(reply.call == declined && reply.id == 0);

  /* A child that closes the client releases no reply that waits in it. */
  for (int round = 0; round < 3000; round++) {
    OK(transom_client_start(client, "", 0, PATIENCE, round ? &open : &lent));
    OK(transom_server_recv(server, PATIENCE, &request));
    OK(transom_request_loan(request.id, 9000, &loan));
    memset(loan.payload, !round, loan.len);
    OK(transom_request_send_loan(request.id, 9000));
    if (round == 0) continue;
    OK(transom_client_wait(client, open, &reply));
    OK(transom_sample_release(reply.id));
    if (round != 1) continue;
    if (fork() == 0) _exit(transom_member_close(client) != TRANSOM_OK);
    int status;
    HOLDS(wait(&status) > 0 && status == 0);
  }
  OK(transom_client_wait(client, lent, &reply));
  HOLDS(*(const char *)reply.payload == 1);
  OK(transom_sample_release(reply.id));

  OK(transom_client_start(client, "", 0, PATIENCE, &open));
  OK(transom_client_cancel(client, open));
  GIVES(TRANSOM_UNKNOWN_OPERATION, transom_client_wait(client, open, &reply));
  OK(transom_client_start(client, "", 0, PATIENCE, &open));
  GIVES(1, transom_member_arm(client));
  OK(transom_member_close(server));
  await_readable(client);
  GIVES(TRANSOM_PEER_GONE, transom_client_wait(client, open, &reply));
  OK(transom_member_close(client));
}

static void a_refused_reply_leaves_its_request_open(void) {
  const transom_type pair = {"pair", 2};
  transom_member client, server;
  transom_sample request, reply;
  transom_call_id call;
  transom_sample_loan loan;
  OK(transom_server_open(name, NULL, &pair, NULL, 0, &server));
  OK(transom_client_open(name, NULL, &pair, NULL, 0, &client));
  OK(transom_client_start(client, "", 0, PATIENCE, &call));
  OK(transom_server_recv(server, PATIENCE, &request));
  GIVES(TRANSOM_UNKNOWN_LOAN, transom_request_send_loan(request.id, 0));
  OK(transom_request_loan(request.id, 2, &loan));
  memcpy(loan.payload, "ab", 2);
  GIVES(TRANSOM_BAD_ARGUMENT, transom_request_send_loan(request.id, 1));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_request_send_loan(request.id, 3));
  OK(transom_request_send_loan(request.id, 2));
  OK(transom_client_wait(client, call, &reply));
  HOLDS(reply.len == 2 && memcmp(reply.payload, "ab", 2) == 0);
  OK(transom_sample_release(reply.id));
  OK(transom_member_close(client));
  OK(transom_member_close(server));
}

int main(void) {
  snprintf(name, sizeof name, "c-test/%ld", (long)getpid());
  topics(8);
  topics(5000);
  settings();
  calls();
  a_refused_reply_leaves_its_request_open();
  return 0;
}
