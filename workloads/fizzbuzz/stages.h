/*
 * Private pipes, one for each batch under way. vmsplice looks up every page while it holds its
 * pipe's lock. Into a private pipe, the thread that filled a batch does that beside the reader, and
 * the sender only moves the references on, which takes a fraction of the time.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAX_STAGES 24 /* each counts as 1 MiB of the 64 that a user's pipes may hold */

struct stage {
    int out, in;
};

struct stages {
    size_t count;
    struct stage items[MAX_STAGES];
};

/* Opens or closes empty stages until there are `count`, or as many as can be had. */
void stages_resize(struct stages *stages, size_t count);

/* Returns how much of the text the stage took. The sender deals with the rest, and with errors. */
size_t stage_text(const struct stage *stage, const uint8_t *text, size_t length);
