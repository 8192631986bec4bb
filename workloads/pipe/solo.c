/*
 * pipe-solo: the ceiling of a pipe. One thread lends huge pages and takes them straight back, so
 * nobody waits for the lock, nobody is woken, and no cache line moves between cores.
 */
#include "fail.h"
#include "memory.h"
#include "meter.h"
#include "options.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { VIA_READ, VIA_SPLICE };
static const char *const vias[] = {"read", "splice", NULL};

static int via;
static uint64_t size = 256 * KIB;
static struct meter meter = {.time_limit_ms = 1000};

static const struct option_row options[] = {
    {"via", "take the bytes back by read, or discard them by splice (default: read)",
     .choice = &via, .choices = vias},
    {"buffer", "the size of the buffer and of the pipe (default: 256K)", .size = &size},
    {"time", "milliseconds to run (default: 1000)", .size = &meter.time_limit_ms},
    {0},
};

static void round_trip(const int ends[2], uint8_t *source, uint8_t *destination, int sink, int how)
{
    ssize_t lent = vmsplice(ends[1], &(struct iovec){source, size}, 1, SPLICE_F_NONBLOCK);
    if (lent < 0)
        fail_splicing("vmsplice");
    ssize_t taken = how == VIA_READ ? read(ends[0], destination, size)
                                    : splice(ends[0], NULL, sink, NULL, size, 0);
    if (taken < 0)
        how == VIA_READ ? fail_errno("read") : fail_splicing("splice");
    if ((size_t)lent != size || taken != lent)
        fail("lent %zd and took %zd of %ju bytes", lent, taken, (uintmax_t)size);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Moves bytes through a pipe with nobody at the other end.", options);
    if (!size || !meter.time_limit_ms)
        fail_usage("--buffer and --time must be above 0");
    int ends[2], sink = open("/dev/null", O_WRONLY);
    if (sink < 0 || pipe(ends))
        fail_errno("opening a pipe and /dev/null");
    require_pipe_size(ends[1], size);
    uint8_t *source = map_buffer(2 * size, true), *destination = source + size;
    pattern_fill(source, size, 0);
    memset(destination, 0, size);
    require_huge(source, 2 * size);

    round_trip(ends, source, destination, sink, VIA_READ);
    if (pattern_mismatch(destination, size, 0) != size)
        fail("wrong bytes came back through the pipe");

    while (meter_next_turn(&meter)) {
        for (bool more = meter_warm_up(&meter, 0); more; more = meter_moved(&meter, size))
            round_trip(ends, source, destination, sink, via);
        meter_start(&meter);
        do
            round_trip(ends, source, destination, sink, via);
        while (meter_moved(&meter, size));
        struct record record = meter_record(&meter);
        fact_int(&record, "pipe_size", size);
        record_emit(&record);
    }
    return 0;
}
