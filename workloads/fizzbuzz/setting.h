/* The choices that affect the generator's speed and not its output. Each has a flag. */
#pragma once

#include "add.h"
#include "stamp.h"

#define MAX_BLOCKS_PER_BATCH 12
#define MAX_SLOTS 96
#define MAX_THREADS 256
#define OPEN (-1) /* in a `forced` setting: left to the tuner */

enum isa { ISA_AUTO, ISA_PORTABLE, ISA_AVX2, ISA_AVX512 };
enum loop { LOOP_STORE, LOOP_ADD, LOOP_MASK256, LOOP_MASK512 };
enum wait { WAIT_SPIN, WAIT_EAGER, WAIT_SLEEP };
enum renew { RENEW_FRESH, RENEW_COW };
enum route { ROUTE_DIRECT, ROUTE_STAGED };
enum seat { SEAT_OWN, SEAT_READER }; /* the sender's CPU */
extern const char *const isa_names[];
extern const char *const loop_names[];
extern const char *const wait_names[];
extern const char *const renew_names[];
extern const char *const route_names[];
extern const char *const seat_names[];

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
    int blocks, slots; /* in a batch, and batches in a lap */
    int pipe_mib;      /* the size that the pipe grows to; 0 for its usual one */
    int renew;
    int loop, prefetch; /* how text is rewritten, and how many bytes ahead it is fetched */
    int wait, route;
    int threads, seat; /* the sender is one of the threads */
};

struct loops {
    add_function *add;
    stamp_function *stamp; /* NULL to rewrite text by `add` */
    size_t prefetch;
};

/* What the flags and this machine leave open. */
struct choices {
    struct setting forced;
    int isa;
    enum recycling recycling;
    size_t room;             /* the largest ring worth trying */
    size_t largest_pipe;     /* that the tuner may ask for */
    int spare_cpus;          /* beside the reader's */
    bool reader_shares_cpus; /* the reader runs on one of the generator's CPUs */
    bool reader_is_pinned;
};

/* Exits if the flags contradict each other, or ask for what this CPU lacks. */
void check_choices(const struct choices *choices);

bool loop_allowed(const struct choices *choices, int loop);

/* The instruction set that a setting runs with. */
int isa_of(const struct choices *choices, struct setting setting);
struct loops loops_of(const struct choices *choices, struct setting setting);

static inline bool takes_fresh_pages(enum recycling recycling, struct setting setting)
{
    return recycling == RECYCLE_UNHELD && setting.renew == RENEW_FRESH;
}

static inline bool is_alone(struct setting setting)
{
    return setting.threads == 1 && setting.seat == SEAT_OWN;
}

static inline bool may_be_alone(const struct choices *choices)
{
    return choices->forced.threads <= 1 && choices->forced.seat != SEAT_READER;
}

/* The most memory that a setting's ring can take. */
size_t ring_bytes(enum recycling recycling, struct setting setting);

bool same_ring(struct setting one, struct setting other);
bool same_crew(struct setting one, struct setting other);
