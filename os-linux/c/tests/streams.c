/* streams FOLDER: byte streams between two processes. */
#include "expect.h"

#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static char name[100], out[3 << 20], in[sizeof out + 1];
static transom_stream listener;

static void *write_all(void *stream) {
  size_t count;
  OK(transom_stream_write(*(transom_stream *)stream, out, sizeof out, PATIENCE, &count));
  HOLDS(count == sizeof out);
  OK(transom_stream_flush(*(transom_stream *)stream, PATIENCE));
  OK(transom_stream_shutdown(*(transom_stream *)stream, TRANSOM_WRITE, PATIENCE));
  return NULL;
}

/* One thread writes while another reads the echo. */
static void client(void) {
  transom_stream stream;
  pthread_t writer;
  size_t count, total = 0;
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_stream_accept(listener, 0, &stream));
  OK(transom_stream_connect(name, NULL, 0, PATIENCE, &stream));
  HOLDS(pthread_create(&writer, NULL, write_all, &stream) == 0);
  do {
    OK(transom_stream_read(stream, in + total, sizeof in - total, PATIENCE, &count));
    total += count;
  } while (count != 0);
  HOLDS(pthread_join(writer, NULL) == 0 && total == sizeof out && !memcmp(in, out, total));
  GIVES(TRANSOM_PEER_GONE, transom_stream_write(stream, "x", 1, PATIENCE, NULL));
  OK(transom_stream_close(stream));

  OK(transom_stream_connect(name, NULL, 0, PATIENCE, &stream));
  GIVES(TRANSOM_TIMED_OUT, transom_stream_write(stream, out, sizeof out, 0, &count));
  HOLDS(count > 0 && count < sizeof out);
  _exit(0);
}

static void sleep_on(transom_stream stream) {
  struct pollfd readable = {.fd = transom_stream_fd(stream), .events = POLLIN};
  if (transom_stream_arm(stream) == 1) HOLDS(poll(&readable, 1, 60000) == 1);
}

/* Echoes from an event loop. */
static void echo(pid_t child) {
  transom_stream stream;
  transom_credentials who;
  transom_status status;
  while ((status = transom_stream_accept(listener, 0, &stream)) == TRANSOM_TIMED_OUT)
    sleep_on(listener);
  OK(status);
  OK(transom_stream_credentials(stream, &who));
  HOLDS(who.pid == (uint32_t)child && who.uid == geteuid());
  for (size_t count = 1; count != 0;) {
    while ((status = transom_stream_read(stream, in, sizeof in, 0, &count)) == TRANSOM_TIMED_OUT)
      sleep_on(stream);
    OK(status);
    for (size_t sent = 0, more; sent < count; sent += more) {
      status = transom_stream_write(stream, in + sent, count - sent, 0, &more);
      if (status == TRANSOM_TIMED_OUT) sleep_on(stream);
      else OK(status);
    }
  }
  GIVES(TRANSOM_BAD_ARGUMENT, transom_stream_accept(stream, 0, &stream));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_stream_shutdown(stream, 0, 0));
  OK(transom_stream_close(stream));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_stream_close(stream));
}

int main(int argc, char **argv) {
  transom_stream stream;
  transom_setting fail_fast = {TRANSOM_FAIL_FAST, 1};
  size_t count;
  int status;
  HOLDS(argc == 2);
  snprintf(name, sizeof name, "%s/stream", argv[1]);
  for (size_t i = 0; i < sizeof out; i++) out[i] = (char)(i % 127);

  GIVES(TRANSOM_ABSENT, transom_stream_connect(name, &fail_fast, 1, TRANSOM_FOREVER, &stream));
  OK(transom_stream_listen(name, NULL, 0, &listener));
  GIVES(TRANSOM_NAME_TAKEN, transom_stream_listen(name, NULL, 0, &stream));
  GIVES(TRANSOM_TIMED_OUT, transom_stream_accept(listener, TRANSOM_MILLISECOND, &stream));
  GIVES(TRANSOM_BAD_ARGUMENT, transom_stream_read(listener, in, 1, 0, &count));
  GIVES(TRANSOM_UNKNOWN_ENDPOINT, transom_stream_read(0, in, 1, 0, &count));

  pid_t child = fork();
  if (child == 0) client();
  echo(child);

  /* A writer that dies has not ended its stream. */
  OK(transom_stream_accept(listener, PATIENCE, &stream));
  HOLDS(wait(&status) == child && status == 0);
  OK(transom_stream_read(stream, in, sizeof in, PATIENCE, &count));
  while ((status = transom_stream_read(stream, in, sizeof in, PATIENCE, &count)) == TRANSOM_OK)
    HOLDS(count != 0);
  GIVES(TRANSOM_PEER_GONE, status);
  OK(transom_stream_close(stream));
  OK(transom_stream_close(listener));
}
