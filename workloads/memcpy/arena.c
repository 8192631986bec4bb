#include "arena.h"

#include "fail.h"
#include "memory.h"

#include <string.h>

#define SPARE 16

uint8_t *map_arena(size_t size)
{
    size_t room = 2 * (round_up(size, PAGE) + 2 * PAGE);
    require_memory(room);
    return map_buffer(room, false);
}

struct pair pair_in_pages(uint8_t *arena, size_t size, size_t src_offset, size_t dst_offset)
{
    return (struct pair){
        .dst = arena + round_up(size, PAGE) + 2 * PAGE + dst_offset,
        .src = arena + src_offset,
        .size = size,
    };
}

struct pair pair_on_stack(uint8_t *arena, size_t size, size_t src_offset, size_t dst_offset)
{
    if (src_offset >= SPARE || dst_offset >= SPARE)
        fail_usage("on a stack, offsets must be under %d", SPARE);
    size_t second = round_up(size, SPARE) + (src_offset && dst_offset ? SPARE : 0);
    bool dst_first = src_offset && !dst_offset;
    return (struct pair){
        .dst = arena + (dst_first ? 0 : second) + dst_offset,
        .src = arena + (dst_first ? second : 0) + src_offset,
        .size = size,
    };
}

void pair_prepare(const struct pair *pair, uint64_t position)
{
    pattern_fill(pair->src, pair->size, position);
    memset(pair->dst, UNWRITTEN, pair->size);
}

void pair_verify(const struct pair *pair, uint64_t position, const char *who)
{
    size_t wrong = pattern_mismatch(pair->dst, pair->size, position);
    if (wrong != pair->size)
        fail("%s moved a wrong byte at %zu of %zu, at distance %zu", who, wrong, pair->size,
             pair_distance(pair));
}
