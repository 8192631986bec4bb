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

static int channel(void)
{
    const char *text = getenv("BYTELAB_TURN_FD");
    return text && *text ? atoi(text) : -1;
}

bool turns_wanted(void)
{
    return channel() >= 0;
}

bool turn_next(struct turn *turn, uint64_t time_ms)
{
    int fd = channel();
    if (fd < 0) {
        turn->timed_ns = time_ms * NS_PER_MS;
        /* A counted run is short, so the start of a pipeline's other stages would show in it. */
        turn->warm_ns = timed_by_counting() ? turn->timed_ns / 8 : 0;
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
