/* pipe-write: the writing end of every pipe experiment. */
#include "fail.h"
#include "memory.h"
#include "meter.h"
#include "options.h"
#include "restrictions.h"
#include "stage.h"
#include "tee.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { VIA_WRITE, VIA_VMSPLICE, VIA_TEE };
enum { LAYOUT_ONE, LAYOUT_HALVES, LAYOUT_SEPARATE };
static const char *const vias[] = {"write", "vmsplice", "tee", NULL};
static const char *const layouts[] = {"one", "halves", "separate", NULL};

static int via, layout;
static uint64_t buffer_size = 256 * KIB, pipe_size, offset;
static bool huge, busy, untouched, gift, lock, rewrite, staged, wide;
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
    {"wide", "with --via tee, put 32 KiB in each slot of the pipe, not 4", .flag = &wide},
    {"untouched", "never write to the buffers: the stream is zeros", .flag = &untouched},
    {"gift", "pass SPLICE_F_GIFT", .flag = &gift},
    {"lock", "mlock the buffers", .flag = &lock},
    {"rewrite", "refill a buffer before each use, so that the stream never repeats",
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
    size_t period = via == VIA_TEE ? TEE_PERIOD : buffer_size;
    for (size_t start = offset; start < size && !untouched; start += period)
        pattern_fill(mapping + start, period, 0);
    if (lock && mlock(mapping, size))
        skip("mlock of %zu KiB exceeds `ulimit -l`; " LOCK_MORE, size >> 10);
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
        meter.now.staging_calls++;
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
    if (via == VIA_TEE)
        return tee(stage.out, STDOUT_FILENO, rest->iov_len, flags);
    return staged ? offer_staged(rest, flags) : vmsplice(STDOUT_FILENO, rest, 1, flags);
}

/* The timed loop. False if the reader went away first. */
static bool pump(uint8_t *const buffers[2])
{
    size_t current = meter.position / buffer_size % 2, sent = meter.position % buffer_size;
    for (;; current ^= 1, sent = 0) {
        if (rewrite && !sent)
            pattern_fill(buffers[current], buffer_size, meter.position);
        while (sent < buffer_size) {
            struct iovec rest = {buffers[current] + sent, meter_allows(&meter, buffer_size - sent)};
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
                via == VIA_WRITE ? fail_errno("write") : fail_splicing(vias[via]);
        }
    }
}

static void check_options(void)
{
    if (!buffer_size)
        fail_usage("--buffer must be above 0");
    if (offset >= 4096)
        fail_usage("--offset must be below 4096");
    if ((gift || staged) && via != VIA_VMSPLICE)
        fail_usage("--gift and --staged need --via vmsplice");
    if (rewrite && untouched)
        fail_usage("--rewrite and --untouched contradict each other");
    if (wide && via != VIA_TEE)
        fail_usage("--wide needs --via tee");
    if (via == VIA_TEE && (rewrite || offset || layout != LAYOUT_ONE))
        fail_usage("--via tee repeats one page: it takes no --rewrite, --offset or --layout");
    if (via == VIA_TEE && buffer_size % (wide ? WIDE_SLOT : TEE_PERIOD))
        fail_usage("--buffer must be a multiple of 4K with --via tee, and of 32K with --wide");
}

int main(int argc, char **argv)
{
    parse_options(argc, argv,
                  "Writes to stdout, a pipe, until the reader leaves or a limit is reached.\n"
                  "Byte i of each buffer is i % 251; with --via tee, byte i of each 4 KiB.",
                  options);
    check_options();
    signal(SIGPIPE, SIG_IGN);
    size_t granted = require_pipe_size(STDOUT_FILENO, pipe_size);
    if (staged || via == VIA_TEE)
        stage = stage_open(STDOUT_FILENO);
    if (busy && via == VIA_WRITE && fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK))
        fail_errno("F_SETFL");

    uint8_t *first = prefault(layout == LAYOUT_HALVES ? 2 : 1);
    uint8_t *buffers[2] = {first, layout == LAYOUT_ONE      ? first
                                  : layout == LAYOUT_HALVES ? first + buffer_size
                                                            : prefault(1)};
    if (wide)
        stock_with_wide_slots(&stage, first);
    else if (via == VIA_TEE)
        stock_with_pages(&stage, first, buffer_size);
    size_t huge_size = huge_bytes(first), backlog = 2 * (wide ? stage.held : granted);

    while (meter_next_turn(&meter)) {
        bool finished = !meter_warm_up(&meter, backlog) || pump(buffers);
        meter_start(&meter);
        finished = finished && pump(buffers);
        struct record record = meter_record(&meter);

        if (!finished && (meter.byte_limit || meter.time_limit_ms))
            fail("the reader closed the pipe early, after %ju bytes", (uintmax_t)meter.position);
        if (!finished && !records_wanted())
            return 0;
        meter_facts(&meter, &record, "writer");
        if (!turns_wanted())
            fact_int(&record, "writer_bytes", meter.position);
        fact_int(&record, "pipe_size", granted);
        fact_int(&record, "writer_huge_bytes", huge_size);
        fact_int(&record, "writer_offset", (uintptr_t)first % 4096);
        fact_int(&record, "writer_cpu", (uint64_t)sched_getcpu());
        if (busy)
            fact_bool(&record, "spins", true);
        record_emit(&record);
    }
    return 0;
}
