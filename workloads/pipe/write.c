/* pipe-write: the writing end of every pipe experiment. */
#include "fail.h"
#include "memory.h"
#include "meter.h"
#include "options.h"
#include "stage.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { VIA_WRITE, VIA_VMSPLICE };
enum { LAYOUT_ONE, LAYOUT_HALVES, LAYOUT_SEPARATE };
static const char *const vias[] = {"write", "vmsplice", NULL};
static const char *const layouts[] = {"one", "halves", "separate", NULL};

static int via, layout;
static uint64_t buffer_size = 256 * KIB, pipe_size, offset;
static bool huge, busy, untouched, gift, lock, rewrite, staged;
static struct stage stage;
static struct meter meter;

static const struct option_row options[] = {
    {"via", "the system call (default: write)", .choice = &via, .choices = vias},
    {"buffer", "bytes offered in one call (default: 256K)", .size = &buffer_size},
    {"pipe-size", "the pipe's capacity (default: as it is)", .size = &pipe_size},
    {"layout", "one buffer, or two in turn: halves of one mapping, or a mapping each",
     .choice = &layout, .choices = layouts},
    {"offset", "a mapping's first buffer starts this far into a page", .size = &offset},
    {"huge", "use transparent huge pages", .flag = &huge},
    {"busy", "spin on a full pipe instead of sleeping", .flag = &busy},
    {"backoff", "nanoseconds to leave the pipe alone after finding it full, with --busy",
     .size = &meter.backoff_ns},
    {"staged", "vmsplice into a private pipe, and splice from there", .flag = &staged},
    {"untouched", "never write to the buffers: the stream is zeros", .flag = &untouched},
    {"gift", "pass SPLICE_F_GIFT", .flag = &gift},
    {"lock", "mlock the buffers", .flag = &lock},
    {"rewrite", "refill a buffer before each turn, so that the stream never repeats",
     .flag = &rewrite},
    {"bytes", "stop after this many bytes", .size = &meter.byte_limit},
    {"time", "stop after this many milliseconds", .size = &meter.time_limit_ms},
    {0},
};

/* Page faults happen here, outside the measurement. */
static uint8_t *prefault(size_t count)
{
    size_t size = offset + count * buffer_size;
    require_memory(size);
    uint8_t *mapping = map_buffer(size, huge);
    for (size_t i = 0; i < count && !untouched; i++)
        pattern_fill(mapping + offset + i * buffer_size, buffer_size, 0);
    if (lock && mlock(mapping, size))
        skip("mlock of %zu KiB was refused; raise the limit (ulimit -l)", size >> 10);
    if (huge && !untouched)
        require_huge(mapping, size);
    /* Reading maps the shared zero page, which smaps never counts; ask a twin whether THP works. */
    if (huge && untouched) {
        uint8_t *twin = map_buffer(HUGE_PAGE, true);
        twin[0] = 1;
        require_huge(twin, HUGE_PAGE);
        unmap_buffer(twin, HUGE_PAGE);
    }
    return mapping + offset;
}

static ssize_t offer_staged(const struct iovec *rest, unsigned flags)
{
    if (!stage.held) {
        ssize_t lent = vmsplice(stage.in, rest, 1, flags);
        if (lent < 0)
            return lent;
        stage.held = (size_t)lent;
        meter.staging_calls++;
    }
    ssize_t moved = splice(stage.out, NULL, STDOUT_FILENO, NULL, stage.held, flags);
    stage.held -= moved > 0 ? (size_t)moved : 0;
    return moved;
}

/* Returns how much went into the pipe, or -1. */
static ssize_t offer(const struct iovec *rest)
{
    unsigned flags = (busy ? SPLICE_F_NONBLOCK : 0) | (gift ? SPLICE_F_GIFT : 0);
    if (via == VIA_WRITE)
        return write(STDOUT_FILENO, rest->iov_base, rest->iov_len);
    return staged ? offer_staged(rest, flags) : vmsplice(STDOUT_FILENO, rest, 1, flags);
}

/* The timed loop. False if the reader went away first. */
static bool pump(uint8_t *const buffers[2])
{
    for (int turn = 0;; turn ^= 1) {
        if (rewrite)
            pattern_fill(buffers[turn], buffer_size, meter.bytes);
        for (size_t sent = 0; sent < buffer_size;) {
            struct iovec rest = {buffers[turn] + sent, meter_allows(&meter, buffer_size - sent)};
            ssize_t moved = offer(&rest);
            if (moved >= 0 && !meter_moved(&meter, (size_t)moved))
                return true;
            if (moved >= 0)
                sent += (size_t)moved;
            else if (errno == EAGAIN)
                meter_refused(&meter);
            else if (errno == EPIPE)
                return false;
            else if (errno != EINTR)
                via == VIA_VMSPLICE ? fail_splicing("vmsplice") : fail_errno("write");
        }
    }
}

int main(int argc, char **argv)
{
    parse_options(argc, argv,
                  "Writes to stdout, a pipe, until the reader leaves or a limit is reached.\n"
                  "Byte i of each buffer is i % 251.",
                  options);
    if (!buffer_size)
        fail_usage("--buffer must be above 0");
    if (offset >= 4096)
        fail_usage("--offset must be below 4096");
    if ((gift || staged) && via != VIA_VMSPLICE)
        fail_usage("--gift and --staged need --via vmsplice");
    if (rewrite && untouched)
        fail_usage("--rewrite and --untouched contradict each other");
    signal(SIGPIPE, SIG_IGN);
    size_t granted = require_pipe_size(STDOUT_FILENO, pipe_size);
    if (staged)
        stage = stage_open(STDOUT_FILENO);
    if (busy && via == VIA_WRITE && fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK))
        fail_errno("F_SETFL");

    uint8_t *first = prefault(layout == LAYOUT_HALVES ? 2 : 1);
    uint8_t *buffers[2] = {first, layout == LAYOUT_ONE      ? first
                                  : layout == LAYOUT_HALVES ? first + buffer_size
                                                            : prefault(1)};
    meter.start_ns = timed_begin();
    bool finished = pump(buffers);
    struct record record = meter_record(&meter);

    if (!finished && (meter.byte_limit || meter.time_limit_ms))
        fail("the reader closed the pipe early, after %ju bytes", (uintmax_t)meter.bytes);
    if (!finished && !records_wanted())
        return 0;
    if (!meter.bytes)
        record.ns = 0;
    fact_int(&record, "pipe_size", granted);
    fact_int(&record, "writer_bytes", meter.bytes);
    fact_int(&record, "writer_calls", meter_system_calls(&meter));
    fact_int(&record, "writer_refusals", meter.refusals);
    fact_int(&record, "writer_huge_bytes", huge_bytes(first));
    fact_int(&record, "writer_offset", (uintptr_t)first % 4096);
    fact_int(&record, "writer_cpu", (uint64_t)sched_getcpu());
    record_emit(&record);
    return 0;
}
