/* The choices that affect the generator's speed and not its output. Each has a flag. */
#pragma once

#include "add.h"
#include "stamp.h"

#define MAX_BLOCKS_PER_BATCH 12
#define MAX_SLOTS 36
#define OPEN (-1) /* in a `forced` setting: left to the tuner */

enum isa { ISA_AUTO, ISA_PORTABLE, ISA_AVX2, ISA_AVX512 };
enum loop { LOOP_STORE, LOOP_ADD, LOOP_MASK256, LOOP_MASK512 };
enum wait { WAIT_SPIN, WAIT_EAGER, WAIT_SLEEP };
enum renew { RENEW_FRESH, RENEW_COW };
extern const char *const isa_names[], *const loop_names[], *const wait_names[],
                                                               *const renew_names[];

enum recycling {
    RECYCLE_AT_ONCE,    /* write() has copied the text */
    RECYCLE_WHEN_TAKEN, /* it has left the pipe; whoever spliced it onward sees it change */
    RECYCLE_UNHELD,     /* only pages that nobody else holds are written to; `renew` says how */
};

static inline bool lends(enum recycling recycling)
{
    return recycling != RECYCLE_AT_ONCE;
}

struct setting {
    int blocks, slots; /* in a batch, and batches in a thread's ring */
    int renew;
    int loop, prefetch; /* how text is rewritten, and how many bytes ahead it is fetched */
    int wait;
};

struct loops {
    add_function *add;
    stamp_function *stamp; /* NULL to rewrite text by `add` */
    size_t prefetch;
};

/* What the flags and this CPU leave open. */
struct choices {
    struct setting forced;
    int isa;
    enum recycling recycling;
    size_t cow_room; /* the largest ring worth trying with copy-on-write; 0 for none */
};

/* Exits if the flags contradict each other, or ask for what this CPU lacks. */
void check_choices(const struct choices *choices);

/* The instruction set that a setting runs with. */
int isa_of(const struct choices *choices, struct setting setting);
struct loops loops_of(const struct choices *choices, struct setting setting);

/* The most memory that a setting's ring can take. */
size_t ring_bytes(struct setting setting);
bool same_ring(struct setting one, struct setting other);

struct candidates {
    size_t count;
    struct setting items[32];
};

/* Each adds the settings that differ in one respect, and that are allowed and not yet listed. The
 * first ring is the one for a short output. */
void list_rings(struct candidates *list, const struct choices *choices);
void list_loops(struct candidates *list, const struct choices *choices, struct setting base);
void list_waits(struct candidates *list, const struct choices *choices, struct setting base);
