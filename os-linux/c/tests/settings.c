/* settings FOLDER: those that limit or admit peers and descriptors reach the endpoint. */
#include "expect.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OTHER_USER = 4242, OTHER_GROUP = 4343 };

static char name[64];

/* What a connect gives that is made as this user to an endpoint with one setting, and with a
 * client already if `is_second`. */
static transom_status connect_as(uid_t user, transom_setting setting, bool is_second) {
  transom_endpoint *server, *client;
  transom_event event;
  int status;
  OK(transom_bind(name, &setting, 1, &server));
  pid_t child = fork();
  if (child == 0) {
    transom_setting allow = {TRANSOM_ALLOW_USER, geteuid()};
    transom_peer_id peer;
    if (user != geteuid()) HOLDS(setgid(OTHER_GROUP) == 0 && setuid(user) == 0);
    for (int left = is_second; left >= 0; left--) {
      OK(transom_open(&allow, 1, &client));
      status = transom_connect(client, name, PATIENCE, &peer);
    }
    _exit(-status);
  }
  while (waitpid(child, &status, WNOHANG) == 0)
    transom_next_event(server, TRANSOM_MILLISECOND, &event);
  OK(transom_close(server));
  return -WEXITSTATUS(status);
}

static bool is_user(const transom_credentials *who, void *user) {
  return who->uid == *(uid_t *)user;
}

static void admission(void) {
  uid_t user = OTHER_USER;
  transom_admission test = {is_user, &user};
  transom_setting by_test = {TRANSOM_ALLOW_IF, (uintptr_t)&test};
  transom_setting by_group = {TRANSOM_ALLOW_GROUP, OTHER_GROUP};
  OK(connect_as(OTHER_USER, by_test, false));
  GIVES(TRANSOM_NOT_ALLOWED, connect_as(OTHER_USER + 1, by_test, false));
  OK(connect_as(OTHER_USER, by_group, false));
}

/* How many unreceived messages of 1 KiB an endpoint takes from one peer. */
static int stored_with(transom_setting setting) {
  transom_to to = {0};
  transom_endpoint *endpoint = open_loop(&setting, 1, &to.peer);
  static char bytes[1024];
  int count = 0;
  for (int i = 0; i < 1000; i++) count += transom_try_send(endpoint, &to, bytes, sizeof bytes) == 0;
  OK(transom_close(endpoint));
  return count;
}

static void descriptors(void) {
  transom_setting accept = {TRANSOM_ACCEPT_FDS, 1};
  transom_to to = {.flags = TRANSOM_DATA};
  transom_message message;
  transom_endpoint *endpoint = open_loop(&accept, 1, &to.peer);
  int ends[2], closed = -1, taken[TRANSOM_MAX_FDS];
  size_t count;
  char byte;
  HOLDS(pipe(ends) == 0);
  GIVES(TRANSOM_BAD_ARGUMENT, transom_pass_fds(endpoint, to.peer, &closed, 1, &to.data));
  OK(transom_pass_fds(endpoint, to.peer, &ends[1], 1, &to.data));
  OK(transom_send(endpoint, &to, NULL, 0, PATIENCE));
  OK(transom_recv(endpoint, NULL, NULL, 0, PATIENCE, &message));
  OK(transom_take_fds(endpoint, &message, taken, &count));
  HOLDS(count == 1 && write(taken[0], "!", 1) == 1 && read(ends[0], &byte, 1) == 1);
  GIVES(TRANSOM_ABORTED, transom_take_fds(endpoint, &message, taken, &count));
  OK(transom_close(endpoint));

  endpoint = open_loop(NULL, 0, &to.peer);
  GIVES(TRANSOM_UNSUPPORTED, transom_pass_fds(endpoint, to.peer, &ends[1], 1, &to.data));
  OK(transom_close(endpoint));
}

static void a_truncated_completion_has_its_descriptors(void) {
  transom_setting accept = {TRANSOM_ACCEPT_FDS, 1};
  transom_to to = {.flags = TRANSOM_DATA};
  transom_endpoint *endpoint = open_loop(&accept, 1, &to.peer);
  int passed = STDERR_FILENO, taken[TRANSOM_MAX_FDS];
  for (int as_event = 0; as_event < 2; as_event++) {
    transom_message message;
    transom_op_id op;
    size_t count;
    OK(transom_pass_fds(endpoint, to.peer, &passed, 1, &to.data));
    OK(transom_send(endpoint, &to, "long", 4, PATIENCE));
    OK(transom_post_recv(endpoint, NULL, NULL, 0, &op));
    if (as_event) message = next_of_kind(endpoint, TRANSOM_EVENT_COMPLETED).message;
    else GIVES(TRANSOM_TRUNCATED, transom_wait(endpoint, op, PATIENCE, &message));
    HOLDS(message.len == 4 && message.flags == TRANSOM_DATA && message.data == to.data);
    OK(transom_take_fds(endpoint, &message, taken, &count));
    HOLDS(count == 1 && close(taken[0]) == 0);
  }
  OK(transom_close(endpoint));
}

static void disconnecting_closes_what_a_departed_peer_has_passed(void) {
  transom_setting accept = {TRANSOM_ACCEPT_FDS, 1};
  transom_endpoint *server, *client;
  transom_to to = {.flags = TRANSOM_DATA};
  int ends[2];
  char byte;
  OK(transom_bind(name, &accept, 1, &server));
  OK(transom_open(NULL, 0, &client));
  OK(transom_start_connect(client, name, &to.peer));
  transom_peer_id peer = next_of_kind(server, TRANSOM_EVENT_JOINED).peer;
  next_of_kind(client, TRANSOM_EVENT_JOINED);
  HOLDS(pipe2(ends, O_NONBLOCK) == 0);
  OK(transom_pass_fds(client, to.peer, &ends[1], 1, &to.data));
  OK(transom_send(client, &to, NULL, 0, PATIENCE));
  OK(transom_close(client));
  next_of_kind(server, TRANSOM_EVENT_LEFT);
  HOLDS(close(ends[1]) == 0 && read(ends[0], &byte, 1) == -1);
  GIVES(TRANSOM_PEER_GONE, transom_disconnect(server, peer));
  HOLDS(read(ends[0], &byte, 1) == 0);
  OK(transom_try_recv(server, NULL, NULL, 0, NULL));
  OK(transom_close(server));
}

int main(int argc, char **argv) {
  transom_endpoint *endpoint;
  descriptors();
  snprintf(name, sizeof name, "c-settings-%d", getpid());
  a_truncated_completion_has_its_descriptors();
  disconnecting_closes_what_a_departed_peer_has_passed();
  transom_setting folder = {TRANSOM_FOLDER, (uintptr_t)argv[argc - 1]};
  OK(transom_bind(name, &folder, 1, &endpoint));
  char pattern[4096];
  glob_t found;
  snprintf(pattern, sizeof pattern, "%s/*%s*", argv[argc - 1], name);
  HOLDS(glob(pattern, 0, NULL, &found) == 0);
  OK(transom_close(endpoint));

  transom_setting one_client = {TRANSOM_MAX_CLIENTS, 1};
  OK(connect_as(geteuid(), one_client, false));
  GIVES(TRANSOM_REFUSED, connect_as(geteuid(), one_client, true));
  if (geteuid() == 0) admission();

  HOLDS(stored_with((transom_setting){TRANSOM_RESERVE_PER_PEER, 64 << 10}) < 100);
  HOLDS(stored_with((transom_setting){TRANSOM_LINE, 64}) > 500);

  char label[] = "\xff is no text";
  transom_setting bad[] = {{TRANSOM_LINE, 3}, {TRANSOM_ALLOW_IF, 0}, {TRANSOM_LABEL, 0},
                           {TRANSOM_LABEL, (uintptr_t)label}};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
    GIVES(TRANSOM_BAD_SETTING, transom_open(&bad[i], 1, &endpoint));
  label[0] = 'x';
  OK(transom_open(&bad[3], 1, &endpoint));
  OK(transom_close(endpoint));
}
