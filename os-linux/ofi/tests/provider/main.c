#include <sys/wait.h>

#include "support.h"

#define MAX_TESTS 100
#ifndef SECONDS
#define SECONDS 120
#endif

static struct {
    const char *name;
    void (*run)(void);
} tests[MAX_TESTS];
static int test_count;

void add_test(const char *name, void (*run)(void), enum way ways)
{
    if (!(ways & (getenv("FI_TRANSOM_NETWORK") ? NETWORK : LOCAL)))
        return;
    CHECK(test_count < MAX_TESTS);
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

/* Runs the tests whose names contain the argument, or all. */
int main(int argc, char **argv)
{
    int run = 0, failed = 0;
    const char *network = getenv("FI_TRANSOM_NETWORK");
    if (network) {
        isolate();
        setenv("FI_TRANSOM_SHARED_MEMORY", "0", 1);
    }
    for (int i = 0; i < test_count; i++) {
        if (argc > 1 && !strstr(tests[i].name, argv[1]))
            continue;
        pid_t child = fork();
        if (child == 0) {
            alarm(SECONDS);
            tests[i].run();
            _exit(0);
        }
        int status;
        EQ(waitpid(child, &status, 0), child);
        if (status != 0)
            fprintf(stderr, "FAILED: %s, with status %#x\n", tests[i].name, status);
        run++;
        failed += status != 0;
    }
    unsigned version = fi_version();
    printf("libfabric %u.%u, %s: %d of %d tests passed\n", FI_MAJOR(version), FI_MINOR(version),
           network ? network : "shared memory", run - failed, run);
    return failed != 0 || run == 0;
}
