/*
 * A private pipe beside the shared one. Pinning and releasing pages is most of a pipe's work, and
 * is done under its lock, so the two ends take turns at it. Done on a private pipe it overlaps,
 * and the shared lock is held only while references move from one pipe to the other.
 */
#pragma once

#include "fail.h"
#include "pipes.h"

#include <unistd.h>

struct stage {
    int out, in;
    size_t held;
};

/* As large as the shared pipe. */
static inline struct stage stage_open(int shared)
{
    int ends[2];
    if (pipe(ends))
        fail_errno("pipe");
    require_pipe_size(ends[1], require_pipe_size(shared, 0));
    return (struct stage){.out = ends[0], .in = ends[1]};
}
