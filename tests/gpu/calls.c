/* The C calls on GPU memory, between two processes. The argument is a name to meet at. */
#include "../../os-linux/c/tests/expect.h"

#include <sys/wait.h>
#include <unistd.h>

#include "memory.h"

enum { LARGE = 1 << 20 };
static const size_t SIZES[] = {8, 4000, 50000, LARGE};
static const transom_setting GPU = {TRANSOM_GPU, 1};
static char bytes[LARGE];

static void sender(const char *name) {
    transom_endpoint *endpoint;
    transom_to to = {0};
    transom_at at = {0};
    transom_op_id op;
    char *source = on_gpu(bytes, LARGE), *back = on_gpu(NULL, LARGE);
    OK(transom_open(&GPU, 1, &endpoint));
    OK(transom_connect(endpoint, name, PATIENCE, &to.peer));
    OK(transom_recv(endpoint, NULL, &at.key, sizeof at.key, PATIENCE, NULL));
    /* A new link reads no handle until its socket has been served, which this does. */
    for (int i = 0; i < 8; i++) HOLDS(transom_arm(endpoint) >= 0);
    for (size_t i = 0; i < 4; i++) OK(transom_send(endpoint, &to, source, SIZES[i], PATIENCE));

    OK(transom_send(endpoint, &to, source, LARGE, PATIENCE));
    OK(transom_post_send(endpoint, &to, source, LARGE, &op));
    OK(transom_wait(endpoint, op, PATIENCE, NULL));

    GIVES(TRANSOM_UNSUPPORTED, transom_try_send(endpoint, &to, source, 8));
    GIVES(TRANSOM_UNSUPPORTED, transom_try_recv(endpoint, NULL, back, 8, NULL));
    LAST_ERROR_HAS("GPU memory");
    GIVES(TRANSOM_TIMED_OUT, transom_recv(endpoint, NULL, back, 8, TRANSOM_MILLISECOND, NULL));
    if (standin_fail) {
        standin_fail("cuMemcpyAsync", 0);
        GIVES(TRANSOM_FAILED, transom_send(endpoint, &to, source, 8, PATIENCE));
        LAST_ERROR_HAS("error 999");
    }

    at.peer = to.peer;
    OK(transom_write(endpoint, &at, source, LARGE, PATIENCE));
    OK(transom_read(endpoint, &at, back, LARGE, PATIENCE));
    HOLDS(gpu_has(back, bytes, LARGE) && has_opened_one_handle());
    char *former = on_gpu(NULL, 8);
    OK(transom_atomic(endpoint, &at, TRANSOM_ATOMIC_XOR, TRANSOM_U64, source, NULL, former, 1,
                      PATIENCE));
    HOLDS(gpu_has(former, bytes, 8));
    OK(transom_send(endpoint, &to, NULL, 0, PATIENCE));
    OK(transom_close(endpoint));
}

static void receiver(const char *name) {
    transom_endpoint *endpoint;
    transom_message message;
    transom_key key;
    const void *start;
    char *memory = on_gpu(NULL, LARGE);
    OK(transom_bind(name, &GPU, 1, &endpoint));
    transom_to to = {.peer = next_of_kind(endpoint, TRANSOM_EVENT_JOINED).peer};
    OK(transom_register(endpoint, memory, LARGE, TRANSOM_READ | TRANSOM_WRITE, 0, &key));
    OK(transom_send(endpoint, &to, &key, sizeof key, PATIENCE));
    for (size_t i = 0; i < 4; i++) {
        char *room = on_gpu(NULL, LARGE);
        OK(transom_recv(endpoint, NULL, room, LARGE, PATIENCE, &message));
        HOLDS(message.len == SIZES[i] && gpu_has(room, bytes, SIZES[i]));
    }

    /* Only a posted send can be viewed. */
    transom_filter view = {.flags = TRANSOM_VIEW};
    char *room = on_gpu(NULL, LARGE);
    OK(transom_recv(endpoint, &view, room, LARGE, PATIENCE, &message));
    HOLDS(!(message.flags & TRANSOM_VIEW) && gpu_has(room, bytes, LARGE));
    OK(transom_recv(endpoint, &view, room, 1, PATIENCE, &message));
    GIVES(TRANSOM_UNSUPPORTED, transom_view_raw(endpoint, message.view, &start));
    OK(transom_view_on_gpu(endpoint, message.view, &start));
    HOLDS(gpu_has(start, bytes, LARGE) && has_opened_one_handle());
    OK(transom_release(endpoint, message.view));

    OK(transom_recv(endpoint, NULL, room, 8, PATIENCE, &message));
    HOLDS(message.len == 0 && gpu_has(memory, (char[8]){0}, 8));
    HOLDS(gpu_has(memory + 8, bytes + 8, LARGE - 8));
    OK(transom_close(endpoint));
}

int main(int argc, char **argv) {
    int status;
    HOLDS(argc == 2);
    for (size_t i = 0; i < LARGE; i++) bytes[i] = (char)(i * 2654435761u >> 13 | 1);
    pid_t child = fork();
    (child ? receiver : sender)(argv[1]);
    HOLDS(!child || (waitpid(child, &status, 0) == child && status == 0));
}
