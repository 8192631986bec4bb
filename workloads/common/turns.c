#include "turns.h"

#include "clock.h"
#include "fail.h"
#include "record.h"
#include "timed.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define GRACE_PERIOD_MS 16

static int channel(void)
{
    const char *text = getenv("BYTELAB_TURN_FD");
    return text && *text ? atoi(text) : -1;
}

bool turns_wanted(void)
{
    return channel() >= 0;
}

/* A counted run is short, so the start of its stages, and what RCU frees after that, would show. */
static void settle_for_counting(struct turn *turn)
{
    nanosleep(&(struct timespec){.tv_nsec = GRACE_PERIOD_MS * NS_PER_MS}, NULL);
    turn->warm_ns = turn->timed_ns / 8;
}

bool turn_next(struct turn *turn, uint64_t time_ms)
{
    int fd = channel();
    if (fd < 0) {
        turn->timed_ns = time_ms * NS_PER_MS;
        if (timed_by_counting() && time_ms && !turn->number)
            settle_for_counting(turn);
        return !turn->number++;
    }
    records_flush();
    if (write(fd, "\n", 1) != 1)
        fail_errno("asking for a turn");
    char line[64] = {0};
    ssize_t length;
    while ((length = read(fd, line, sizeof(line) - 1)) < 0 && errno == EINTR)
        continue;
    if (length < 0)
        fail_errno("waiting for a turn");
    if (length && sscanf(line, "%" SCNu64 " %" SCNu64, &turn->warm_ns, &turn->timed_ns) != 2)
        fail("a turn must be two numbers of nanoseconds");
    turn->number++;
    return length > 0;
}
