#include "memory.h"

#include "fail.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATTERN_RUN (PATTERN_PERIOD * 16)

/* Inaccessible margins keep the kernel from merging the buffer with a neighbour in smaps. */
static size_t reserved_size(size_t size)
{
    return round_up(size, HUGE_PAGE) + 2 * HUGE_PAGE;
}

/* MADV_DONTDUMP is a flag that the buffer lacks, so smaps still lists the buffer by itself. */
static void add_neighbour(uint8_t *page, size_t size)
{
    madvise(page, size, MADV_DONTDUMP);
    if (mprotect(page, size, PROT_READ | PROT_WRITE))
        skip("no memory for the pages around a buffer; free some or raise the limit");
    touch_page(page);
}

uint8_t *map_buffer(size_t size, bool huge)
{
    size_t reserved = reserved_size(size), usable = round_up(size, HUGE_PAGE);
    uint8_t *area = mmap(NULL, reserved + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        skip("no room to map %zu MiB; raise the address space limit (ulimit -v)", usable >> 20);
    uint8_t *start = (uint8_t *)round_up((uintptr_t)area, HUGE_PAGE), *buffer = start + HUGE_PAGE;
    if (start > area)
        munmap(area, start - area);
    munmap(start + reserved, area + HUGE_PAGE - start);
    if (mprotect(buffer, usable, PROT_READ | PROT_WRITE))
        skip("no memory for a buffer of %zu MiB; free some or raise the limit", usable >> 20);
    /* A kernel without THP refuses both; require_huge() is the judge of what was obtained. */
    madvise(buffer, usable, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);

    size_t page = (size_t)getpagesize();
    add_neighbour(buffer - page, page);
    add_neighbour(buffer + usable, page);
    if (!huge) /* otherwise the next page comes with the buffer's last huge one */
        touch_page(buffer + round_up(size, page));
    return buffer;
}

void fault_in(uint8_t *buffer, size_t size)
{
    size_t page = (size_t)getpagesize();
#ifdef MADV_POPULATE_WRITE
    madvise(buffer, size, MADV_POPULATE_WRITE); /* saves a trap for each page, from Linux 5.14 */
#endif
    for (size_t at = 0; at < size; at += page)
        touch_page(buffer + at);
}

bool is_present(const uint8_t *address)
{
    unsigned char resident;
    if (mincore((void *)(address - (uintptr_t)address % (size_t)getpagesize()), 1, &resident))
        fail_errno("mincore");
    return resident & 1;
}

void unmap_buffer(uint8_t *buffer, size_t size)
{
    if (munmap(buffer - HUGE_PAGE, reserved_size(size)))
        fail_errno("munmap");
}

/* The number on the first line of a file that matches `format`, or `absent`. */
static size_t scan_file(const char *path, const char *format, size_t absent)
{
    FILE *file = fopen(path, "re");
    char line[256];
    size_t value = absent;
    while (file && fgets(line, sizeof(line), file) && sscanf(line, format, &value) != 1)
        continue;
    if (file)
        fclose(file);
    return value;
}

size_t available_memory(void)
{
    size_t available = scan_file("/proc/meminfo", "MemAvailable: %zu", SIZE_MAX >> 10) << 10;
    size_t container = scan_file("/sys/fs/cgroup/memory.max", "%zu", SIZE_MAX);
    return container < available ? container : available;
}

void require_memory(size_t size)
{
    size_t available = available_memory();
    if (size > available)
        skip("needs %zu MiB of memory and %zu MiB are available; free some or raise the limit",
             size >> 20, available >> 20);
}

size_t huge_bytes(const void *address)
{
    FILE *smaps = fopen("/proc/self/smaps", "re");
    if (!smaps)
        fail_errno("/proc/self/smaps");
    char line[512];
    bool inside = false;
    size_t kib = 0;
    while (fgets(line, sizeof(line), smaps)) {
        uintptr_t start, end;
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &start, &end) == 2)
            inside = start <= (uintptr_t)address && (uintptr_t)address < end;
        else if (inside && sscanf(line, "AnonHugePages: %zu", &kib) == 1)
            break;
    }
    fclose(smaps);
    return kib << 10;
}

void require_huge(const uint8_t *buffer, size_t size)
{
    if (huge_bytes(buffer) < size)
        skip("the kernel gave no transparent huge pages; write madvise to "
             "/sys/kernel/mm/transparent_hugepage/enabled, or free some memory");
}

/* PATTERN_RUN bytes of the pattern, from `position` on. */
static const uint8_t *pattern_at(uint64_t position)
{
    static _Thread_local uint8_t run[PATTERN_RUN + PATTERN_PERIOD];
    if (!run[1])
        for (size_t i = 0; i < sizeof(run); i++)
            run[i] = i % PATTERN_PERIOD;
    return run + position % PATTERN_PERIOD;
}

void pattern_fill(uint8_t *buffer, size_t size, uint64_t position)
{
    const uint8_t *run = pattern_at(position);
    for (size_t done = 0; done < size; done += PATTERN_RUN)
        memcpy(buffer + done, run, size - done < PATTERN_RUN ? size - done : PATTERN_RUN);
}

size_t pattern_mismatch(const uint8_t *buffer, size_t size, uint64_t position)
{
    const uint8_t *run = pattern_at(position);
    for (size_t done = 0; done < size; done += PATTERN_RUN) {
        if (!memcmp(buffer + done, run, size - done < PATTERN_RUN ? size - done : PATTERN_RUN))
            continue;
        size_t i = 0;
        while (buffer[done + i] == run[i])
            i++;
        return done + i;
    }
    return size;
}
