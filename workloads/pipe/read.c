/* pipe-read: the reading end of every pipe experiment, and the judge of what came through. */
#include "fail.h"
#include "memory.h"
#include "meter.h"
#include "options.h"
#include "stage.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { VIA_READ, VIA_SPLICE, VIA_VMSPLICE };
enum { EXPECT_ANYTHING, EXPECT_PATTERN, EXPECT_ZEROS };
static const char *const vias[] = {"read", "splice", "vmsplice", NULL};
static const char *const expectations[] = {"anything", "pattern", "zeros", NULL};

static int via, expect;
static uint64_t buffer_size = 256 * KIB, offset, period;
static bool huge, busy, touch, tally, staged, untimed;
static struct stage stage;
static struct meter meter;

static const struct option_row options[] = {
    {"via", "read into a buffer (default), splice to /dev/null unread, or copy by vmsplice",
     .choice = &via, .choices = vias},
    {"buffer", "bytes asked for in one call (default: 256K)", .size = &buffer_size},
    {"offset", "the buffer's distance from the start of a page", .size = &offset},
    {"huge", "put the buffer in transparent huge pages", .flag = &huge},
    {"busy", "spin on an empty pipe instead of sleeping", .flag = &busy},
    {"backoff", "nanoseconds to leave the pipe alone after finding it empty, with --busy",
     .size = &meter.backoff_ns},
    {"staged", "splice into a private pipe, and take from there", .flag = &staged},
    {"touch", "add up every byte that was read", .flag = &touch},
    {"bytes", "stop after this many bytes", .size = &meter.byte_limit},
    {"time", "stop after this many milliseconds", .size = &meter.time_limit_ms},
    {"untimed", "report no time, so that the writer's counts", .flag = &untimed},
    {"expect", "check every byte, and fail on a wrong one; splice then goes to a file",
     .choice = &expect, .choices = expectations},
    {"period", "the pattern restarts after this many bytes: the writer's --buffer",
     .size = &period},
    {"tally", "with --expect, count wrong bytes instead of failing", .flag = &tally},
    {0},
};

static uint64_t checksum, wrong_bytes;

static inline __attribute__((always_inline)) uint64_t add_lanes(const uint8_t *data, size_t size)
{
    typedef uint64_t lanes __attribute__((vector_size(32), aligned(1), may_alias));
    lanes even = {0}, odd = {0};
    size_t i = 0;
    for (; i + 64 <= size; i += 64) {
        even += *(const lanes *)(data + i);
        odd += *(const lanes *)(data + i + 32);
    }
    even += odd;
    uint64_t sum = even[0] + even[1] + even[2] + even[3];
    for (; i < size; i++)
        sum += data[i];
    return sum;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static uint64_t add_with_avx2(const uint8_t *data, size_t size)
{
    return add_lanes(data, size);
}
#endif

/* target_clones would choose too, but through an ifunc, which musl's loader refuses. */
static uint64_t add_up(const uint8_t *data, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return add_with_avx2(data, size);
#endif
    return add_lanes(data, size);
}

/* How many bytes are right before the first wrong one, or before the pattern restarts. */
static size_t count_right(const uint8_t *data, size_t size, uint64_t position)
{
    if (expect == EXPECT_PATTERN && !period)
        return pattern_mismatch(data, size, position);
    if (expect == EXPECT_PATTERN) {
        size_t until_restart = period - position % period;
        return pattern_mismatch(data, size < until_restart ? size : until_restart,
                                position % period);
    }
    size_t zeros = 0;
    while (zeros < size && !data[zeros])
        zeros++;
    return zeros;
}

static void verify(const uint8_t *data, size_t size, uint64_t position)
{
    for (size_t i = 0; i < size;) {
        size_t right = count_right(data + i, size - i, position + i);
        if (!right && !tally)
            fail("wrong bytes: byte %ju of the stream is %u", (uintmax_t)(position + i), data[i]);
        wrong_bytes += !right;
        i += right ? right : 1;
    }
}

static ssize_t take_from(int source, uint8_t *buffer, size_t size, int sink)
{
    off64_t start = 0;
    if (via == VIA_READ)
        return read(source, buffer, size);
    if (via == VIA_VMSPLICE)
        return vmsplice(source, &(struct iovec){buffer, size}, 1, busy ? SPLICE_F_NONBLOCK : 0);
    return splice(source, NULL, sink, expect ? &start : NULL, size, busy ? SPLICE_F_NONBLOCK : 0);
}

static ssize_t take_staged(uint8_t *buffer, size_t size, int sink)
{
    if (!stage.held) {
        ssize_t got =
            splice(STDIN_FILENO, NULL, stage.in, NULL, size, busy ? SPLICE_F_NONBLOCK : 0);
        if (got <= 0)
            return got;
        stage.held = (size_t)got;
        meter.now.staging_calls++;
    }
    ssize_t moved = take_from(stage.out, buffer, size, sink);
    stage.held -= moved > 0 ? (size_t)moved : 0;
    return moved;
}

/* Returns the bytes taken from the pipe: 0 at its end, -1 if it is empty for now. */
static ssize_t take(uint8_t *buffer, size_t size, int sink)
{
    ssize_t moved =
        staged ? take_staged(buffer, size, sink) : take_from(STDIN_FILENO, buffer, size, sink);
    if (moved < 0 && errno != EAGAIN && errno != EINTR)
        via == VIA_READ ? fail_errno("read") : fail_splicing(vias[via]);
    if (moved > 0 && expect && via == VIA_SPLICE && pread(sink, buffer, moved, 0) != moved)
        fail_errno("reading back what was spliced");
    if (moved > 0 && expect)
        verify(buffer, (size_t)moved, meter.position);
    if (moved > 0 && touch)
        checksum += add_up(buffer, (size_t)moved);
    return moved;
}

/* The timed loop. False if the stream ended first. */
static bool drain(uint8_t *buffer, int sink)
{
    for (;;) {
        ssize_t moved = take(buffer, meter_allows(&meter, buffer_size), sink);
        if (moved < 0)
            meter_refused(&meter);
        else if (!moved || !meter_moved(&meter, (size_t)moved))
            return moved != 0;
    }
}

/*
 * The clock starts once there is something to read, which keeps the writer's set-up out. A tee
 * waits for that without taking a byte. poll() would too, but after one poll the kernel wakes
 * readers on every write.
 */
static void await_writer(void)
{
    int spare[2];
    if (pipe(spare))
        fail_errno("pipe");
    while (tee(STDIN_FILENO, spare[1], 1, 0) < 0 && errno == EINTR)
        continue;
    close(spare[0]);
    close(spare[1]);
}

/* What the writer has sent and we have not taken. */
static uint64_t backlog(void)
{
    int queued;
    if (ioctl(STDIN_FILENO, FIONREAD, &queued))
        fail_errno("FIONREAD");
    return (uint64_t)queued + stage.held;
}

static void report(struct record record, const uint8_t *buffer)
{
    meter_facts(&meter, &record, "reader");
    fact_int(&record, "pipe_size", require_pipe_size(STDIN_FILENO, 0));
    fact_int(&record, "reader_cpu", (uint64_t)sched_getcpu());
    if (via != VIA_SPLICE)
        fact_int(&record, "reader_offset", (uintptr_t)buffer % 4096);
    if (tally)
        fact_int(&record, "wrong_bytes", wrong_bytes);
    if (busy)
        fact_bool(&record, "spins", true);
    record_emit(&record);
}

int main(int argc, char **argv)
{
    parse_options(
        argc, argv,
        "Drains stdin, a pipe, until it ends or a limit is reached, and reports how fast.",
        options);
    if (!buffer_size)
        fail_usage("--buffer must be above 0");
    if (via == VIA_SPLICE && (touch || offset))
        fail_usage("--touch and --offset need --via read or --via vmsplice");
    if (untimed && (meter.byte_limit || meter.time_limit_ms))
        fail_usage("--untimed reads to the end: it takes no --bytes or --time");
    require_pipe_size(STDIN_FILENO, 0);
    int sink = expect ? memfd_create("spliced", 0) : open("/dev/null", O_WRONLY);
    if (sink < 0)
        fail_errno("opening the sink");

    size_t mapped = offset + buffer_size;
    if (via == VIA_SPLICE && !expect && !huge)
        mapped = 4096; /* nothing is copied */
    require_memory(mapped);
    uint8_t *mapping = map_buffer(mapped, huge), *buffer = mapping + offset;
    memset(mapping, 1, mapped); /* page faults happen here */
    if (huge)
        require_huge(mapping, mapped);

    await_writer();
    if (staged) /* the writer has sized the pipe by now */
        stage = stage_open(STDIN_FILENO);
    if (busy && via == VIA_READ && fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK))
        fail_errno("F_SETFL");
    while (meter_next_turn(&meter)) {
        bool finished = !meter_warm_up(&meter, backlog()) || drain(buffer, sink);
        if (!untimed)
            meter_start(&meter);
        finished = finished && drain(buffer, sink);
        struct record record = untimed ? (struct record){0} : meter_record(&meter);
        if (!finished && (meter.byte_limit || meter.time_limit_ms || !meter.position))
            fail("the stream ended early, after %ju bytes", (uintmax_t)meter.position);
        report(record, buffer);
    }
    keep(&checksum);
    return 0;
}
