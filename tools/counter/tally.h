/*
 * The kernel's counts, by block and by the chain of calls that led to it.
 *
 * The output is lines of text. Besides those of block.h:
 *
 *     call ID CALLER_ID ADDRESS     a call instruction in a chain, in hexadecimal; ID 0 is the root
 *     at CALLER_ID BLOCK_ID EXECUTIONS ITERATIONS BULK_BYTES MISALIGNED_BYTES
 */
#pragma once

#include "block.h"

struct counts {
    uint64_t executions; /* a repeated string instruction is executed once */
    uint64_t iterations; /* of a string instruction that copies or fills */
    uint64_t bulk_bytes;
    uint64_t misaligned_bytes; /* those of the bulk bytes whose destination began misaligned */
};

/* One block under one chain of calls. If it ends in a call, it is the `caller` of what follows. */
struct tally {
    struct tally *caller; /* NULL at the root */
    struct block *block;
    struct tally *successor; /* what was asked for next, the last time */
    struct counts counts;
    bool counted;
    uint32_t id; /* 0 until it has been printed as a call */
    struct tally *next_in_bucket, *next_counted;
};

extern struct tally *latest_tally;

struct tally *tally_find(struct tally *caller, struct block *block);
void tally_enlist(struct tally *tally);

static inline struct tally *tally_of(struct tally *caller, struct block *block)
{
    struct tally *guess = latest_tally->successor;
    if (!guess || guess->block != block || guess->caller != caller)
        guess = latest_tally->successor = tally_find(caller, block);
    return latest_tally = guess;
}

static inline struct counts *tally_counts(struct tally *tally)
{
    if (!tally->counted)
        tally_enlist(tally);
    return &tally->counts;
}

void counts_print(FILE *out, const struct counts *counts);
void tallies_print(FILE *out);
void tallies_clear(void);
