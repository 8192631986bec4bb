#include "memory.h"

#include "cgroups.h"
#include "fail.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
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

#define THP "/sys/kernel/mm/transparent_hugepage/enabled"

/* The file that gave available_memory() its answer, if that was a cgroup's limit. */
static char tightest[PATH_MAX + 64];

/* Lowers `available` to what the limit `name` leaves in a cgroup. */
static void heed_limit(const char *folder, const char *name, size_t *available)
{
    char path[sizeof(tightest)], stat[sizeof(tightest)];
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    size_t limit = scan_file(path, "%zu", SIZE_MAX);
    if (limit == SIZE_MAX)
        return;
    /* The page cache would be reclaimed, but not what other processes of the group hold. */
    snprintf(stat, sizeof(stat), "%s/memory.stat", folder);
    size_t held = scan_file(stat, "anon %zu", 0) + scan_file(stat, "total_rss %zu", 0);
    size_t left = limit > held ? limit - held : 0;
    if (left < *available) {
        *available = left;
        strcpy(tightest, path);
    }
}

static void heed_limits(const char *folder, bool first_version, void *available)
{
    heed_limit(folder, first_version ? "memory.limit_in_bytes" : "memory.max", available);
    if (!first_version)
        heed_limit(folder, "memory.high", available);
}

size_t available_memory(void)
{
    size_t available = scan_file("/proc/meminfo", "MemAvailable: %zu", SIZE_MAX >> 10) << 10;
    *tightest = 0;
    visit_cgroups("memory", heed_limits, &available);
    return available;
}

void require_memory(size_t size)
{
    size_t available = available_memory();
    if (size <= available)
        return;
    char remedy[sizeof(tightest) + 64] = "free some";
    const char *name = strrchr(tightest, '/');
    bool first_version = name && !strcmp(name, "/memory.limit_in_bytes");
    if (name == tightest + strlen(first_version ? CGROUPS "/memory" : CGROUPS))
        strcpy(remedy, "start the container with a higher memory limit");
    else if (name)
        snprintf(remedy, sizeof(remedy), "run `echo %s | sudo tee %s`",
                 first_version ? "-1" : "max", tightest);
    skip("needs %zu MiB of memory and %s %zu MiB; %s", size >> 20,
         name ? "a cgroup's limit leaves" : "the machine has only", available >> 20, remedy);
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

static bool file_has(const char *path, const char *word)
{
    FILE *file = fopen(path, "re");
    char line[256];
    bool found = file && fgets(line, sizeof(line), file) && strstr(line, word);
    if (file)
        fclose(file);
    return found;
}

void require_huge(const uint8_t *buffer, size_t size)
{
    if (huge_bytes(buffer) >= size)
        return;
    if (access(THP, F_OK))
        skip("this kernel has no transparent huge pages; use one with CONFIG_TRANSPARENT_HUGEPAGE");
    if (file_has(THP, "[never]"))
        skip("transparent huge pages are off; run `echo madvise | sudo tee " THP "`");
    if (prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) > 0)
        skip("a parent process turned transparent huge pages off; start the lab from another");
    skip("the kernel had no transparent huge pages to give; free some memory, and run "
         "`sudo sysctl vm.compact_memory=1`");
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
