/*
 * memcpy-sweep: one implementation at every combination of sizes and offsets. Each point copies
 * the same two buffers again and again, so it measures the nearest cache that holds both.
 */
#include "arena.h"
#include "clock.h"
#include "fail.h"
#include "hybrid.h"
#include "memory.h"
#include "options.h"
#include "random.h"
#include "trace.h"

#include <stdlib.h>

#define MAX_POINTS 100000
#define PLACEMENTS 6              /* as many as a process has turns */
#define LARGEST_MOVED (512 * KIB) /* larger buffers have enough pages for luck to even out */

enum { NEXT_PRESENT, NEXT_UNTOUCHED, NEXT_BOTH };
static const char *const next_pages[] = {"present", "untouched", "both", NULL};

static int copy_index, next_page;
static copy_function *copy;
static struct size_list sizes, srcs, dsts, distances;
static uint64_t time_ms = 100, seed, rep_above;
static bool on_stack, traced;
static struct expectation expected;
static struct trace *traces; /* one for each point */
static uint8_t *arena;
static size_t arena_size;

static void parse(int argc, char **argv)
{
    const struct option_row options[] = {
        {"copy", "the implementation (default: libc)", .choice = &copy_index,
         .choices = copy_names()},
        {"size", "bytes a copy, such as 64,4K or 2100..2120 (default: 4K)", .sizes = &sizes},
        {"src", "offsets of the source in its page (default: 0)", .sizes = &srcs},
        {"dst", "offsets of the destination in its page (default: 0)", .sizes = &dsts},
        {"distance", "instead of --dst: (dst - src) mod 4096", .sizes = &distances},
        {"stack", "put the buffers back to back, like arrays on a stack", .flag = &on_stack},
        {"next-page", "the page after the source (default: present)", .choice = &next_page,
         .choices = next_pages},
        {"time", "milliseconds, shared among the points (default: 100)", .size = &time_ms},
        {"seed", "decides the order of the points (default: 0)", .size = &seed},
        {"trace", "report which instructions run", .flag = &traced},
        {"expect-rep-above", "skip unless a string instruction runs just for sizes above this",
         .size = &rep_above},
        EXPECTATION_OPTIONS(expected),
        HYBRID_OPTIONS,
        {0},
    };
    parse_options(argc, argv,
                  "Times a copy at each size and offset. An option with several values is a\n"
                  "coordinate of the records.",
                  options);
    if (distances.count && (dsts.count || on_stack))
        fail_usage("--distance goes with neither --dst nor --stack");
    if (next_page && on_stack)
        fail_usage("--next-page does not go with --stack, where that page may be the destination");
    if (!time_ms || time_ms > MAX_TIME_MS)
        fail_usage("--time must be from 1 to %d", MAX_TIME_MS);
    traced |= expected.bits || expected.rep != REP_EITHER || rep_above;
}

/* Applies the default, and returns the largest value. */
static uint64_t settle(struct size_list *list, const char *option, const char *fallback,
                       uint64_t least, uint64_t most)
{
    if (!list->count)
        *list = parse_size_list(option, fallback);
    uint64_t largest = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i] < least || list->items[i] > most)
            fail_usage("--%s must be from %ju to %ju", option, (uintmax_t)least, (uintmax_t)most);
        if (list->items[i] > largest)
            largest = list->items[i];
    }
    return largest;
}

/* Takes this list's coordinate out of a point's index. */
static uint64_t take(const struct size_list *list, size_t *index)
{
    uint64_t value = list->items[*index % list->count];
    *index /= list->count;
    return value;
}

static void copy_pair(const void *pair, uint64_t count)
{
    pair_copy(pair, copy, count);
}

/*
 * Each turn copies between other pages. Some pairs of pages collide in a cache or in its way
 * predictor, and would make a point slow for as long as the process lives.
 */
static uint8_t *placement(size_t size, const struct turn *turn)
{
    return arena + (turn->number - 1) % (arena_size / pair_room(size)) * pair_room(size);
}

static void measure(size_t index, bool by_distance, const struct turn *turn, uint64_t ns)
{
    struct trace *trace = &traces[index];
    uint64_t size = take(&sizes, &index), src = take(&srcs, &index), dst = take(&dsts, &index);
    uint64_t distance = take(&distances, &index);
    bool untouched = next_page == NEXT_BOTH ? index : next_page == NEXT_UNTOUCHED;
    if (by_distance)
        dst = (src + distance) % PAGE;
    struct pair pair =
        (on_stack ? pair_on_stack : pair_in_pages)(placement(size, turn), size, src, dst);

    pair_prepare(&pair, 0);
    if (untouched)
        pair_drop_next_page(&pair);
    struct record record = time_repeated(copy_pair, &pair, ns);
    pair_verify(&pair, 0, copy_names()[copy_index]);
    if (pair_has_next_page(&pair) == untouched)
        skip("the page after the source was %s; turn off swap and mlockall for this program",
             untouched ? "faulted in" : "not present");
    record.bytes = record.ops * size;
    if (sizes.count > 1)
        point_int(&record, "size", size);
    if (srcs.count > 1)
        point_int(&record, "src", src);
    if (dsts.count > 1)
        point_int(&record, "dst", dst);
    if (distances.count > 1)
        point_int(&record, "distance", distance);
    if (next_page == NEXT_BOTH)
        point_text(&record, "next_page", next_pages[untouched]);
    if (on_stack)
        fact_int(&record, "distance", pair_distance(&pair));
    if (is_hybrid(copy))
        report_hybrid(&record);
    if (traced) {
        struct pair vector_sized = pair_in_pages(arena, VECTOR_SIZED, 0, 0);
        if (rep_above)
            expected.rep = size > rep_above ? REP_YES : REP_NO;
        trace_calls(trace, &record, copy_pair, &vector_sized, &pair, expected);
    }
    record_emit(&record);
}

static void shuffle(size_t *order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = random_below(&seed, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}

static void map_placements(size_t largest)
{
    size_t moved = 0;
    for (size_t i = 0; turns_wanted() && i < sizes.count; i++)
        if (sizes.items[i] <= LARGEST_MOVED && PLACEMENTS * pair_room(sizes.items[i]) > moved)
            moved = PLACEMENTS * pair_room(sizes.items[i]);
    arena_size = moved > pair_room(largest) ? moved : pair_room(largest);
    arena = map_arena(arena_size);
    fault_in(arena, arena_size);
}

int main(int argc, char **argv)
{
    parse(argc, argv);
    bool by_distance = distances.count;
    uint64_t largest = settle(&sizes, "size", "4K", 1, MAX_COPY);
    settle(&srcs, "src", "0", 0, PAGE - 1);
    settle(&dsts, "dst", "0", 0, PAGE - 1);
    settle(&distances, "distance", "0", 0, PAGE - 1);
    size_t count = sizes.count * srcs.count * dsts.count * distances.count;
    count *= next_page == NEXT_BOTH ? 2 : 1;
    if (count > MAX_POINTS)
        fail_usage("%zu points are over the limit of %d; split the sweep", count, MAX_POINTS);
    copy = require_copy(copy_names()[copy_index]);
    require_hybrid_if_forced(copy);

    size_t *order = calloc(count, sizeof(*order));
    traces = calloc(count, sizeof(*traces));
    if (!order || !traces)
        fail_errno("calloc");
    map_placements(largest);
    struct pair whole = pair_in_pages(arena, largest, 0, 0);
    if (is_hybrid(copy))
        calibrate_streaming(whole.dst, whole.src, whole.size);
    struct pair page = pair_in_pages(arena, PAGE, 0, 0);
    for (struct turn turn = {0}; turn_next(&turn, time_ms);) {
        shuffle(order, count);
        pair_prepare(&page, 0);
        wake_core(copy_pair, &page, &turn);
        for (size_t i = 0; i < count; i++)
            measure(order[i], by_distance, &turn, turn.timed_ns / count);
    }
    free(order);
    free(traces);
    return 0;
}
