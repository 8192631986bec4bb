#include "ring.h"

#include "cow.h"
#include "fail.h"
#include "memory.h"
#include "options.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define RESERVED_BYTES (64 * MIB) /* of addresses, so that the tuner's rings share their pages */

static bool is_fresh(const struct ring *ring)
{
    return takes_fresh_pages(ring->choices->recycling, ring->setting);
}

static size_t size_of(const struct ring *ring)
{
    return ring_bytes(ring->choices->recycling, ring->setting);
}

static bool lap_has_room(const struct ring *ring, const struct batch *batch)
{
    if (is_fresh(ring))
        return ring->lap.length + batch->length <= size_of(ring);
    return ring->next_slot < ring->setting.slots;
}

/* Only reuse mode must wait for the reader. Safe mode does where it would else split huge pages. */
struct clearance ring_clearance(const struct ring *ring, const struct batch *batch)
{
    enum recycling recycling = ring->choices->recycling;
    if (!same_ring(ring->setting, batch->setting))
        return (struct clearance){batch->position, lends(recycling) ? BETTER_TAKEN : SENT};
    bool goes_on = lap_has_room(ring, batch), cow = ring->setting.renew == RENEW_COW;
    if (cow && !goes_on && ring->protection != PROTECTED)
        return (struct clearance){batch->position, SENT};

    struct lap old = goes_on ? ring->last_lap : ring->lap;
    size_t reach = (goes_on ? ring->lap.length : 0) + batch->length;
    if (recycling == RECYCLE_UNHELD)
        reach = round_up(reach, HUGE_PAGE);
    uint64_t position = old.position + (reach < old.length ? reach : old.length);
    if (recycling == RECYCLE_WHEN_TAKEN)
        return (struct clearance){position, TAKEN};
    return (struct clearance){position, cow && batch->setting.threads > 1 ? BETTER_TAKEN : SENT};
}

/* Reuse mode gives up only before a change of shape, which keeps none of the text. */
void ring_do_without_reader(struct ring *ring)
{
    if (ring->choices->recycling == RECYCLE_WHEN_TAKEN && ring->memory)
        replace_pages(ring->memory, ring->capacity);
}

/* Swaps the pages ahead of the text for new ones. A pipe keeps the old ones alive, unchanged. */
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

/* A fork can fail at any time, for want of memory or of a process slot. */
static void protect(void *context)
{
    struct ring *ring = context;
    ring->protection = NEEDS_NEW_PAGES;
    if (pages_were_split(size_of(ring), &ring->faults))
        return;
    if (cow_protect(ring->memory, size_of(ring))) {
        ring->protection = PROTECTED;
    } else if (!ring->warned) {
        fprintf(stderr, "fizzbuzz: a fork failed (%s); such laps take fresh pages\n",
                strerror(errno));
        ring->warned = true;
    }
}

bool ring_take_chore(struct ring *ring, const struct batch *batch, struct job *chore)
{
    if (ring->setting.renew != RENEW_COW || !same_ring(ring->setting, batch->setting) ||
        lap_has_room(ring, batch) || ring->chore_dealt)
        return false;
    ring->chore_dealt = true;
    *chore = (struct job){.chore = protect, .context = ring};
    return true;
}

static void take_new_pages(struct ring *ring)
{
    replace_pages(ring->memory, size_of(ring));
    memset(ring->slots, 0, sizeof(ring->slots));
    ring->laps_replaced++;
}

static void change_shape(struct ring *ring, struct setting setting)
{
    bool was_cow = ring->setting.renew == RENEW_COW;
    if (pages_were_split(size_of(ring), &ring->faults) && was_cow)
        take_new_pages(ring);
    ring->setting = setting;
    ring->lap = (struct lap){0};
    memset(ring->slots, 0, sizeof(ring->slots));
    size_t needed = size_of(ring);
    if (needed > ring->capacity) {
        if (ring->memory)
            unmap_buffer(ring->memory, ring->capacity);
        size_t room = ring->choices->room < RESERVED_BYTES ? ring->choices->room : RESERVED_BYTES;
        ring->capacity = needed > room ? needed : room;
        ring->memory = map_buffer(ring->capacity, true);
    }
    madvise(ring->memory, ring->capacity, MADV_DONTFORK); /* a fork takes only the part in use */
}

static void begin_lap(struct ring *ring, const struct batch *batch)
{
    if (!same_ring(ring->setting, batch->setting))
        change_shape(ring, batch->setting);
    if (ring->setting.renew == RENEW_COW) {
        if (ring->protection == UNPROTECTED)
            protect(ring);
        if (ring->protection == PROTECTED)
            ring->laps_protected++;
        else
            take_new_pages(ring);
    }
    ring->protection = UNPROTECTED;
    ring->chore_dealt = false;
    ring->next_slot = 0;
    ring->fresh_end = 0;
    ring->last_lap = ring->lap;
    ring->lap = (struct lap){batch->position, 0};
}

struct job ring_place(struct ring *ring, const struct batch *batch)
{
    if (!same_ring(ring->setting, batch->setting) || !lap_has_room(ring, batch))
        begin_lap(ring, batch);
    size_t offset = ring->lap.length;
    ring->lap.length += batch->length;
    struct job job = {.text = ring->memory + offset,
                      .length = batch->length,
                      .first = batch->first,
                      .end = batch->end,
                      .loops = loops_of(ring->choices, batch->setting)};
    if (is_fresh(ring)) {
        renew_pages(ring, ring->lap.length);
        return job;
    }
    struct slot *slot = &ring->slots[ring->next_slot++];
    if (slot->offset == offset &&
        whole_blocks(slot->first, slot->end) == whole_blocks(job.first, job.end) &&
        blocks_convertible(slot->first / BLOCK_LINES, job.first / BLOCK_LINES))
        job.old_block = slot->first / BLOCK_LINES;
    *slot = (struct slot){offset, job.first, job.end};
    job.ends_lap = ring->next_slot == ring->setting.slots;
    return job;
}
