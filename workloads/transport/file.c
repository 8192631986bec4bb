/*
 * transport-file: copies a file into a new one, again and again.
 *
 * As with cp, a copy is done when it is in the page cache. Making the empty file, removing it, and
 * putting the source into or out of the cache are kept off the clock.
 */
#include "clock.h"
#include "copy.h"
#include "cpu.h"
#include "fail.h"
#include "files.h"
#include "options.h"
#include "timed.h"
#include "turns.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WARMING_BYTES MIB
#define MAX_DEPTH 4096
#define MAX_BUFFERS (1024 * MIB) /* as much as io_uring registers in one piece */

enum { CACHED, COLD, AS_IT_IS };
static const struct copy_way *const ways[] = {
    &by_read_write, &by_mmap, &by_sendfile, &by_splice, &by_copy_file_range, &by_io_uring,
};

static const char *path, *folder, *out;
static int via, cache = CACHED, direct;
static uint64_t chunk = 128 * KIB, depth = 1, time_ms = 1000, make_size;
static bool verify, read_only;

static const struct option_row options[] = {
    {"file", "what to copy", .text = &path},
    {"via", "the way (default: read-write)", .choice = &via,
     .choices = (const char *const[]){"read-write", "mmap", "sendfile", "splice", "copy-file-range",
                                      "io-uring", NULL}},
    {"buffer", "bytes a call (default: 128K)", .size = &chunk},
    {"depth", "for io-uring, how many buffers are in flight (default: 1)", .size = &depth},
    {"cache", "where the file is before each copy (default: cached)", .choice = &cache,
     .choices = (const char *const[]){"cached", "cold", "as-it-is", NULL}},
    {"direct", "read a cold file with O_DIRECT (default: false)", .choice = &direct,
     .choices = (const char *const[]){"false", "true", NULL}},
    {"into", "the folder for the copies, which get no name (default: the file's)", .text = &folder},
    {"out", "copy once, to this new file, and keep it", .text = &out},
    {"read-only", "write no copy, to compare with tools that only read", .flag = &read_only},
    {"time", "milliseconds to time (default: 1000)", .size = &time_ms},
    {"verify", "copy once and compare every byte, untimed", .flag = &verify},
    {"make", "only write --file, with this many bytes, unless it exists", .size = &make_size},
    {0},
};

static const struct copy_way *way;
static struct copy whole;
static int source; /* never O_DIRECT */

struct totals {
    uint64_t start_ns, ns, cpu_ns, copies, calls;
    const char *made_by;
};

static void check_options(void)
{
    bool reads_to_buffer = way == &by_read_write || way == &by_io_uring;
    if (!depth || depth > MAX_DEPTH || (depth > 1 && way != &by_io_uring))
        fail_usage("--depth is for --via io-uring, and from 1 to %d", MAX_DEPTH);
    if (!chunk || chunk > MAX_BUFFERS / depth)
        fail_usage("--buffer times --depth must be from 1 to 1G");
    if ((direct || read_only) && !reads_to_buffer)
        fail_usage("--direct and --read-only are for --via read-write and io-uring");
    if (direct && (cache != COLD || chunk % DIRECT_ALIGNMENT))
        fail_usage("--direct needs --cache cold, and a --buffer that is a multiple of 4K");
    if (read_only && (verify || out))
        fail_usage("--read-only leaves no copy to verify or keep");
}

static void open_source(void)
{
    struct stat status;
    if ((source = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0 || fstat(source, &status) ||
        fcntl(source, F_SETFL, 0))
        fail_errno("%s", path);
    if (!S_ISREG(status.st_mode) || !status.st_size)
        fail_usage("--file: %s is empty, or not a regular file", path);
    whole = (struct copy){source, -1, (uint64_t)status.st_size, chunk, (unsigned)depth, direct};
    if (direct && (whole.from = open(path, O_RDONLY | O_CLOEXEC | O_DIRECT)) < 0) {
        if (errno == EINVAL)
            skip_direct();
        fail_errno("%s", path);
    }
    posix_fadvise(source, 0, 0, POSIX_FADV_SEQUENTIAL); /* doubles the readahead */
}

static int open_destination(void)
{
    if (!out)
        return read_only ? -1 : open_nameless(folder);
    int fd = open(out, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0) {
        skip_if_full();
        fail_errno("%s", out);
    }
    return fd;
}

/* copy_file_range lets the file system share the blocks, or have a server copy them. */
static const char *how_it_was_made(const struct copy *copy)
{
    if (way != &by_copy_file_range)
        return read_only ? "none" : "bytes";
    if (shares_extents(copy->to))
        return "reflink";
    bool passed_through = cached_pages(copy->to, 1) || cached_pages(copy->to, copy->size);
    return passed_through ? "bytes" : "offloaded";
}

/* Copies the first `size` bytes. It is timed, and added to `totals`, unless that is NULL. */
static void copy_once(uint64_t size, struct totals *totals)
{
    struct copy copy = whole;
    copy.size = size;
    copy.to = open_destination();
    if (cache != AS_IT_IS)
        require_cache(source, whole.size, cache == CACHED);
    if (way->before)
        way->before(&copy);
    if (totals) {
        uint64_t (*cpu_clock)(void) = way->cpu_ns ? way->cpu_ns : cpu_ns;
        uint64_t cpu_before = cpu_clock(), start_ns = timed_begin();
        totals->calls += way->run(&copy);
        totals->ns += timed_end() - start_ns;
        totals->cpu_ns += cpu_clock() - cpu_before;
        totals->start_ns = totals->copies++ ? totals->start_ns : start_ns;
        totals->made_by = how_it_was_made(&copy);
    } else {
        way->run(&copy);
    }
    if (way->after)
        way->after();
    /* Some file systems accept O_DIRECT and go through the page cache all the same. */
    if (direct && cached_pages(source, whole.size))
        skip_direct();
    if (verify)
        require_same_bytes(source, copy.to, size);
    if (copy.to >= 0 && close(copy.to)) {
        skip_if_full();
        fail_errno("closing the copy");
    }
}

/* Even the shortest warming starts io_uring's workers. A cold file is evicted again afterwards. */
static void warm(uint64_t ns)
{
    uint64_t until = now_ns() + ns;
    do
        copy_once(whole.size < WARMING_BYTES ? whole.size : WARMING_BYTES, NULL);
    while (now_ns() < until);
}

static void take_turn(const struct turn *turn)
{
    if (!out && (cache != COLD || turn->number == 1))
        warm(turn->warm_ns);
    struct totals totals = {0};
    uint64_t until = now_ns() + turn->timed_ns;
    do
        copy_once(whole.size, &totals);
    while (!out && now_ns() < until);

    struct record record = {.bytes = totals.copies * whole.size,
                            .ns = totals.ns,
                            .ops = totals.copies,
                            .start_ns = totals.start_ns};
    metric_int(&record, "cpu_ns", totals.cpu_ns);
    fact_text(&record, "copy", totals.made_by);
    fact_int(&record, "calls_a_copy", totals.calls / totals.copies);
    record_emit(&record);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Times one way of copying a file.", options);
    if (!path)
        fail_usage("--file is needed");
    signal(SIGXFSZ, SIG_IGN);
    if (make_size) {
        make_source(path, make_size);
        return 0;
    }
    way = ways[via];
    check_options();
    open_source();
    if (!folder)
        folder = dirname(strdupa(path));

    struct record facts = {0};
    if (way->open)
        way->open(&whole, &facts);
    if (verify) {
        copy_once(whole.size, NULL);
        fact_int(&facts, "verified_bytes", whole.size);
    }
    record_emit(&facts);
    for (struct turn turn = {0}; !verify && turn_next(&turn, time_ms);)
        take_turn(&turn);
    return 0;
}
