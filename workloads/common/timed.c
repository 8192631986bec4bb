#include "timed.h"

#include "clock.h"
#include "counters.h"
#include "fail.h"
#include "marks.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int commands = -1, acks = -1;
static bool looked, marks;
static uint64_t began;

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

static void read_environment(void)
{
    const char *paths = getenv("BYTELAB_PERF_CONTROL");
    if (paths)
        open_control(paths);
    /* Both ends of a pipe may bracket their work. The lab lets one of them mark it. */
    marks = getenv("BYTELAB_COUNT_MARKS") != NULL;
    /* The first reading binds the symbol and faults in the clock's pages, which is not the work. */
    now_ns();
    looked = true;
}

uint64_t timed_begin(void)
{
    if (!looked)
        read_environment();
    tell_perf("enable\n");
    counters_begin();
    if (marks)
        MARK(MARK_BEGIN);
    return began = now_ns();
}

uint64_t timed_end(void)
{
    uint64_t now = now_ns();
    if (marks)
        MARK(MARK_END);
    counters_end(now - began);
    tell_perf("disable\n");
    return now;
}

void timed_recorded(void)
{
    if (marks)
        MARK(MARK_RECORD);
}

bool timed_by_counting(void)
{
    return getenv("BYTELAB_COUNTED") != NULL;
}
