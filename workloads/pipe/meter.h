/* Counts what one end of a pipe moves, and says when it has moved enough. */
#pragma once

#include "clock.h"
#include "pipes.h"
#include "record.h"
#include "timed.h"

#include <sched.h>

#define CALLS_PER_CLOCK_READ 16
#define REFUSALS_PER_YIELD 4096

struct meter {
    uint64_t byte_limit, time_limit_ms; /* 0 for none */
    uint64_t backoff_ns;
    uint64_t staging_calls; /* on a private pipe */
    uint64_t bytes, calls, refusals, refusals_in_a_row, start_ns;
};

/* How much of `size` may still be moved. */
static inline size_t meter_allows(const struct meter *meter, size_t size)
{
    uint64_t left = meter->byte_limit - meter->bytes;
    return meter->byte_limit && left < size ? left : size;
}

/* Counts a call that moved `size` bytes. False when it is time to stop. */
static inline bool meter_moved(struct meter *meter, size_t size)
{
    meter->bytes += size;
    meter->refusals_in_a_row = 0;
    if (++meter->calls % CALLS_PER_CLOCK_READ == 0 && meter->time_limit_ms &&
        now_ns() - meter->start_ns >= meter->time_limit_ms * NS_PER_MS)
        return false;
    return !meter->byte_limit || meter->bytes < meter->byte_limit;
}

/* Counts an EAGAIN. Yielding now and then lets the other end run if it shares this CPU. */
static inline void meter_refused(struct meter *meter)
{
    meter->refusals++;
    if (++meter->refusals_in_a_row % REFUSALS_PER_YIELD == 0)
        sched_yield();
    spin_for(meter->backoff_ns);
}

static inline uint64_t meter_system_calls(const struct meter *meter)
{
    return meter->calls + meter->refusals + meter->staging_calls;
}

static inline struct record meter_record(const struct meter *meter)
{
    return (struct record){
        .bytes = meter->bytes,
        .ns = timed_end() - meter->start_ns,
        .start_ns = meter->start_ns,
    };
}
