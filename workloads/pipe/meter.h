/* Counts what one end of a pipe moves in a turn, and says when it has moved enough. */
#pragma once

#include "clock.h"
#include "pipes.h"
#include "record.h"
#include "timed.h"
#include "turns.h"

#include <sched.h>
#include <stdio.h>

#define MAX_CALLS_PER_CLOCK_READ 16
#define CLOCK_READ_EVERY_NS 20000
#define REFUSALS_PER_YIELD 4096

struct meter {
    uint64_t byte_limit, time_limit_ms; /* 0 for none */
    uint64_t backoff_ns;
    uint64_t position; /* in the stream, over all turns */
    struct turn turn;
    /* The stretch that is running: a warm-up, or the timed part of a turn. */
    struct stretch {
        uint64_t start_ns, deadline_ns, least_bytes;
        uint64_t bytes, calls, refusals, refusals_in_a_row;
        uint64_t staging_calls; /* on a private pipe */
        uint64_t clock_ns, clock_call, clock_stride;
    } now;
};

/* The end that was given a time takes the lab's turns. The other has one, as long as the stream. */
static inline bool meter_next_turn(struct meter *meter)
{
    if (meter->time_limit_ms)
        return turn_next(&meter->turn, meter->time_limit_ms);
    return !meter->turn.number++;
}

/*
 * Starts the turn's warm-up; false if it has none. Between turns one end runs on until the pipe is
 * full or empty. The warm-up moves more than that `backlog`, so that both ends are at work again.
 */
static inline bool meter_warm_up(struct meter *meter, uint64_t backlog)
{
    if (!meter->turn.warm_ns)
        return false;
    meter->now = (struct stretch){.least_bytes = backlog + 1};
    meter->now.deadline_ns = now_ns() + meter->turn.warm_ns;
    return true;
}

static inline void meter_start(struct meter *meter)
{
    meter->now = (struct stretch){.start_ns = timed_begin()};
    if (meter->turn.timed_ns)
        meter->now.deadline_ns = meter->now.start_ns + meter->turn.timed_ns;
}

/* How much of `size` may still be moved. */
static inline size_t meter_allows(const struct meter *meter, size_t size)
{
    uint64_t left = meter->byte_limit - meter->position;
    return meter->byte_limit && left < size ? left : size;
}

/* The clock is read after every slow call, and after only some of the quick ones. */
static inline bool deadline_passed(struct stretch *now)
{
    if (!now->deadline_ns || now->calls <= now->clock_call + now->clock_stride)
        return false;
    uint64_t clock_ns = now_ns();
    if (clock_ns - now->clock_ns >= CLOCK_READ_EVERY_NS)
        now->clock_stride /= 2;
    else if (now->clock_stride + 1 < MAX_CALLS_PER_CLOCK_READ)
        now->clock_stride++;
    now->clock_ns = clock_ns;
    now->clock_call = now->calls;
    return clock_ns >= now->deadline_ns;
}

/* Counts a call that moved `size` bytes. False when it is time to stop. */
static inline bool meter_moved(struct meter *meter, size_t size)
{
    meter->position += size;
    meter->now.bytes += size;
    meter->now.calls++;
    meter->now.refusals_in_a_row = 0;
    if (deadline_passed(&meter->now) && meter->now.bytes >= meter->now.least_bytes)
        return false;
    return !meter->byte_limit || meter->position < meter->byte_limit;
}

/* Counts an EAGAIN. Yielding now and then lets the other end run if it shares this CPU. */
static inline void meter_refused(struct meter *meter)
{
    meter->now.refusals++;
    if (++meter->now.refusals_in_a_row % REFUSALS_PER_YIELD == 0)
        sched_yield();
    spin_for(meter->backoff_ns);
}

/* An end that only serves the other's turns reports no time: its clock ran on between them. */
static inline struct record meter_record(const struct meter *meter)
{
    uint64_t ns = timed_end() - meter->now.start_ns;
    if (!meter->now.bytes || (turns_wanted() && !meter->time_limit_ms))
        return (struct record){0};
    return (struct record){.bytes = meter->now.bytes, .ns = ns, .start_ns = meter->now.start_ns};
}

/* The facts END_calls and END_refusals, and the same for each GiB. Under turns the two ends count
 * over different stretches, so only the rates are given. */
static inline void meter_facts(const struct meter *meter, struct record *record, const char *end)
{
    const struct stretch *now = &meter->now;
    const char *const names[] = {"calls", "refusals"};
    const uint64_t counts[] = {now->calls + now->refusals + now->staging_calls, now->refusals};
    for (int i = 0; i < 2; i++) {
        char key[64];
        snprintf(key, sizeof(key), "%s_%s", end, names[i]);
        if (!turns_wanted())
            fact_int(record, key, counts[i]);
        snprintf(key, sizeof(key), "%s_%s_per_gib", end, names[i]);
        if (now->bytes)
            fact_int(record, key, (uint64_t)(counts[i] * 0x1p30 / now->bytes + 0.5));
    }
}
