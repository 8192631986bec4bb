/*
 * memcpy-sweep: one implementation at every combination of sizes and offsets. Each point copies
 * the same two buffers again and again, so it measures the nearest cache that holds both.
 */
#include "arena.h"
#include "clock.h"
#include "fail.h"
#include "options.h"
#include "random.h"
#include "trace.h"

#include <stdlib.h>

#define MAX_POINTS 100000

static int copy_index;
static copy_function *copy;
static struct size_list sizes, srcs, dsts, distances;
static uint64_t time_ms = 100, seed;
static bool on_stack, traced;
static struct expectation expected;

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
        {"time", "milliseconds, shared among the points (default: 100)", .size = &time_ms},
        {"seed", "decides the order of the points (default: 0)", .size = &seed},
        {"trace", "report which instructions run", .flag = &traced},
        EXPECTATION_OPTIONS(expected),
        {0},
    };
    parse_options(argc, argv,
                  "Times a copy at each size and offset. An option with several values is a\n"
                  "coordinate of the records.",
                  options);
    if (distances.count && (dsts.count || on_stack))
        fail_usage("--distance goes with neither --dst nor --stack");
    if (!time_ms || time_ms > MAX_TIME_MS)
        fail_usage("--time must be from 1 to %d", MAX_TIME_MS);
    traced |= expected.bits || expected.rep != REP_EITHER;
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

static void measure(uint8_t *arena, size_t index, bool by_distance, uint64_t ns)
{
    uint64_t size = take(&sizes, &index), src = take(&srcs, &index), dst = take(&dsts, &index);
    uint64_t distance = take(&distances, &index);
    if (by_distance)
        dst = (src + distance) % PAGE;
    struct pair pair = (on_stack ? pair_on_stack : pair_in_pages)(arena, size, src, dst);

    pair_prepare(&pair, 0);
    struct record record = time_repeated(copy_pair, &pair, ns);
    pair_verify(&pair, 0, copy_names()[copy_index]);
    record.bytes = record.ops * size;
    if (sizes.count > 1)
        point_int(&record, "size", size);
    if (srcs.count > 1)
        point_int(&record, "src", src);
    if (dsts.count > 1)
        point_int(&record, "dst", dst);
    if (distances.count > 1)
        point_int(&record, "distance", distance);
    if (on_stack)
        fact_int(&record, "distance", pair_distance(&pair));
    if (traced) {
        struct pair vector_sized = pair_in_pages(arena, VECTOR_SIZED, 0, 0);
        trace_calls(&record, copy_pair, &vector_sized, &pair, expected);
    }
    record_emit(&record);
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
    if (count > MAX_POINTS)
        fail_usage("%zu points are over the limit of %d; split the sweep", count, MAX_POINTS);
    copy = require_copy(copy_names()[copy_index]);

    size_t *order = calloc(count, sizeof(*order));
    if (!order)
        fail_errno("calloc");
    for (size_t i = 0; i < count; i++) {
        size_t other = random_below(&seed, i + 1);
        order[i] = order[other];
        order[other] = i;
    }

    uint8_t *arena = map_arena(largest);
    struct pair page = pair_in_pages(arena, PAGE, 0, 0);
    pair_prepare(&page, 0);
    wake_core(copy_pair, &page);
    for (size_t i = 0; i < count; i++)
        measure(arena, order[i], by_distance, time_ms * NS_PER_MS / count);
    free(order);
    return 0;
}
