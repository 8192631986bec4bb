/* fsread-loop: reads a file again and again, with only the reading on the clock. */
#include "clock.h"
#include "fail.h"
#include "memory.h"
#include "options.h"
#include "record.h"
#include "source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define CACHE_LINE 64

enum { VIA_READ, VIA_MMAP, VIA_POPULATE, VIA_FAULTS };
enum { BUFFER_PREFAULTED, BUFFER_FRESH };
enum { PAGES_SMALL, PAGES_HUGE };
static const char *const vias[] = {"read", "mmap", "mmap-populate", "faults", NULL};
static const char *const sources[] = {"any", "page-cache", "tmpfs", "cold", NULL};
static const char *const buffers[] = {"prefaulted", "fresh", NULL};
static const char *const page_kinds[] = {"small", "huge", NULL};

static const char *path;
static int via, source, buffer_kind, pages;
static struct size_list offsets;
static uint64_t chunk, time_ms = 100, seed;
static bool consume, verify;

static const struct option_row options[] = {
    {"file", "what to read", .text = &path},
    {"via", "read into a buffer, map the file, or only fault a fresh buffer in (default: read)",
     .choice = &via, .choices = vias},
    {"source", "where the bytes are before each pass (default: any, which is in memory)",
     .choice = &source, .choices = sources},
    {"buffer", "whether its pages exist before each pass (default: prefaulted)",
     .choice = &buffer_kind, .choices = buffers},
    {"pages", "the buffer's pages (default: small)", .choice = &pages, .choices = page_kinds},
    {"offsets", "distances of the buffer from the start of a page, one record each",
     .sizes = &offsets},
    {"chunk", "bytes a call, into one reused buffer (default: the whole file)", .size = &chunk},
    {"consume", "load a byte of every cache line; a mapping always is", .flag = &consume},
    {"time", "milliseconds for each offset, and one pass at least (default: 100)",
     .size = &time_ms},
    {"seed", "shuffles the offsets", .size = &seed},
    {"verify", "time nothing, and compare one pass with fsread-make's bytes", .flag = &verify},
    {0},
};

static struct file file;
static uint8_t *mapping;
static size_t mapping_size;

static void use(const uint8_t *data, size_t size, uint64_t position)
{
    if (verify)
        require_pattern(data, size, position);
    for (size_t i = 0; consume && i < size; i += CACHE_LINE)
        (void)((const volatile uint8_t *)data)[i];
}

static void pass(uint8_t *buffer)
{
    if (via == VIA_READ) {
        for (size_t done = 0; done < file.size; done += chunk) {
            size_t size = file.size - done < chunk ? file.size - done : chunk;
            read_exactly(file.fd, buffer, size);
            use(buffer, size, done);
        }
    } else if (via == VIA_FAULTS) {
        for (size_t i = 0; i < file.size; i += PAGE)
            ((volatile uint8_t *)buffer)[i] = 1;
    } else {
        const uint8_t *data = map_file(file, via == VIA_POPULATE ? MAP_POPULATE : 0);
        use(data, file.size, 0);
        munmap((void *)data, file.size);
    }
}

static uint64_t faults_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)(usage.ru_minflt + usage.ru_majflt);
}

static void measure(uint64_t offset)
{
    struct record record = {0};
    uint64_t faults = 0;
    do {
        ready_source(file, source);
        if (buffer_kind == BUFFER_FRESH && madvise(mapping, mapping_size, MADV_DONTNEED))
            fail_errno("MADV_DONTNEED");
        uint64_t faults_before = faults_so_far(), start = now_ns();
        pass(mapping + offset);
        record.ns += now_ns() - start;
        faults += faults_so_far() - faults_before;
        if (!record.ops++)
            record.start_ns = start;
        if (pages == PAGES_HUGE && (buffer_kind == BUFFER_FRESH || record.ops == 1))
            require_huge(mapping, chunk);
    } while (!verify && (now_ns() - record.start_ns) / NS_PER_MS < time_ms);
    if (verify)
        return;

    record.bytes = record.ops * file.size;
    if (offsets.count)
        point_int(&record, "offset", offset);
    if (via == VIA_READ)
        fact_int(&record, "buffer_offset", (uintptr_t)(mapping + offset) % PAGE);
    fact_int(&record, "faults_a_pass", faults / record.ops);
    record_emit(&record);
}

static void check_options(void)
{
    bool maps = via == VIA_MMAP || via == VIA_POPULATE;
    if (maps && (offsets.count || chunk || pages || buffer_kind))
        fail_usage("--offsets, --chunk, --pages and --buffer describe a buffer, and mmap has none");
    if (via == VIA_FAULTS && (buffer_kind != BUFFER_FRESH || chunk || verify))
        fail_usage("--via faults needs --buffer fresh, and takes no --chunk or --verify");
    for (size_t i = 0; i < offsets.count; i++)
        if (offsets.items[i] >= PAGE)
            fail_usage("--offsets must be below %d", PAGE);
    consume |= maps;
}

static void shuffle_offsets(void)
{
    srand48((long)seed);
    for (size_t left = offsets.count; seed && left > 1; left--) {
        size_t chosen = (size_t)lrand48() % left;
        uint64_t offset = offsets.items[chosen];
        offsets.items[chosen] = offsets.items[left - 1];
        offsets.items[left - 1] = offset;
    }
}

static void prefault(void)
{
    if (via != VIA_READ || buffer_kind == BUFFER_FRESH)
        return;
    memset(mapping, 1, mapping_size);
    ready_source(file, source);
    if (source != SOURCE_COLD)
        pass(mapping); /* or the first offset alone would find the CPU's caches empty */
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Reads a file again and again, and reports how fast.", options);
    check_options();
    file = open_source(path, source);
    if (!chunk || chunk > file.size)
        chunk = file.size;
    /* Dropping only a part of a huge page would split it for good. */
    mapping_size = round_up(chunk + PAGE, HUGE_PAGE);
    require_memory(file.size + mapping_size);
    mapping = map_buffer(mapping_size, pages == PAGES_HUGE);
    prefault();

    shuffle_offsets();
    if (!offsets.count)
        measure(0);
    for (size_t i = 0; i < offsets.count; i++)
        measure(offsets.items[i]);
    return 0;
}
