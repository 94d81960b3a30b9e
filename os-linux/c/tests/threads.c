/* What one thread does fails no other thread's call. */
#include "expect.h"

#include <pthread.h>
#include <transom_topics.h>
#include <unistd.h>

static char name[100];
static transom_stream listener, near, far;

static pthread_t start(void *(*run)(void *), void *argument) {
  pthread_t thread;
  HOLDS(pthread_create(&thread, NULL, run, argument) == 0);
  return thread;
}

static void join(pthread_t thread) { HOLDS(pthread_join(thread, NULL) == 0); }

static void *receive(void *subscriber) {
  transom_sample sample;
  transom_status status;
  do {
    status = transom_subscriber_recv(*(transom_member *)subscriber, PATIENCE, &sample);
  } while (status == TRANSOM_IN_USE);
  OK(status);
  OK(transom_sample_release(sample.id));
  return NULL;
}

/* It runs first, so that the subscriber also has the place that the id 0 would name. */
static void a_stale_id_leaves_its_successor_alone(void) {
  transom_member stale, subscriber, publisher;
  OK(transom_subscriber_open(name, NULL, NULL, NULL, 0, &stale));
  OK(transom_member_close(stale));
  OK(transom_subscriber_open(name, NULL, NULL, NULL, 0, &subscriber));
  OK(transom_publisher_open(name, NULL, NULL, NULL, 0, &publisher));
  pthread_t receiver = start(receive, &subscriber);
  while (transom_member_fd(subscriber) != TRANSOM_IN_USE) sched_yield();
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_member_close(stale));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_sample_release(0));
  OK(transom_publisher_publish(publisher, "", 0, PATIENCE));
  join(receiver);
  OK(transom_member_close(subscriber));
  OK(transom_member_close(publisher));
}

static void *accept_far(void *unused) {
  OK(transom_stream_accept(listener, PATIENCE, &far));
  return unused;
}

static void *end_writing(void *unused) {
  OK(transom_stream_shutdown(near, TRANSOM_WRITE, PATIENCE));
  return unused;
}

/* Over a full carrier, a shutdown waits for room and then for its flush. */
static void a_write_leaves_the_timeout_of_a_shutdown_alone(void) {
  static char address[110], bytes[16 << 10];
  transom_setting linger = {TRANSOM_LINGER, PATIENCE};
  snprintf(address, sizeof address, "unix:%s", name);
  OK(transom_stream_listen(address, NULL, 0, &listener));
  pthread_t acceptor = start(accept_far, NULL);
  OK(transom_stream_connect(address, &linger, 1, PATIENCE, &near));
  join(acceptor);
  while (transom_stream_write(near, "x", 1, 100 * TRANSOM_MILLISECOND, NULL) == TRANSOM_OK) {}
  pthread_t ender = start(end_writing, NULL);
  while (transom_stream_write(near, "x", 1, 0, NULL) != TRANSOM_PEER_GONE) sched_yield();
  for (size_t count = 1; count != 0;)
    OK(transom_stream_read(far, bytes, sizeof bytes, PATIENCE, &count));
  OK(transom_stream_close(far));
  join(ender);
  OK(transom_stream_close(near));
  OK(transom_stream_close(listener));
}

int main(void) {
  snprintf(name, sizeof name, "c-threads-%d", getpid());
  a_stale_id_leaves_its_successor_alone();
  a_write_leaves_the_timeout_of_a_shutdown_alone();
}
