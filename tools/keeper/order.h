/*
 * What the lab asks the keeper to run. It arrives on stdin as strings that each end in NUL, and not
 * as arguments, where a command that looks for processes by their command line would match it.
 *
 *     LASTING ANNOUNCE DRAIN NOTES TALLIED WATCH_MS, the list FENCE, STAGES, then for each stage:
 *     STDIN STDOUT STDERR, and four lists: CPUs, other descriptors, environment, arguments
 *
 * A list is its length, then its items.
 */
#pragma once

#include <stdbool.h>

struct stage {
    int standard[3];    /* its stdin, stdout and stderr */
    char **cpus;        /* it starts on the first */
    char **shared;      /* further descriptors that it inherits */
    char **environment; /* with room for one more variable */
    char **arguments;
};

struct order {
    bool lasting;  /* what the stages leave behind may run until the lab hangs up */
    bool announce; /* send the pids at once, though that wakes the lab while the clock runs */
    int drain;     /* a pipe whose bytes the keeper throws away, or -1 */
    int notes;     /* where the notes of a watched run go (watch.h), or -1 if it is not watched */
    bool tallied;  /* count every system call */
    int watch_ms;  /* of its own CPU time, after which a lasting or tallied run is let go */
    /* For a build: its tree, a folder for originals, then the folders of programs to protect. */
    char **fence;
    int count;
    struct stage *stages;
};

/* Exits if the lab hangs up first. */
struct order read_order(void);
