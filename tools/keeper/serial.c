/*
 * Tells whether a watched run had work for only one CPU at a time.
 *
 * A busy machine may run two workers one after the other, so CPU time over wall time cannot tell.
 * The shape of the process tree can. In a serial run the live processes form a chain, each of which
 * waits for the next. A thread, a second child, a second stage or an orphan breaks the chain.
 */
#include "watch.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MAX_DEPTH = 64, OVERLAP_PERCENT = 3 };

static struct link {
    pid_t pid;
    long long at_fork_ns;     /* its CPU time when it started its present child */
    long long descendants_ns; /* the CPU time of those that have ended */
} chain[MAX_DEPTH];

static int depth;
static bool ruled_out;
static long long total_ns, overlap_ns;

void rule_out_serial(void)
{
    ruled_out = true;
}

static long long cpu_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec time = {0};
    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time))
        rule_out_serial();
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static bool is_asleep(pid_t pid)
{
    char path[32], line[128] = "";
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    size_t size = fread(line, 1, sizeof(line) - 1, file);
    fclose(file);
    const char *name_end = memrchr(line, ')', size);
    return name_end && (name_end[2] == 'S' || name_end[2] == 'D');
}

void chain_grows(pid_t parent, pid_t child)
{
    if (depth == MAX_DEPTH || parent != (depth ? chain[depth - 1].pid : 0))
        rule_out_serial();
    if (ruled_out)
        return;
    if (depth)
        chain[depth - 1].at_fork_ns = cpu_ns(parent);
    chain[depth++] = (struct link){.pid = child};
}

void chain_shrinks(pid_t pid)
{
    if (!depth || chain[depth - 1].pid != pid)
        rule_out_serial();
    if (ruled_out)
        return;
    long long own_ns = cpu_ns(pid), tree_ns = own_ns + chain[--depth].descendants_ns;
    total_ns += own_ns;
    if (!depth)
        return;
    struct link *parent = &chain[depth - 1];
    parent->descendants_ns += tree_ns;
    /* A parent that is not asleep may have been waiting for a CPU, and not for its child. */
    overlap_ns += is_asleep(parent->pid) ? cpu_ns(parent->pid) - parent->at_fork_ns : tree_ns;
}

bool was_serial(void)
{
    return !ruled_out && !depth && total_ns && overlap_ns * 100 <= total_ns * OVERLAP_PERCENT;
}
