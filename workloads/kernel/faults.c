/*
 * Page faults. Each thread faults through a region of its own, drops its pages, and starts again,
 * so an operation includes the unmapping of what its fault mapped.
 */
#include "fail.h"
#include "loop.h"
#include "options.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REGION MIB              /* too small for a huge page */
#define FAULT_AROUND (64 * KIB) /* what one read fault maps of a cached file */
#define CONTENT 0x5a

static void prepare_anonymous(struct worker *worker)
{
    worker->memory = map(REGION, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    /* It fails only on a kernel that has no huge pages of any size to give. */
    madvise(worker->memory, REGION, MADV_NOHUGEPAGE);
}

/* It is written a page at a time, so that the page cache holds it in folios of one page. */
static int cached_file(void)
{
    char path[PATH_MAX], page[page_size];
    snprintf(path, sizeof(path), "%s/kernel-loop-XXXXXX", folder);
    int fd = mkstemp(path);
    if (fd < 0 || unlink(path))
        fail_errno("a temporary file in %s", folder);
    memset(page, CONTENT, page_size);
    for (size_t done = 0; done < REGION; done += page_size)
        require_moved(write(fd, page, page_size), page_size, "write");
    if (fsync(fd)) /* or its writeback could fall into a pass */
        fail_errno("fsync");
    return fd;
}

static void prepare_file(struct worker *worker)
{
    worker->memory = map(REGION, PROT_READ | PROT_WRITE, MAP_PRIVATE, cached_file());
}

static inline void fault_through(uint8_t *region, uint64_t count, size_t stride, bool writes)
{
    volatile uint8_t *bytes = region;
    while (count) {
        size_t at = 0;
        for (; count && at < REGION; at += stride, count--)
            if (writes)
                bytes[at] = 1;
            else if (bytes[at] != CONTENT)
                fail("wrong bytes: the mapping does not hold what was written to the file");
        if (madvise(region, REGION, MADV_DONTNEED))
            fail_errno("madvise");
    }
}

static void write_pages(struct worker *worker, uint64_t count)
{
    fault_through(worker->memory, count, page_size, true);
}

static void read_file(struct worker *worker, uint64_t count)
{
    fault_through(worker->memory, count, FAULT_AROUND, false);
}

const struct operation anonymous_fault = {"anonymous-fault", prepare_anonymous, write_pages,
                                          .faults = true};
const struct operation file_fault = {"file-fault", prepare_file, read_file, .faults = true};
const struct operation cow_fault = {"cow-fault", prepare_file, write_pages, .faults = true};
