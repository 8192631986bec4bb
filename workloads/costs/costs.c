/* io-costs: the unit costs from which `bytelab explain` makes its estimates. */
#include "clock.h"
#include "fail.h"
#include "memory.h"
#include "options.h"
#include "record.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SMALL 64
#define CALLS 8192
#define BLOCK (128 * KIB)

static uint64_t size = 16 * MIB;
static const char *folder = ".";

static const struct option_row options[] = {
    {"size", "of the file that is copied and the memory that is faulted in (default: 16M)",
     .size = &size},
    {"folder", "where the temporary file goes (default: .)", .text = &folder},
    {0},
};

static uint8_t *buffer;

static void require_moved(ssize_t moved, size_t wanted, const char *call)
{
    if (moved < 0)
        fail_errno("%s", call);
    if ((size_t)moved != wanted)
        fail("%s moved %zd of %zu bytes", call, moved, wanted);
}

static uint64_t start_cpu_ns;

/* On a busy machine, CPU time still says roughly what a thing costs. */
static uint64_t cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t begin(void)
{
    start_cpu_ns = cpu_ns();
    return now_ns();
}

static void report(const char *cost, uint64_t start_ns, uint64_t ops, uint64_t bytes)
{
    struct record record = {
        .ns = now_ns() - start_ns, .start_ns = start_ns, .ops = ops, .bytes = bytes};
    metric_int(&record, "cpu_ns", cpu_ns() - start_cpu_ns);
    point_text(&record, "cost", cost);
    record_emit(&record);
}

static void time_writes(const char *cost, int fd)
{
    uint64_t start = begin();
    for (int i = 0; i < CALLS; i++)
        require_moved(write(fd, buffer, SMALL), SMALL, "write");
    report(cost, start, CALLS, CALLS * SMALL);
}

static void time_reads(const char *cost, int fd, size_t length, uint64_t calls)
{
    uint64_t start = begin();
    for (uint64_t i = 0; i < calls; i++)
        require_moved(pread(fd, buffer, length, (off_t)(i * length)), length, "pread");
    report(cost, start, calls, calls * length);
}

/* One thread at both ends, so this is the least that a call on a pipe costs: nobody is woken. */
static void time_pipe(void)
{
    int ends[2];
    if (pipe(ends))
        fail_errno("pipe");
    uint64_t start = begin();
    for (int i = 0; i < CALLS / 2; i++) {
        require_moved(write(ends[1], buffer, SMALL), SMALL, "write");
        require_moved(read(ends[0], buffer, SMALL), SMALL, "read");
    }
    report("pipe-call", start, CALLS, CALLS * SMALL);
}

/* The second pass counts: in a guest, the first may also wait for the host to provide memory. */
static void time_faults(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (int pass = 0; pass < 2; pass++) {
        uint8_t *fresh = map_buffer(size, false);
        uint64_t start = begin();
        for (size_t at = 0; at < size; at += page)
            fresh[at] = 1;
        keep(fresh);
        if (pass)
            report("fault", start, size / page, size);
        unmap_buffer(fresh, size);
    }
}

static int temporary_file(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/io-costs-XXXXXX", folder);
    int fd = mkstemp(path);
    if (fd < 0 || unlink(path))
        fail_errno("a temporary file in %s", folder);
    return fd;
}

static void verify(int file)
{
    memset(buffer, 0, BLOCK);
    require_moved(pread(file, buffer, BLOCK, 0), BLOCK, "pread");
    if (pattern_mismatch(buffer, BLOCK, 0) != BLOCK)
        fail("wrong bytes: the file does not hold what was written");
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Times a small system call, a page fault and a copy from a file.",
                  options);
    if (size < MIB)
        fail_usage("--size must be at least 1M");
    require_memory(2 * size);
    buffer = map_buffer(BLOCK, false);
    pattern_fill(buffer, BLOCK, 0);
    int file = temporary_file(), null = open("/dev/null", O_WRONLY);
    if (null < 0)
        fail_errno("/dev/null");
    for (uint64_t done = 0; done < size; done += BLOCK)
        require_moved(write(file, buffer, BLOCK), BLOCK, "write");
    verify(file);

    time_reads("copy", file, BLOCK, size / BLOCK);
    time_reads("file-read", file, SMALL, CALLS);
    time_writes("file-write", file);
    time_writes("device-call", null);
    time_pipe();
    time_faults();
    return 0;
}
