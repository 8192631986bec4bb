#include "timed.h"

#include "clock.h"
#include "fail.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int commands = -1, acks = -1;

/* `paths` is "COMMANDS,ACKS". */
static void open_control(const char *paths)
{
    size_t length = strcspn(paths, ",");
    char *first = strndup(paths, length);
    if (!first || !paths[length])
        fail("BYTELAB_PERF_CONTROL must be two paths with a comma between them");
    commands = open(first, O_WRONLY | O_CLOEXEC);
    acks = open(paths + length + 1, O_RDONLY | O_CLOEXEC);
    if (commands < 0 || acks < 0)
        fail_errno("opening perf's control pipes");
    free(first);
}

static void tell_perf(const char *command)
{
    char ack[16];
    if (commands < 0)
        return;
    if (write(commands, command, strlen(command)) < 0 || read(acks, ack, sizeof(ack)) <= 0)
        fail("perf stat does not answer");
}

uint64_t timed_begin(void)
{
    const char *paths = commands < 0 ? getenv("BYTELAB_PERF_CONTROL") : NULL;
    if (paths)
        open_control(paths);
    tell_perf("enable\n");
    return now_ns();
}

uint64_t timed_end(void)
{
    uint64_t now = now_ns();
    tell_perf("disable\n");
    return now;
}
