/* Pipes raw video frames from one process to another, which reads them where they were written.
 *
 *   cc frames.c -o frames $(pkg-config --cflags --libs transom)
 *   ./frames recv camera | ffplay -f rawvideo -pixel_format rgba -video_size 1920x1080 - &
 *   ffmpeg -i film.mkv -f rawvideo -pix_fmt rgba -s 1920x1080 - | ./frames send camera
 *
 * The sender reads its input into a ring of frames in one segment. The receiver has no buffer at
 * all: it writes each frame out from a view. An empty message ends the stream.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <transom.h>

#define FRAME ((size_t)1920 * 1080 * 4)
#define RING 3

static void fail(const char *doing, const char *why) {
  fprintf(stderr, "frames: cannot %s: %s\n", doing, why);
  exit(1);
}

static void check(const char *doing, transom_status status) {
  if (status < 0) fail(doing, transom_last_error());
}

static void send_frames(const char *name) {
  transom_endpoint *endpoint;
  transom_to to = {0};
  transom_segment ring;
  check("open", transom_open(NULL, 0, &endpoint));
  check("connect", transom_connect(endpoint, name, 10 * TRANSOM_SECOND, &to.peer));
  check("make the ring", transom_segment_new(RING * FRAME, &ring));

  /* The send that has each frame, or 0. It completes when the receiver lets go of the frame. */
  transom_op_id sends[RING] = {0};
  for (size_t place = 0;; place = (place + 1) % RING) {
    if (sends[place]) check("send", transom_wait(endpoint, sends[place], TRANSOM_FOREVER, NULL));
    sends[place] = 0;
    char *frame = (char *)ring.start + place * FRAME;
    size_t len = fread(frame, 1, FRAME, stdin);
    if (ferror(stdin)) fail("read", "standard input has failed");
    if (len == 0) break;
    check("send", transom_post_send(endpoint, &to, frame, len, &sends[place]));
  }
  for (size_t place = 0; place < RING; place++) {
    if (sends[place]) check("send", transom_wait(endpoint, sends[place], TRANSOM_FOREVER, NULL));
  }
  check("end the stream", transom_send(endpoint, &to, NULL, 0, TRANSOM_FOREVER));
  check("close", transom_close(endpoint));
  check("free the ring", transom_segment_free(&ring));
}

static void recv_frames(const char *name) {
  transom_endpoint *endpoint;
  transom_event event;
  check("listen", transom_bind(name, NULL, 0, &endpoint));
  do {
    check("wait for a sender", transom_next_event(endpoint, TRANSOM_FOREVER, &event));
  } while (event.kind != TRANSOM_EVENT_JOINED);

  /* A receive that names its peer fails if that dies, where one from any peer would wait on. */
  transom_filter in_place = {.peer = event.peer, .flags = TRANSOM_VIEW};
  for (;;) {
    transom_message message;
    const void *frame;
    check("receive", transom_recv(endpoint, &in_place, NULL, 0, TRANSOM_FOREVER, &message));
    if (message.len == 0) break;
    check("view a frame", transom_view_raw(endpoint, message.view, &frame));
    if (fwrite(frame, 1, message.len, stdout) != message.len || fflush(stdout) != 0) {
      fail("write", "standard output has failed");
    }
    check("release a frame", transom_release(endpoint, message.view));
  }
  check("close", transom_close(endpoint));
}

int main(int count, char **arguments) {
  if (count == 3 && strcmp(arguments[1], "send") == 0) {
    send_frames(arguments[2]);
  } else if (count == 3 && strcmp(arguments[1], "recv") == 0) {
    recv_frames(arguments[2]);
  } else {
    fprintf(stderr, "usage: frames send|recv NAME\n");
    return 2;
  }
}
