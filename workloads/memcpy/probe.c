/*
 * cliff-probe: the cliff finder's instrument. It times each point of a list, in order, within some
 * ten microseconds. A point's figure is its best batch of a few, which leaves interrupts out.
 */
#include "arena.h"
#include "clock.h"
#include "fail.h"
#include "memory.h"
#include "options.h"
#include "pipes.h"
#include "record.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_USER_SIZE (8 * MIB)
#define MAX_KERNEL_SIZE (2 * PAGE) /* what the smallest pipe holds */
#define BATCHES 4
#define PLACEMENTS 13
#define BATCH_NS 1000
#define LONG_BATCH_NS 100000 /* of these, two are enough */

enum kind { READ, WRITE, PIPE_READ, PIPE_WRITE, COPY };
static const char *const system_calls[] = {"read", "write", "pipe-read", "pipe-write"};

struct point {
    char name[32];
    enum kind kind;
    copy_function *copy;
    struct pair pair;
    size_t piece;   /* a copy is made in calls of at most this many bytes; 0 for one call */
    bool untouched; /* the page after the source */
};

static const char *folder = ".";
static int file = -1, ends[2] = {-1, -1};

static void open_file(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/cliff-probe-XXXXXX", folder);
    if ((file = mkstemp(path)) < 0 || unlink(path))
        fail_errno("a scratch file in %s", folder);
}

static void open_pipe(void)
{
    if (pipe2(ends, O_NONBLOCK))
        fail_errno("pipe2");
    if (require_pipe_size(ends[1], 0) < MAX_KERNEL_SIZE)
        skip("new pipes hold under 8 KiB; raise the sysctl fs.pipe-max-size");
}

static void moved(const char *call, ssize_t count, size_t size)
{
    if (count < 0)
        fail_errno("%s", call);
    if ((size_t)count != size)
        fail("%s moved %zd of %zu bytes", call, count, size);
}

/* The source goes into the kernel, at the start of a page. */
static void put(const struct point *point)
{
    const struct pair *pair = &point->pair;
    bool piped = point->kind >= PIPE_READ;
    moved("write",
          piped ? write(ends[1], pair->src, pair->size) : pwrite(file, pair->src, pair->size, 0),
          pair->size);
}

/* And comes back out, into the destination. */
static void get(const struct point *point)
{
    const struct pair *pair = &point->pair;
    bool piped = point->kind >= PIPE_READ;
    moved("read",
          piped ? read(ends[0], pair->dst, pair->size) : pread(file, pair->dst, pair->size, 0),
          pair->size);
}

static void copy_in_pieces(const struct point *point, uint64_t count)
{
    const struct pair pair = point->pair;
    while (count--)
        for (size_t at = 0; at < pair.size; at += point->piece)
            point->copy(pair.dst + at, pair.src + at,
                        pair.size - at < point->piece ? pair.size - at : point->piece);
}

/* A pipe needs its other end served between calls, which is kept out of the time. */
static uint64_t time_pipe(const struct point *point, uint64_t count)
{
    uint64_t ns = 0;
    while (count--) {
        uint64_t start = now_ns();
        put(point);
        uint64_t middle = now_ns();
        get(point);
        ns += point->kind == PIPE_WRITE ? middle - start : now_ns() - middle;
    }
    return ns;
}

static uint64_t time_batch(const struct point *point, uint64_t count)
{
    if (point->kind == PIPE_READ || point->kind == PIPE_WRITE)
        return time_pipe(point, count);
    uint64_t start = now_ns();
    if (point->kind != COPY)
        while (count--)
            (point->kind == READ ? get : put)(point);
    else if (point->piece)
        copy_in_pieces(point, count);
    else
        pair_copy(&point->pair, point->copy, count);
    return now_ns() - start;
}

/*
 * Times and verifies one batch, doubling `count` until it is long enough for the clock. `turn`
 * varies the bytes, so that what is left in the file cannot pass. It also varies the pages: some
 * pairs of physical pages alias, which would make a whole process's sweep show a false cliff.
 */
static uint64_t take_turn(struct point point, uint64_t turn, uint64_t *count)
{
    point.pair.src += turn % PLACEMENTS * PAGE;
    point.pair.dst += turn % PLACEMENTS * 2 * PAGE;
    pair_prepare(&point.pair, turn);
    if (point.untouched)
        pair_drop_next_page(&point.pair);
    if (point.kind == READ)
        put(&point);
    uint64_t ns;
    while ((ns = time_batch(&point, *count)) < BATCH_NS)
        *count *= 2;
    if (point.kind == WRITE)
        get(&point);
    pair_verify(&point.pair, turn, point.name);
    return ns;
}

static void measure(const struct point *point)
{
    static uint64_t turn;
    struct record best = {0};
    uint64_t count = 1;
    for (int done = 0; done < (best.ns > LONG_BATCH_NS ? 2 : BATCHES); done++) {
        uint64_t ns = take_turn(*point, turn++, &count);
        if (!best.ns || ns * best.ops < best.ns * count) {
            best.ns = ns;
            best.ops = count;
        }
    }
    best.bytes = best.ops * point->pair.size;
    record_emit(&best);
}

static struct point parse_point(const char *line, size_t number, uint8_t *arena)
{
    struct point point = {0};
    size_t size, distance;
    char last[16] = "";
    if (sscanf(line, "%31s %zu %zu %zu %15s", point.name, &size, &distance, &point.piece, last) <
            3 ||
        (*last && strcmp(last, "untouched")))
        fail_usage("line %zu: write a point as OPERATION SIZE DISTANCE [PIECE [untouched]]",
                   number);
    point.untouched = *last;
    while (point.kind < COPY && strcmp(point.name, system_calls[point.kind]))
        point.kind++;
    size_t most = point.kind == COPY ? MAX_USER_SIZE : MAX_KERNEL_SIZE;
    if (!size || size > most || distance >= PAGE || point.piece > (point.kind == COPY ? most : 0))
        fail_usage("line %zu: %s takes 1 to %zu bytes, at a distance under %zu%s", number,
                   point.name, most, PAGE, point.kind == COPY ? "" : ", in one piece");

    if (point.kind == COPY)
        point.copy = require_copy(strcmp(point.name, "memcpy") ? point.name : "libc");
    else if (point.kind <= WRITE && file < 0)
        open_file();
    else if (point.kind >= PIPE_READ && ends[0] < 0)
        open_pipe();
    bool writes = point.kind == WRITE || point.kind == PIPE_WRITE;
    point.pair = pair_in_pages(arena, size, writes ? -distance % PAGE : 0, writes ? 0 : distance);
    return point;
}

/* Where programs' buffers land if they do nothing about it. */
static void report_malloc(void)
{
    void *large = malloc(64 * MIB);
    struct record record = {0};
    if (large)
        fact_int(&record, "malloc_offset", (uintptr_t)large % PAGE);
    record_emit(&record);
    free(large);
}

int main(int argc, char **argv)
{
    const char *path = NULL;
    const struct option_row options[] = {
        {"points", "the file of points (default: stdin)", .text = &path},
        {"dir", "where read and write keep their file (default: .)", .text = &folder},
        {0},
    };
    parse_options(
        argc, argv,
        "Times each line of OPERATION SIZE DISTANCE [PIECE [untouched]]. An operation is\n"
        "read, write, pipe-read, pipe-write, memcpy or a --copy of memcpy-sweep.\n"
        "`untouched` leaves the page after the source absent.",
        options);
    FILE *points = path ? fopen(path, "re") : stdin;
    if (!points)
        fail_usage("--points: %s: %m", path);
    uint8_t *arena = map_arena(pair_room(MAX_USER_SIZE + PLACEMENTS * PAGE));
    report_malloc();
    char line[128];
    for (size_t number = 1; fgets(line, sizeof(line), points); number++) {
        struct point point = parse_point(line, number, arena);
        measure(&point);
    }
    return 0;
}
