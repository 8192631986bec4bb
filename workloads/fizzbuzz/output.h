/* Stdout: how text is handed over, and how much of it the reader has taken. */
#pragma once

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
void output_send(struct output *output, const uint8_t *text, size_t length);

/* Waits until the first `position` bytes of the stream have left the pipe, or the reader has gone.
 * Returns how many are known to have left. Any thread may call it. */
uint64_t output_await(struct output *output, uint64_t position);

bool output_closed(const struct output *output);
