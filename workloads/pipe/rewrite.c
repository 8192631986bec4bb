/*
 * pipe-rewrite: four ways to send a stream that never repeats. It goes round a ring of huge pages,
 * and each lap changes one byte in every cache line, as a generator that updates its text would.
 */
#include "cow.h"
#include "fail.h"
#include "memory.h"
#include "meter.h"
#include "options.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define RING (4 * HUGE_PAGE)
#define CHUNK (512 * KIB)
#define LINE 64

enum { VIA_WRITE, VIA_FRESH, VIA_COW, VIA_REUSE };
static const char *const vias[] = {"write", "fresh", "cow", "reuse", NULL};

static int via;
static bool verify;
static struct meter meter;

static const struct option_row options[] = {
    {"via",
     "write (default): the kernel copies\n        "
     "fresh: vmsplice, and fill new pages each lap\n        "
     "cow: vmsplice, and write-protect the ring each lap\n        "
     "reuse: vmsplice alone, which corrupts the stream behind a splicing stage",
     .choice = &via, .choices = vias},
    {"verify", "check such a stream on stdin instead, and report its wrong bytes", .flag = &verify},
    {"bytes", "stop after this many bytes", .size = &meter.byte_limit},
    {"time", "stop at the end of a lap, after this many milliseconds",
     .size = &meter.time_limit_ms},
    {0},
};

static uint64_t laps_replaced;

/* The first byte of each line counts the laps, and the others are dots. */
static uint8_t byte_at(uint64_t position)
{
    return position % LINE ? '.' : (uint8_t)(position / RING);
}

/* Returns whether the ring still holds the last lap's bytes. */
static bool begin_lap(uint8_t *ring)
{
    static long faults;
    if (via == VIA_FRESH && madvise(ring, RING, MADV_DONTNEED))
        fail_errno("MADV_DONTNEED");
    if (via == VIA_COW && pages_were_split(RING, &faults)) {
        replace_pages(ring, RING);
        laps_replaced++;
        return false;
    }
    if (via == VIA_COW && !cow_protect(ring, RING))
        fail_errno("forking");
    return via != VIA_FRESH && meter.position;
}

static bool send_chunk(uint8_t *chunk, size_t size)
{
    if (via == VIA_WRITE)
        return write_all(STDOUT_FILENO, chunk, size);
    for (struct iovec rest = {chunk, size}; rest.iov_len;) {
        ssize_t lent = vmsplice(STDOUT_FILENO, &rest, 1, 0);
        if (lent >= 0)
            rest = (struct iovec){(uint8_t *)rest.iov_base + lent, rest.iov_len - (size_t)lent};
        else if (errno == EPIPE)
            return false;
        else if (errno != EINTR)
            fail_splicing("vmsplice");
    }
    return true;
}

/* Whole laps, so that each is charged its one fork. False if the reader went away first. */
static bool pump(uint8_t *ring)
{
    for (bool more = true; more;) {
        bool kept = begin_lap(ring);
        size_t lap = meter_allows(&meter, RING);
        uint8_t count = byte_at(meter.position);
        for (size_t done = 0; done < lap; done += CHUNK) {
            if (!kept)
                memset(ring + done, '.', CHUNK);
            for (size_t i = done; i < done + CHUNK; i += LINE)
                ring[i] = count;
            if (!send_chunk(ring + done, lap - done < CHUNK ? lap - done : CHUNK))
                return false;
        }
        more = meter_moved(&meter, lap);
    }
    return true;
}

static void count_wrong_bytes(void)
{
    static uint8_t buffer[64 * KIB];
    uint64_t position = 0, wrong = 0;
    for (ssize_t got; (got = read(STDIN_FILENO, buffer, sizeof(buffer)));) {
        if (got < 0)
            fail_errno("read");
        for (ssize_t i = 0; i < got; i++)
            wrong += buffer[i] != byte_at(position++);
    }
    struct record record = {0};
    fact_int(&record, "checked_bytes", position);
    fact_int(&record, "wrong_bytes", wrong);
    record_emit(&record);
    if (wrong)
        fail("wrong bytes: %ju of %ju", (uintmax_t)wrong, (uintmax_t)position);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Writes a stream that changes on every lap to stdout, a pipe.",
                  options);
    if (verify) {
        count_wrong_bytes();
        return 0;
    }
    signal(SIGPIPE, SIG_IGN);
    size_t granted = require_pipe_size(STDOUT_FILENO, MIB);
    const char *problem = via == VIA_COW ? cow_open() : NULL;
    if (problem)
        skip("copy-on-write cannot be used: %s", problem);
    require_memory(RING);
    uint8_t *ring = map_buffer(RING, true);
    memset(ring, 0, RING);
    require_huge(ring, RING);

    while (meter_next_turn(&meter)) {
        bool finished = !meter_warm_up(&meter, 0) || pump(ring);
        meter_start(&meter);
        laps_replaced = 0;
        finished = finished && pump(ring);
        struct record record = meter_record(&meter);
        if (!finished && (meter.byte_limit || meter.time_limit_ms))
            fail("the reader closed the pipe early, after %ju bytes", (uintmax_t)meter.position);
        if (!finished && !records_wanted())
            return 0;
        fact_int(&record, "pipe_size", granted);
        if (via == VIA_COW)
            fact_int(&record, "laps_replaced", laps_replaced);
        record_emit(&record);
    }
    return 0;
}
