#include "blocks.h"

#include <string.h>

#define BLOCK_DIGITS 4 /* those that run from 0000 to 9999 within a block */

bool blocks_convertible(uint64_t from, uint64_t to)
{
    return from && from % 3 == to % 3 && digit_count(from) == digit_count(to);
}

static const struct cycle *cycle_of(struct converter *converter, uint64_t block)
{
    int digits = digit_count(block) + BLOCK_DIGITS;
    if (converter->cycle.digits != digits)
        cycle_init(&converter->cycle, digits);
    return &converter->cycle;
}

static size_t phase_of(const struct cycle *cycle, uint64_t block)
{
    return cycle->line_starts[block * BLOCK_LINES % CYCLE_LINES];
}

static size_t blocks_length(uint64_t first, size_t count)
{
    return text_length(first * BLOCK_LINES, (first + count) * BLOCK_LINES);
}

/* What must be added to the text of block `from` to give that of block `to`. */
static void difference(struct pattern *pattern, const struct cycle *cycle, uint64_t from,
                       uint64_t to)
{
    const size_t period = cycle->period, phase = phase_of(cycle, to);
    uint8_t once[MAX_PERIOD] = {0};
    for (size_t place = (size_t)cycle->digits - BLOCK_DIGITS; from != to; from /= 10, to /= 10) {
        place--;
        for (int i = 0; i < CYCLE_NUMBERS; i++) {
            size_t at = cycle->number_starts[i] + place;
            once[at < phase ? at + period - phase : at - phase] = (uint8_t)(to % 10 - from % 10);
        }
    }
    pattern->period = period;
    for (size_t filled = 0, wanted = period + ADD_STRIDE; filled < wanted; filled += period)
        memcpy(pattern->bytes + filled, once, wanted - filled < period ? wanted - filled : period);
}

void convert_blocks(struct converter *converter, uint8_t *text, uint64_t from, uint64_t to,
                    size_t count)
{
    const struct cycle *cycle = cycle_of(converter, to);
    while (count) {
        /* Low digits that agree need no store, and until they wrap the other digits stay put. */
        uint64_t old = from, new = to, unit = 1;
        size_t place = (size_t)cycle->digits - BLOCK_DIGITS;
        for (; old % 10 == new % 10; old /= 10, new /= 10, unit *= 10)
            place--;
        size_t run = unit - to % unit < count ? unit - to % unit : count;
        size_t length = blocks_length(to, run);

        if (!converter->loops.stamp) {
            struct pattern pattern;
            difference(&pattern, cycle, from, to);
            converter->loops.add(text, text, length, &pattern, converter->loops.prefetch);
        }
        while (converter->loops.stamp && old != new) {
            struct stamp stamp = {.phase = phase_of(cycle, to),
                                  .pair = old / 10 != new / 10,
                                  .prefetch = converter->loops.prefetch};
            for (int i = stamp.pair; i >= 0; i--, old /= 10, new /= 10) {
                stamp.digits[i] = '0' + new % 10;
                stamp.place = --place;
            }
            converter->loops.stamp(text, length, cycle, stamp);
        }
        text += length;
        from += run;
        to += run;
        count -= run;
    }
}

void render_blocks(struct converter *converter, uint8_t *out, uint64_t first, size_t count)
{
    const struct cycle *cycle = cycle_of(converter, first);
    for (uint64_t block = first; block < first + count; block++) {
        uint64_t *seed_block = &converter->seed_blocks[block % 3];
        uint8_t *seed = converter->seeds[block % 3];
        if (!blocks_convertible(*seed_block, block)) {
            format_lines(seed, block * BLOCK_LINES, (block + 1) * BLOCK_LINES);
            *seed_block = block;
        }
        struct pattern pattern;
        difference(&pattern, cycle, *seed_block, block);
        size_t length = blocks_length(block, 1);
        converter->loops.add(out, seed, length, &pattern, 0);
        out += length;
    }
}
