/* Stdout: how text is handed over, and how much of it the reader has taken. */
#pragma once

#include "setting.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct output {
    bool lends;       /* by vmsplice; otherwise by write */
    bool may_decline; /* if vmsplice is forbidden, say so and use write, rather than skip */
    bool reuses;      /* text is rewritten once it has left the pipe, so an error in that matters */
    bool closed;      /* the reader is gone */
    size_t pipe_size; /* 0 if stdout is no pipe */
    size_t usual_size; /* which it has unless a setting asks for more */
    struct setting setting;
    uint64_t sent;

    uint64_t taken;    /* how much of the stream is known to have left the pipe */
    size_t most_held;  /* the pipe is taken to hold no more than this */
    unsigned on_trust; /* answers that have rested on that, since it was checked */
};

void output_open(struct output *output, size_t pipe_size, bool lend);

/* The largest size, up to `size`, that a pipe may be given. */
size_t largest_pipe(size_t size);

/* Takes on a setting's way to wait and its size of pipe. A pipe that holds too much does not
 * shrink. */
void output_adopt(struct output *output, struct setting setting);

void output_send(struct output *output, const uint8_t *text, size_t length);

/* Sends all that a private pipe holds, which is `length` bytes. */
void output_splice(struct output *output, int source, size_t length);

/* Asks the pipe, and sets `closed` if so. */
bool output_reader_left(struct output *output);

/* Whether the first `position` bytes of the stream are known to have left the pipe. Finding out can
 * take a system call, which is made only if `may_ask`. */
bool output_has_left(struct output *output, uint64_t position, bool may_ask);

/* Waits until they have. False if the reader has gone, or if it waits only `briefly` and in vain.
 */
bool output_await(struct output *output, uint64_t position, bool briefly);

/* Fails if the pipe has outgrown what earlier answers rested on. Call it after the last of them. */
void output_audit(struct output *output);
