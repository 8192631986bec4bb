/*
 * Learns what glibc really runs, by single-stepping one call with x86's trap flag. glibc ignores a
 * tunable that it does not know, and its symbols are stripped. No ptrace is needed.
 */
#pragma once

#include "record.h"
#include "timing.h"

#include <stdint.h>

/* Long enough for full-width moves, and too short for any libc to use a string instruction. */
#define VECTOR_SIZED 256

enum { REP_EITHER, REP_YES, REP_NO };
extern const char *const rep_choices[];

struct expectation {
    uint64_t bits; /* 0 for any */
    int rep;
};

#define EXPECTATION_OPTIONS(expected)                                                              \
    {"expect-bits", "skip unless the widest vector moved has this many bits",                      \
     .size = &(expected).bits},                                                                    \
    {                                                                                              \
        "expect-rep", "skip unless a string instruction runs, or unless none does",                \
            .choice = &(expected).rep, .choices = rep_choices                                      \
    }

/* What single-stepping saw. It is slow, so the caller keeps this from one turn to the next. */
struct trace {
    unsigned vector_bits;
    bool rep, taken;
};

/*
 * Adds the facts `vector_bits`, seen in a call of VECTOR_SIZED bytes, and `rep`, seen in the call
 * that is timed. Skips unless they are as expected. Other CPUs add nothing and meet no expectation.
 * With another libc it always skips: whatever is traced is a statement about glibc.
 */
void trace_calls(struct trace *trace, struct record *record, repeatable *work,
                 const void *vector_sized, const void *timed, struct expectation expected);
