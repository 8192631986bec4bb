#include "blocks.h"

#include "memory.h"

#include <string.h>

#define PREFIX_BYTES 16 /* the most digits that a block's number can have */

void converter_init(struct converter *converter, add_function *add)
{
    uint8_t *seeds = map_buffer(3 * MAX_BLOCK_BYTES, false);
    *converter = (struct converter){
        .add = add,
        .seeds = {seeds, seeds + MAX_BLOCK_BYTES, seeds + 2 * MAX_BLOCK_BYTES},
    };
}

bool blocks_convertible(uint64_t from, uint64_t to)
{
    return from && from % 3 == to % 3 && digit_count(from) == digit_count(to);
}

/* What must be added to the text of block `from` to give that of block `to`. */
static void difference(struct pattern *pattern, uint64_t from, uint64_t to)
{
    size_t digits = (size_t)digit_count(to);
    uint8_t change[PREFIX_BYTES] = {0};
    for (uint64_t old = from, new = to, place = digits; old != new; old /= 10, new /= 10)
        change[--place] = (uint8_t)(new % 10 - old % 10);

    /* Each store reaches past its own digits with zeros, and the next one lands on top. */
    static const uint8_t word_bytes[15] = {9, 0, 0, 5, 0, 5, 5, 0, 0, 5, 5, 0, 5, 0, 0};
    uint8_t cycle[MAX_PERIOD + PREFIX_BYTES] = {0};
    size_t length = 0;
    for (unsigned line = 0, residue = to % 15 * BLOCK_LINES % 15; line < 15; line++) {
        if (!word_bytes[residue])
            memcpy(cycle + length, change, PREFIX_BYTES);
        length += word_bytes[residue] ? word_bytes[residue] : digits + sizeof("0000");
        residue = residue == 14 ? 0 : residue + 1;
    }

    pattern->period = length;
    for (size_t filled = 0, wanted = length + ADD_STRIDE; filled < wanted; filled += length)
        memcpy(pattern->bytes + filled, cycle, wanted - filled < length ? wanted - filled : length);
}

/* Returns the length of the text. */
static size_t convert(const struct converter *converter, uint8_t *out, const uint8_t *in,
                      uint64_t from, uint64_t to)
{
    struct pattern pattern;
    difference(&pattern, from, to);
    size_t length = text_length(to * BLOCK_LINES, (to + 1) * BLOCK_LINES);
    converter->add(out, in, length, &pattern);
    return length;
}

void convert_blocks(const struct converter *converter, uint8_t *text, uint64_t from, uint64_t to,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        text += convert(converter, text, text, from + i, to + i);
}

void render_blocks(struct converter *converter, uint8_t *out, uint64_t first, size_t count)
{
    for (uint64_t block = first; block < first + count; block++) {
        uint64_t *seed_block = &converter->seed_blocks[block % 3];
        uint8_t *seed = converter->seeds[block % 3];
        if (!blocks_convertible(*seed_block, block)) {
            format_lines(seed, block * BLOCK_LINES, (block + 1) * BLOCK_LINES);
            *seed_block = block;
        }
        out += convert(converter, out, seed, *seed_block, block);
    }
}
