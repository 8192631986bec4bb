/*
 * memcpy-mix: copies in the proportions that the SerenityOS pull request gives for a kernel. Every
 * run has the same sequence, which is too long for a branch predictor to learn.
 */
#include "arena.h"
#include "clock.h"
#include "fail.h"
#include "hybrid.h"
#include "memory.h"
#include "options.h"
#include "random.h"
#include "timing.h"

#define CALLS 20000
#define LARGEST (4 * PAGE)
#define VERIFIED 2000 /* of the calls; memcpy-check tries an implementation far harder */

static const struct {
    unsigned percent;
    size_t least, most;
} classes[] = {{80, 1, 255}, {15, 256, PAGE - 1}, {4, PAGE, PAGE}, {1, PAGE + 1, LARGEST}};

/* Small, so that the list takes little of the cache from the copies. */
static struct call {
    uint16_t size, src, dst;
} calls[CALLS];

static copy_function *copy;
static struct pair pages;

/* Returns the bytes in all the calls. */
static uint64_t draw_calls(uint64_t align)
{
    uint64_t state = 0, bytes = 0;
    for (struct call *call = calls; call < calls + CALLS; call++) {
        size_t class = 0;
        for (uint64_t roll = random_below(&state, 100); roll >= classes[class].percent; class ++)
            roll -= classes[class].percent;
        size_t least = classes[class].least;
        call->size = least + random_below(&state, classes[class].most - least + 1);
        call->src = random_below(&state, PAGE) / align * align;
        call->dst = random_below(&state, PAGE) / align * align;
        bytes += call->size;
    }
    return bytes;
}

static void verify_calls(const char *name)
{
    for (const struct call *call = calls; call < calls + VERIFIED; call++) {
        struct pair pair = {pages.dst + call->dst, pages.src + call->src, call->size};
        pair_prepare(&pair, 0);
        pair_copy(&pair, copy, 1);
        pair_verify(&pair, 0, name);
    }
}

static void make_calls(const void *context, uint64_t count)
{
    const struct pair base = *(const struct pair *)context;
    while (count--)
        for (const struct call *call = calls; call < calls + CALLS; call++)
            copy(base.dst + call->dst, base.src + call->src, call->size);
}

static void measure(uint64_t align, const char *name, const struct turn *turn, uint64_t ns)
{
    uint64_t bytes = draw_calls(align);
    if (turn->number == 1)
        verify_calls(name);
    struct record record = time_repeated(make_calls, &pages, ns);
    record.bytes = record.ops * bytes;
    record.ops *= CALLS;
    point_int(&record, "align", align);
    if (is_hybrid(copy))
        report_hybrid(&record);
    record_emit(&record);
}

int main(int argc, char **argv)
{
    int copy_index = 0;
    uint64_t time_ms = 100;
    struct size_list aligns = {(uint64_t[]){1}, 1};
    const struct option_row options[] = {
        {"copy", "the implementation (default: libc)", .choice = &copy_index,
         .choices = copy_names()},
        {"align", "offsets are random multiples of each of these (default: 1)", .sizes = &aligns},
        {"time", "milliseconds, shared among the alignments (default: 100)", .size = &time_ms},
        HYBRID_OPTIONS,
        {0},
    };
    parse_options(argc, argv, "Times a kernel's mix of copies: most small, a few a page or more.",
                  options);
    if (!time_ms || time_ms > MAX_TIME_MS)
        fail_usage("--time must be from 1 to %d", MAX_TIME_MS);
    const char *name = copy_names()[copy_index];
    copy = require_copy(name);
    require_hybrid_if_forced(copy);
    for (size_t i = 0; i < aligns.count; i++)
        if (!aligns.items[i] || aligns.items[i] > PAGE)
            fail_usage("--align must be from 1 to %zu", PAGE);
    uint8_t *arena = map_arena(pair_room(LARGEST));
    fault_in(arena, pair_room(LARGEST));
    pages = pair_in_pages(arena, LARGEST, 0, 0);

    /* time_repeated() begins with a whole untimed pass, which is warm-up enough. */
    for (struct turn turn = {0}; turn_next(&turn, time_ms);)
        for (size_t i = 0; i < aligns.count; i++)
            measure(aligns.items[i], name, &turn, turn.timed_ns / aligns.count);
    return 0;
}
