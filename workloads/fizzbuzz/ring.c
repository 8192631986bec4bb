#include "ring.h"

#include "cow.h"
#include "fail.h"
#include "memory.h"
#include "text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* A page is dropped a lap after it was lent. By then the reader has usually let go of it, so it is
 * freed on this CPU and comes straight back, still in cache. */
#define FRESH_RING_BYTES (3 * HUGE_PAGE)

struct cow_laps cow_laps;

static bool takes_fresh_pages(enum recycling recycling, struct setting setting)
{
    return recycling == RECYCLE_UNHELD && setting.renew == RENEW_FRESH;
}

size_t ring_capacity(enum recycling recycling, struct setting setting)
{
    return takes_fresh_pages(recycling, setting) ? FRESH_RING_BYTES : ring_bytes(setting);
}

void ring_init(struct ring *ring, const struct choices *choices, struct output *output,
               size_t capacity)
{
    *ring = (struct ring){.choices = choices, .output = output, .capacity = capacity};
    ring->memory = map_buffer(capacity, true);
    converter_init(&ring->converter);
}

bool ring_continues(const struct ring *ring, const struct batch *batch)
{
    if (!same_ring(ring->setting, batch->setting))
        return false;
    if (takes_fresh_pages(ring->choices->recycling, ring->setting))
        return ring->cursor + batch->length + TEXT_SLACK <= FRESH_RING_BYTES;
    return ring->next_slot < ring->setting.slots;
}

/* Swaps the pages ahead of the cursor for new ones. A pipe keeps the old ones alive, unchanged. */
static void renew_pages(struct ring *ring, size_t end)
{
    for (; ring->fresh_end < end; ring->fresh_end += HUGE_PAGE) {
        uint8_t *page = ring->memory + ring->fresh_end;
        if (madvise(page, HUGE_PAGE, MADV_DONTNEED))
            fail_errno("MADV_DONTNEED");
        /* Saves 512 faults where there are no huge pages. Old kernels refuse, and take them. */
        madvise(page, HUGE_PAGE, MADV_POPULATE_WRITE);
    }
}

static void start_afresh(struct ring *ring)
{
    replace_pages(ring->memory, ring->capacity);
    memset(ring->slots, 0, sizeof(ring->slots));
    __atomic_add_fetch(&cow_laps.replaced, 1, __ATOMIC_RELAXED);
}

/* A fork can fail at any time, for want of memory or of a process slot. */
static void protect_or_replace(struct ring *ring)
{
    static bool warned;
    if (cow_protect(ring->memory, ring->capacity)) {
        __atomic_add_fetch(&cow_laps.kept, 1, __ATOMIC_RELAXED);
        return;
    }
    if (!__atomic_exchange_n(&warned, true, __ATOMIC_RELAXED))
        fprintf(stderr, "fizzbuzz: a fork failed (%s); such laps take fresh pages\n",
                strerror(errno));
    start_afresh(ring);
}

/* The slots move, so all their text must have left the pipe. Safe mode waits only so as not to
 * split a huge page, and so it takes nothing on trust that would need an audit. */
static void change_shape(struct ring *ring, struct setting setting)
{
    enum recycling recycling = ring->choices->recycling;
    struct drain unaudited = {0};
    if (lends(recycling))
        output_await(ring->output, recycling == RECYCLE_WHEN_TAKEN ? &ring->drain : &unaudited,
                     ring->filled_to, setting.wait);
    memset(ring->slots, 0, sizeof(ring->slots));
}

static void begin_lap(struct ring *ring, struct setting setting)
{
    if (!same_ring(ring->setting, setting))
        change_shape(ring, setting);
    if (ring->setting.renew == RENEW_COW || setting.renew == RENEW_COW) {
        bool split = pages_were_split(ring->capacity, &ring->faults);
        if (split && ring->setting.renew == RENEW_COW)
            start_afresh(ring);
        else if (setting.renew == RENEW_COW)
            protect_or_replace(ring);
    }
    ring->cursor = ring->fresh_end = 0;
    ring->next_slot = 0;
}

/* Frees the next slot, and every other that reaches into the bytes from the cursor to `end`. */
static void evict(struct ring *ring, size_t end)
{
    for (struct slot *slot = ring->slots; slot < ring->slots + ring->setting.slots; slot++) {
        bool overlaps = slot->offset < end && ring->cursor < slot->offset + slot->length;
        if (!slot->length || (!overlaps && slot != &ring->slots[ring->next_slot]))
            continue;
        if (ring->choices->recycling == RECYCLE_WHEN_TAKEN)
            output_await(ring->output, &ring->drain, slot->position + slot->length,
                         ring->setting.wait);
        slot->length = 0;
    }
}

static size_t whole_blocks(uint64_t first, uint64_t end)
{
    return first % BLOCK_LINES == 0 && end % BLOCK_LINES == 0 ? (end - first) / BLOCK_LINES : 0;
}

const uint8_t *ring_fill(struct ring *ring, const struct batch *batch)
{
    if (!ring_continues(ring, batch))
        begin_lap(ring, batch->setting);
    if (memcmp(&ring->setting, &batch->setting, sizeof(ring->setting))) {
        ring->setting = batch->setting;
        ring->converter.loops = loops_of(ring->choices, ring->setting);
    }
    uint8_t *text = ring->memory + ring->cursor;
    size_t blocks = whole_blocks(batch->first, batch->end);
    size_t end = ring->cursor + batch->length + (blocks ? 0 : TEXT_SLACK);

    struct slot old = {0};
    if (takes_fresh_pages(ring->choices->recycling, ring->setting)) {
        renew_pages(ring, end);
    } else {
        old = ring->slots[ring->next_slot];
        evict(ring, end);
        ring->slots[ring->next_slot++] =
            (struct slot){ring->cursor, batch->length, batch->first, batch->end, batch->position};
    }

    uint64_t from = old.first / BLOCK_LINES, to = batch->first / BLOCK_LINES;
    if (!blocks)
        format_lines(text, batch->first, batch->end);
    else if (old.length && old.offset == ring->cursor &&
             whole_blocks(old.first, old.end) == blocks && blocks_convertible(from, to))
        convert_blocks(&ring->converter, text, from, to, blocks);
    else
        render_blocks(&ring->converter, text, to, blocks);
    ring->cursor += batch->length;
    ring->filled_to = batch->position + batch->length;
    return text;
}
