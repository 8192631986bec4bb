/* Stdout: how text is handed over, and how much of it the reader has taken. */
#pragma once

#include "setting.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct output {
    bool lends;       /* by vmsplice; otherwise by write */
    bool may_decline; /* if vmsplice is forbidden, say so and use write, rather than skip */
    bool closed;      /* the reader is gone */
    size_t pipe_size; /* 0 if stdout is no pipe */
    uint64_t sent;
};

void output_open(struct output *output, size_t pipe_size, bool lend);

/* One thread at a time. */
void output_send(struct output *output, const uint8_t *text, size_t length, enum wait wait);

/* What one thread knows of the reader's progress. It starts as zeros. */
struct drain {
    uint64_t taken;    /* how much of the stream is known to have left the pipe */
    size_t most_held;  /* the pipe is taken to hold no more than this */
    unsigned on_trust; /* answers that have rested on that, since it was checked */
};

/* Waits until the first `position` bytes of the stream have left the pipe, or the reader has gone.
 * Any thread may call it. */
void output_await(struct output *output, struct drain *drain, uint64_t position, enum wait wait);

/* Fails if the pipe has outgrown what earlier answers rested on. Call it after the last of them. */
void output_audit(struct drain *drain);

bool output_closed(const struct output *output);
