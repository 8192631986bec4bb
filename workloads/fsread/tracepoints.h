/* The entries to read() and the exits from it of one thread, with the kernel's own timestamps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct read_call {
    uint64_t start_ns, ns;
    uint64_t buffer;
    int64_t result;
};

/* Recording begins when `pid` calls exec. Skips, with the remedy, where tracing is refused. */
void trace_reads(pid_t pid);

/* After the process has ended: its calls in order, then false. Fails if any was lost. */
bool next_read(struct read_call *call);
