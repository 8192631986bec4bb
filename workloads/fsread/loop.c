/* fsread-loop: reads a file again and again, with only the reading on the clock. */
#include "clock.h"
#include "fail.h"
#include "memory.h"
#include "options.h"
#include "record.h"
#include "source.h"
#include "timed.h"
#include "turns.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define CACHE_LINE 64
#define WARM_NS (2 * NS_PER_MS) /* the caches take more than one pass to settle on a small file */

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

/* What has been measured at one offset. */
struct tally {
    uint64_t offset, faults;
    uint64_t spent_ns; /* with the work between the passes */
    struct record record;
};

static void ready(void)
{
    ready_source(file, source);
    if (buffer_kind == BUFFER_FRESH && madvise(mapping, mapping_size, MADV_DONTNEED))
        fail_errno("MADV_DONTNEED");
}

static void time_pass(struct tally *tally)
{
    uint64_t began = now_ns();
    ready();
    uint64_t faults_before = faults_so_far(), start = timed_begin();
    pass(mapping + tally->offset);
    tally->record.ns += timed_end() - start;
    counters_take(&tally->record.counts);
    tally->faults += faults_so_far() - faults_before;
    if (!tally->record.ops++)
        tally->record.start_ns = start;
    if (pages == PAGES_HUGE && (buffer_kind == BUFFER_FRESH || tally->record.ops == 1))
        require_huge(mapping, chunk);
    tally->spent_ns += now_ns() - began;
}

static void report(struct tally *tally)
{
    struct record *record = &tally->record;
    record->bytes = record->ops * file.size;
    if (offsets.count)
        point_int(record, "offset", tally->offset);
    if (via == VIA_READ)
        fact_int(record, "buffer_offset", (uintptr_t)(mapping + tally->offset) % PAGE);
    fact_int(record, "faults_a_pass", tally->faults / record->ops);
    record_emit(record);
}

/* The offsets take one pass each in turn, so that drift hits them alike. */
static void measure(const uint64_t *places, size_t count, uint64_t ns)
{
    struct tally *tallies = calloc(count, sizeof(*tallies));
    if (!tallies)
        fail_errno("calloc");
    for (size_t i = 0; i < count; i++)
        tallies[i].offset = places[i];
    for (size_t passes = 1; passes;) {
        passes = 0;
        for (struct tally *tally = tallies; tally < tallies + count; tally++)
            if (!tally->record.ops || tally->spent_ns < ns) {
                time_pass(tally);
                passes++;
            }
    }
    for (size_t i = 0; i < count && !verify; i++)
        report(&tallies[i]);
    free(tallies);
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
    for (size_t left = offsets.count; seed && left > 1; left--) {
        size_t chosen = (size_t)lrand48() % left;
        uint64_t offset = offsets.items[chosen];
        offsets.items[chosen] = offsets.items[left - 1];
        offsets.items[left - 1] = offset;
    }
}

/*
 * Otherwise the first pass would find the CPU's caches empty, and in a guest a fresh buffer would
 * wait for the host to provide its memory.
 */
static void warm_up(uint64_t ns)
{
    if (verify || source == SOURCE_COLD)
        return;
    for (uint64_t end = now_ns() + ns + WARM_NS; now_ns() < end;) {
        ready();
        pass(mapping);
    }
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Reads a file again and again, and reports how fast.", options);
    check_options();
    file = open_source(path, source);
    if (!chunk || chunk > file.size)
        chunk = file.size;
    /* Dropping only a part of a huge page would split it for good. */
    mapping_size = round_up(chunk + 2 * PAGE, HUGE_PAGE);
    require_memory(file.size + mapping_size);
    mapping = map_buffer(mapping_size, pages == PAGES_HUGE);
    if (via == VIA_READ && buffer_kind == BUFFER_PREFAULTED)
        fault_in(mapping, round_up(chunk, PAGE) + 2 * PAGE);

    srand48((long)seed);
    for (struct turn turn = {0}; turn_next(&turn, time_ms);) {
        shuffle_offsets();
        warm_up(turn.warm_ns);
        uint64_t ns = verify ? 0 : turn.timed_ns;
        if (!offsets.count)
            measure(&(uint64_t){0}, 1, ns);
        /* Instructions are counted for one record at a time, and do not drift. */
        size_t together = timed_by_counting() ? 1 : offsets.count;
        for (size_t i = 0; i < offsets.count; i += together)
            measure(offsets.items + i, together, ns);
    }
    return 0;
}
