#include "candidates.h"

#include "options.h"

#include <string.h>

#define AHEAD 1536       /* enough to hide the latency of L3 */
#define MOST_TRIED 16    /* threads; the reader is the limit long before that */
#define SLOTS_A_FILLER 3 /* one in the pipe, one waiting for it, and one being filled */

/* Each table ends with zeros, and its first ring is the one to start with. */

/*
 * A block is about 90 KB. Each ring is a multiple of three blocks, so that text can be rewritten in
 * place; with 30, a lap mostly changes one digit. Large batches wake the reader least often. Small
 * rings stay in L2, but only pay if the reader keeps up, so their writer asks it eagerly.
 */
static const struct setting reuse_rings[] = {
    {.blocks = 10, .slots = 3},
    {.blocks = 8, .slots = 3},
    {.blocks = 6, .slots = 5},
    {.blocks = 3, .slots = 10},
    {.blocks = 1, .slots = 30},
    {.blocks = 5, .slots = 3},
    {.blocks = 3, .slots = 4, .wait = WAIT_EAGER},
    {.blocks = 3, .slots = 3, .wait = WAIT_EAGER},
    {.blocks = 1, .slots = 9, .wait = WAIT_EAGER},
    {.blocks = 2, .slots = 3, .wait = WAIT_EAGER},
    {.blocks = 1, .slots = 6, .wait = WAIT_EAGER},
    {.blocks = 1, .slots = 3, .wait = WAIT_EAGER},
    {.blocks = 10, .slots = 6, .pipe_mib = 2},
    {0},
};

/* With many fillers these grow, and the smallest then keeps each filler's part in its L2. */
static const struct setting crew_reuse_rings[] = {
    {.blocks = 10, .slots = 6},
    {.blocks = 10, .slots = 3},
    {.blocks = 6, .slots = 5},
    {.blocks = 3, .slots = 10},
    {.blocks = 10, .slots = 9, .pipe_mib = 2},
    {.blocks = 10, .slots = 12, .pipe_mib = 4},
    {.blocks = 10, .slots = 21, .pipe_mib = 8},
    {0},
};

/* A longer ring forks less often, and a shorter one fits more caches. Under 4 MiB, a huge page
 * would be stored to while the pipe still holds its end. */
static const struct setting safe_rings[] = {
    {.blocks = 6, .slots = 12, .renew = RENEW_FRESH},
    {.blocks = 10, .slots = 9, .renew = RENEW_COW},
    {.blocks = 10, .slots = 6, .renew = RENEW_COW},
    {.blocks = 10, .slots = 15, .renew = RENEW_COW},
    {.blocks = 5, .slots = 18, .renew = RENEW_COW},
    {.blocks = 3, .slots = 20, .renew = RENEW_COW},
    {.blocks = 10, .slots = 12, .renew = RENEW_COW, .pipe_mib = 2},
    {0},
};

static const struct setting crew_safe_rings[] = {
    {.blocks = 6, .slots = 12, .renew = RENEW_FRESH},
    {.blocks = 10, .slots = 9, .renew = RENEW_COW},
    {.blocks = 10, .slots = 6, .renew = RENEW_COW},
    {.blocks = 10, .slots = 12, .renew = RENEW_COW},
    {.blocks = 10, .slots = 12, .renew = RENEW_COW, .pipe_mib = 2},
    {.blocks = 10, .slots = 21, .renew = RENEW_COW, .pipe_mib = 4},
    {0},
};

static const struct setting write_rings[] = {
    {.blocks = 6, .slots = 5},
    {.blocks = 3, .slots = 2},
    {.blocks = 1, .slots = 3},
    {0},
};

static const struct setting loop_variants[] = {
    {.loop = LOOP_STORE, .prefetch = AHEAD},   {.loop = LOOP_STORE},
    {.loop = LOOP_ADD, .prefetch = AHEAD},     {.loop = LOOP_ADD},
    {.loop = LOOP_MASK512, .prefetch = AHEAD}, {.loop = LOOP_MASK512},
    {.loop = LOOP_MASK256, .prefetch = AHEAD}, {.loop = LOOP_MASK256},
};

/* Before Ice Lake, 512-bit stores lower the clock for longer than a trial lasts. The cost then
 * falls on the next candidates, and the culprit would win. VBMI came with the CPUs that are free of
 * it. */
static bool fair_trial(const struct choices *choices, int loop)
{
#ifdef __x86_64__
    if (loop == LOOP_MASK512 && choices->isa == ISA_AUTO)
        return __builtin_cpu_supports("avx512vbmi");
#endif
    (void)choices, (void)loop;
    return true;
}

static int forced_or(int forced, int value)
{
    return forced == OPEN ? value : forced;
}

/* A sender on the reader's CPU sleeps on a full pipe. */
static struct setting with_flags(const struct choices *choices, struct setting setting)
{
    const struct setting *forced = &choices->forced;
    setting.blocks = forced_or(forced->blocks, setting.blocks);
    setting.slots = forced_or(forced->slots, setting.slots);
    setting.loop = forced_or(forced->loop, setting.loop);
    setting.prefetch = forced_or(forced->prefetch, setting.prefetch);
    setting.wait = forced_or(forced->wait, setting.seat == SEAT_READER ? WAIT_SLEEP : setting.wait);
    setting.route = forced_or(forced->route, setting.route);
    return setting;
}

static void propose(struct candidates *list, const struct choices *choices, struct setting setting)
{
    setting = with_flags(choices, setting);
    for (size_t i = 0; i < list->count; i++)
        if (!memcmp(&list->items[i], &setting, sizeof(setting)))
            return;
    if (list->count < MAX_CANDIDATES && loop_allowed(choices, setting.loop))
        list->items[list->count++] = setting;
}

static const struct setting *ring_table(enum recycling recycling, int threads)
{
    if (recycling == RECYCLE_AT_ONCE)
        return write_rings;
    if (recycling == RECYCLE_WHEN_TAKEN)
        return threads > 1 ? crew_reuse_rings : reuse_rings;
    return threads > 1 ? crew_safe_rings : safe_rings;
}

/* The ring, for the threads and the route of `base`. Each filler gets as many slots as the others.
 */
static struct setting fitted(const struct choices *choices, struct setting ring,
                             struct setting base)
{
    ring.loop = choices->isa == ISA_AVX512 ? LOOP_MASK512 : LOOP_STORE;
    ring.prefetch = AHEAD;
    ring.threads = base.threads;
    ring.seat = base.seat;
    ring.route = base.route;
    int fillers = base.threads - 1, least = fillers * SLOTS_A_FILLER;
    while (fillers && ring.slots < MAX_SLOTS &&
           (ring.slots < least || ring.slots % fillers || ring.slots * ring.blocks % 3))
        ring.slots++;
    return with_flags(choices, ring);
}

/* The table's first ring that renews its pages in this way, if the mode has a choice of ways. */
static struct setting first_ring(const struct choices *choices, struct setting base, int renew)
{
    const struct setting *ring = ring_table(choices->recycling, base.threads);
    while (choices->recycling == RECYCLE_UNHELD && ring->renew != renew)
        ring++;
    return fitted(choices, *ring, base);
}

void list_rings(struct candidates *list, const struct choices *choices, struct setting base)
{
    int renew = choices->recycling == RECYCLE_UNHELD ? choices->forced.renew : OPEN;
    for (const struct setting *row = ring_table(choices->recycling, base.threads); row->blocks;
         row++) {
        struct setting ring = fitted(choices, *row, base);
        bool fits = ring_bytes(choices->recycling, ring) <= choices->room &&
                    (size_t)ring.pipe_mib * MIB <= choices->largest_pipe;
        if (ring.renew == forced_or(renew, ring.renew) && (fits || !list->count))
            propose(list, choices, ring);
    }
}

/* With write() the kernel's copy decides, and fresh pages are never rewritten. */
void list_loops(struct candidates *list, const struct choices *choices, struct setting base)
{
    propose(list, choices, base);
    if (choices->recycling == RECYCLE_AT_ONCE || takes_fresh_pages(choices->recycling, base))
        return;
    for (size_t i = 0; i < COUNT_OF(loop_variants); i++) {
        base.loop = loop_variants[i].loop;
        base.prefetch = loop_variants[i].prefetch;
        if (fair_trial(choices, base.loop))
            propose(list, choices, base);
    }
}

void list_sends(struct candidates *list, const struct choices *choices, struct setting base)
{
    propose(list, choices, base);
    for (base.route = 0; route_names[base.route] && lends(choices->recycling); base.route++)
        for (base.wait = 0; wait_names[base.wait]; base.wait++)
            propose(list, choices, base);
}

static void propose_crew(struct candidates *list, const struct choices *choices, int threads,
                         int seat, int renew)
{
    struct setting base = {.threads = threads, .seat = seat};
    if (threads < 1 || is_alone(base) || seat != forced_or(choices->forced.seat, seat))
        return;
    int routes = lends(choices->recycling) && threads > 1 ? 2 : 1;
    for (base.route = 0; base.route < routes; base.route++) {
        struct setting crew = first_ring(choices, base, renew);
        if (ring_bytes(choices->recycling, crew) <= choices->room || !list->count)
            propose(list, choices, crew);
    }
}

/* The sender goes to the reader's CPU only when the others are all in use, or when it is the only
 * thread: a reader that reads may then find the text in its own cache, unless it is free to
 * move away. */
void list_crews(struct candidates *list, const struct choices *choices, struct setting base)
{
    int threads = choices->forced.threads, spare = choices->spare_cpus;
    bool may_share = choices->reader_shares_cpus || choices->forced.seat == SEAT_READER;
    if (threads != OPEN) {
        bool crowded = threads > spare && may_share;
        int seat = forced_or(choices->forced.seat, crowded ? SEAT_READER : SEAT_OWN);
        propose_crew(list, choices, threads, seat, base.renew);
        return;
    }
    int most = spare < MOST_TRIED ? spare : MOST_TRIED;
    if (may_share && spare < MOST_TRIED)
        propose_crew(list, choices, spare + 1, SEAT_READER, base.renew);
    for (threads = most; threads > 1; threads = threads * 3 / 4)
        propose_crew(list, choices, threads, SEAT_OWN, base.renew);
    if (may_share && (choices->reader_is_pinned || choices->forced.seat == SEAT_READER))
        propose_crew(list, choices, 1, SEAT_READER, base.renew);
}

struct setting first_setting(const struct choices *choices)
{
    struct setting alone = first_ring(choices, (struct setting){.threads = 1},
                                      forced_or(choices->forced.renew, RENEW_FRESH));
    struct candidates crews = {0};
    if (!may_be_alone(choices))
        list_crews(&crews, choices, alone);
    return crews.count ? crews.items[0] : alone;
}
