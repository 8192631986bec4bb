/* A piece of work that any thread can do: mostly a batch, with its place in memory. */
#pragma once

#include "blocks.h"
#include "stages.h"

struct job {
    uint8_t *text;
    size_t length;
    uint64_t first, end; /* the first line, and the one after the last */
    uint64_t old_block;  /* the first of the blocks that `text` holds, if they can be converted */
    struct loops loops;
    bool ends_lap; /* the next batch does not follow this one in memory */

    const struct stage *stage; /* takes the text once it is filled; or NULL */
    size_t staged;             /* how much of it the stage took */

    /* A job that has this has no text. It runs alone, once all earlier text is in a pipe or a
     * stage, and is left out if a stage did not take all of its batch. */
    void (*chore)(void *context);
    void *context;
};

/* How many blocks some lines are, or 0 if they start or end within one. */
static inline size_t whole_blocks(uint64_t first, uint64_t end)
{
    return first % BLOCK_LINES == 0 && end % BLOCK_LINES == 0 ? (end - first) / BLOCK_LINES : 0;
}

static inline void job_fill(struct job *job, struct converter *converter)
{
    size_t blocks = whole_blocks(job->first, job->end);
    converter->loops = job->loops;
    if (!blocks)
        format_lines(job->text, job->first, job->end);
    else if (job->old_block)
        convert_blocks(converter, job->text, job->old_block, job->first / BLOCK_LINES, blocks);
    else
        render_blocks(converter, job->text, job->first / BLOCK_LINES, blocks);
    if (job->stage)
        job->staged = stage_text(job->stage, job->text, job->length);
}
