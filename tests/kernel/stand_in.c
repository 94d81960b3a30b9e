/* Runs the C of docs/rpmsg.md on this host, with a socket at argv[1] as its RPMsg stack. The callback
 * has a thread of its own, as it would have an interrupt. */
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

void stack_callback(uint32_t from, const void *bytes, size_t len);
void echo(void *buffer, size_t size);

static pthread_mutex_t mask = PTHREAD_MUTEX_INITIALIZER;
static sem_t woken;
static int listener;

/* An address is the descriptor of a connection. None is closed, so none comes twice. */
bool stack_send(void *context, uint32_t to, const void *bytes, size_t len) {
  static unsigned calls;
  (void)context;
  if (++calls % 5 == 0) return false;
  (void)send((int)to, bytes, len, MSG_NOSIGNAL);
  return true;
}

void os_wait(void *context, uint64_t timeout) {
  (void)context, (void)timeout;
  sem_wait(&woken);
}

void os_wake(void *context) {
  (void)context;
  sem_post(&woken);
}

uint32_t os_mask(void *context) {
  (void)context;
  return (uint32_t)pthread_mutex_lock(&mask);
}

void os_unmask(void *context, uint32_t state) {
  (void)context, (void)state;
  pthread_mutex_unlock(&mask);
}

static void *serve(void *unused) {
  char message[496];
  for (int host; (host = accept(listener, NULL, NULL)) >= 0;)
    for (ssize_t len; (len = recv(host, message, sizeof message, 0)) > 0;)
      stack_callback((uint32_t)host, message, (size_t)len);
  return unused;
}

int main(int argc, char **argv) {
  static char buffer[1 << 20];
  struct sockaddr_un place = {.sun_family = AF_UNIX};
  pthread_t thread;
  if (argc != 2) return 2;
  snprintf(place.sun_path, sizeof place.sun_path, "%s", argv[1]);
  listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (bind(listener, (struct sockaddr *)&place, sizeof place) || listen(listener, 4) ||
      sem_init(&woken, 0, 0) || pthread_create(&thread, NULL, serve, NULL)) {
    perror(argv[1]);
    return 1;
  }
  echo(buffer, sizeof buffer);
  return 1;
}
