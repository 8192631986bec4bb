/*
 * The two buffers of a copy, in one mapping. Two mappings would lie a random number of pages apart,
 * and some CPUs' cache predictors make that number matter.
 */
#pragma once

#include "copies.h"

#include <stdbool.h>
#include <stdint.h>

#define MAX_COPY ((size_t)1 << 40)
#define UNWRITTEN 0xff /* no byte of the pattern */

struct pair {
    uint8_t *dst;
    uint8_t *src;
    size_t size;
};

/* The bytes that any pair of up to `size` bytes fits in. */
size_t pair_room(size_t size);
/* Untouched small pages. Skips without memory. */
uint8_t *map_arena(size_t room);

/* Buffers at these offsets in their pages, with no page in common. */
struct pair pair_in_pages(uint8_t *arena, size_t size, size_t src_offset, size_t dst_offset);
/*
 * Two arrays as GCC puts them on a stack: back to back, the smaller first. One that is used from
 * an offset, which must be under 16, has 16 bytes to spare.
 */
struct pair pair_on_stack(uint8_t *arena, size_t size, size_t src_offset, size_t dst_offset);

/*
 * Fills the source with the pattern from `position` on, and the destination with UNWRITTEN. It also
 * faults in the pages around both, since a missing one slows some CPUs' rep movsb.
 */
void pair_prepare(const struct pair *pair, uint64_t position);
/* Leaves the page after the source as if it had never been touched. Not for a pair on a stack. */
void pair_drop_next_page(const struct pair *pair);
bool pair_has_next_page(const struct pair *pair);
/* Fails unless the destination now holds that pattern. */
void pair_verify(const struct pair *pair, uint64_t position, const char *who);

static inline size_t pair_distance(const struct pair *pair)
{
    return ((uintptr_t)pair->dst - (uintptr_t)pair->src) % PAGE;
}

/* The timed loop of every copy. The call is indirect, so it cannot be inlined or left out. */
static inline void pair_copy(const struct pair *pair, copy_function *copy, uint64_t count)
{
    const struct pair held = *pair;
    while (count--)
        copy(held.dst, held.src, held.size);
}
