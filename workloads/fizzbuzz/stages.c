#include "stages.h"

#include "options.h"
#include "pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

static void close_stage(struct stage stage)
{
    close(stage.out);
    close(stage.in);
}

/* A seccomp profile may allow vmsplice and forbid splice. */
static bool open_stage(struct stage *stage)
{
    int ends[2];
    if (pipe(ends))
        return false;
    *stage = (struct stage){.out = ends[0], .in = ends[1]};
    if (splice(stage->out, NULL, STDOUT_FILENO, NULL, 1, SPLICE_F_NONBLOCK) < 0 &&
        errno != EAGAIN) {
        close_stage(*stage);
        return false;
    }
    grow_pipe(stage->in, MIB);
    return true;
}

/* A spare pair of descriptors is left, as a fork and the report each need one. */
void stages_resize(struct stages *stages, size_t count)
{
    while (stages->count > count)
        close_stage(stages->items[--stages->count]);
    int spare[2];
    if (stages->count == count || pipe(spare))
        return;
    while (stages->count < count && stages->count < MAX_STAGES &&
           open_stage(&stages->items[stages->count]))
        stages->count++;
    close(spare[0]);
    close(spare[1]);
}

size_t stage_text(const struct stage *stage, const uint8_t *text, size_t length)
{
    ssize_t lent = vmsplice(stage->in, &(struct iovec){(void *)text, length}, 1, SPLICE_F_NONBLOCK);
    return lent > 0 ? (size_t)lent : 0;
}
