/*
 * pipe-hoard: the least forgiving consumer that a vmsplice writer can meet. It empties its input
 * by splicing, so the writer sees room, and looks at the lent pages only much later.
 */
#include "fail.h"
#include "options.h"
#include "pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define MAX_PIPES 480 /* two descriptors each, within the usual limit of 1,024 */

static uint64_t aside = 10 * MIB;

static const struct option_row options[] = {
    {"aside", "bytes to hold unread at a time (default: 10M)", .size = &aside},
    {0},
};

/* Splices into a new pipe until that is full. Returns its read end; *ended tells of end of input.
 */
static int fill_pipe(uint64_t *held, bool *ended)
{
    int ends[2];
    if (pipe(ends))
        fail_errno("pipe");
    grow_pipe(ends[1], MIB);
    while (*held < aside && !*ended &&
           poll(&(struct pollfd){.fd = ends[1], .events = POLLOUT}, 1, 0)) {
        ssize_t moved = splice(STDIN_FILENO, NULL, ends[1], NULL, aside - *held, 0);
        if (moved < 0 && errno != EINTR)
            fail_splicing("splice");
        *held += moved > 0 ? (uint64_t)moved : 0;
        *ended = !moved;
    }
    close(ends[1]);
    return ends[0];
}

/* False when our own reader is gone. */
static bool copy_out(int source)
{
    static char buffer[64 * KIB];
    for (ssize_t got; (got = read(source, buffer, sizeof(buffer)));) {
        if (got < 0)
            fail_errno("read");
        if (!write_all(STDOUT_FILENO, buffer, (size_t)got))
            return false;
    }
    close(source);
    return true;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv,
                  "Copies stdin to stdout, splicing each stretch aside before it reads any of it.",
                  options);
    if (!aside)
        fail_usage("--aside must be above 0");
    require_pipe_size(STDIN_FILENO, 0);
    signal(SIGPIPE, SIG_IGN);
    for (bool ended = false; !ended;) {
        int pipes[MAX_PIPES], count = 0;
        for (uint64_t held = 0; held < aside && !ended; count++) {
            if (count == MAX_PIPES)
                skip("pipes here are too small to hold --aside; raise fs.pipe-max-size");
            pipes[count] = fill_pipe(&held, &ended);
        }
        for (int i = 0; i < count; i++)
            if (!copy_out(pipes[i]))
                return 0;
    }
    return 0;
}
