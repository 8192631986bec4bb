#include "arena.h"

#include "fail.h"
#include "memory.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SPARE 16

size_t pair_room(size_t size)
{
    return 2 * (round_up(size, PAGE) + 2 * PAGE);
}

uint8_t *map_arena(size_t room)
{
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

static uint8_t *page_after(uint8_t *buffer, size_t size)
{
    return (uint8_t *)round_up((uintptr_t)buffer + size, PAGE);
}

static void touch_neighbours(uint8_t *buffer, size_t size)
{
    touch_page(buffer - (uintptr_t)buffer % PAGE - 1);
    touch_page(page_after(buffer, size));
}

void pair_drop_next_page(const struct pair *pair)
{
    if ((size_t)getpagesize() != PAGE)
        skip("an untouched next page is measured only with pages of 4 KiB; boot such a kernel");
    if (madvise(page_after(pair->src, pair->size), PAGE, MADV_DONTNEED))
        fail_errno("MADV_DONTNEED");
}

bool pair_has_next_page(const struct pair *pair)
{
    return is_present(page_after(pair->src, pair->size));
}

void pair_prepare(const struct pair *pair, uint64_t position)
{
    touch_neighbours(pair->src, pair->size);
    touch_neighbours(pair->dst, pair->size);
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
