/*
 * The kernel's counts, by instruction and by the chain of calls that led to it.
 *
 * The output is lines of text, with addresses and code in hexadecimal:
 *
 *     call ID CALLER_ID ADDRESS           a call instruction in a chain; ID 0 is the root
 *     at CALLER_ID ADDRESS CODE EXECUTIONS ITERATIONS BULK_BYTES
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define LONGEST_INSTRUCTION 15

struct counts {
    uint64_t executions; /* a repeated string instruction is executed once */
    uint64_t iterations; /* of a string instruction that copies or fills */
    uint64_t bulk_bytes;
};

/* One translation of one instruction. */
struct site {
    uint64_t address;
    uint8_t size, code[LONGEST_INSTRUCTION];
};

/* One instruction under one chain of calls. That of a call is the `caller` of what it calls. */
struct tally {
    struct tally *caller; /* NULL at the root */
    struct counts counts;
    const struct site *site;
    struct tally *successor; /* what was asked for next, the last time */
    struct tally *next_in_bucket, *next_counted;
    uint32_t id; /* 0 until it has been printed as a call */
    bool counted;
};

extern struct tally *latest_tally;

struct tally *tally_find(struct tally *caller, struct site *site);
void tally_enlist(struct tally *tally);

static inline struct tally *tally_of(struct tally *caller, struct site *site)
{
    struct tally *guess = latest_tally->successor;
    if (!guess || guess->site != site || guess->caller != caller)
        guess = latest_tally->successor = tally_find(caller, site);
    return latest_tally = guess;
}

static inline struct counts *tally_counts(struct tally *caller, struct site *site)
{
    struct tally *tally = tally_of(caller, site);
    if (!tally->counted)
        tally_enlist(tally);
    return &tally->counts;
}

void tallies_print(FILE *out);
void tallies_clear(void);
