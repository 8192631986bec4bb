#include "ring.h"

#include "fail.h"
#include "memory.h"
#include "text.h"

#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* A page is dropped a lap after it was lent. By then the reader has usually let go of it, so it is
 * freed on this CPU and comes straight back, still in cache. */
#define FRESH_RING_BYTES (3 * HUGE_PAGE)

void ring_init(struct ring *ring, struct output *output, enum recycling recycling,
               size_t slot_count, size_t blocks_per_batch, struct loops loops)
{
    size_t largest_batch = blocks_per_batch * MAX_BLOCK_BYTES;
    *ring = (struct ring){
        .recycling = recycling,
        .output = output,
        .capacity = recycling == RECYCLE_NEVER ? FRESH_RING_BYTES : slot_count * largest_batch,
        .slot_count = slot_count,
    };
    ring->memory = map_buffer(ring->capacity, true);
    converter_init(&ring->converter, loops);
}

bool ring_continues(const struct ring *ring, const struct batch *batch)
{
    if (ring->recycling == RECYCLE_NEVER)
        return ring->cursor + batch->length + TEXT_SLACK <= ring->capacity;
    return ring->next_slot < ring->slot_count;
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

/* Frees every slot that reaches into the bytes from the cursor to `end`. */
static void evict(struct ring *ring, size_t end)
{
    for (struct slot *slot = ring->slots; slot < ring->slots + ring->slot_count; slot++) {
        bool overlaps = slot->offset < end && ring->cursor < slot->offset + slot->batch.length;
        if (!slot->batch.length || (!overlaps && slot != &ring->slots[ring->next_slot]))
            continue;
        if (ring->recycling == RECYCLE_WHEN_TAKEN)
            output_await(ring->output, &ring->drain, slot->batch.position + slot->batch.length);
        slot->batch.length = 0;
    }
}

static size_t whole_blocks(const struct batch *batch)
{
    bool whole = batch->first % BLOCK_LINES == 0 && batch->end % BLOCK_LINES == 0;
    return whole ? (batch->end - batch->first) / BLOCK_LINES : 0;
}

const uint8_t *ring_fill(struct ring *ring, const struct batch *batch)
{
    if (!ring_continues(ring, batch))
        ring->cursor = ring->fresh_end = ring->next_slot = 0;
    uint8_t *text = ring->memory + ring->cursor;
    size_t blocks = whole_blocks(batch);
    size_t end = ring->cursor + batch->length + (blocks ? 0 : TEXT_SLACK);

    struct slot old = {0};
    if (ring->recycling == RECYCLE_NEVER) {
        renew_pages(ring, end);
    } else {
        old = ring->slots[ring->next_slot];
        evict(ring, end);
        ring->slots[ring->next_slot++] = (struct slot){ring->cursor, *batch};
    }

    uint64_t from = old.batch.first / BLOCK_LINES, to = batch->first / BLOCK_LINES;
    if (!blocks)
        format_lines(text, batch->first, batch->end);
    else if (old.batch.length && old.offset == ring->cursor && whole_blocks(&old.batch) == blocks &&
             blocks_convertible(from, to))
        convert_blocks(&ring->converter, text, from, to, blocks);
    else
        render_blocks(&ring->converter, text, to, blocks);
    ring->cursor += batch->length;
    return text;
}
