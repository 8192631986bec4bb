#include "setting.h"

#include "blocks.h"
#include "fail.h"
#include "options.h"

#include <string.h>

#define AHEAD 1536 /* enough to hide the latency of L3 */

const char *const isa_names[] = {"auto", "portable", "avx2", "avx512", NULL};
const char *const loop_names[] = {"store", "add", "mask256", "mask512", NULL};
const char *const wait_names[] = {"spin", "eager", "sleep", NULL};
const char *const renew_names[] = {"fresh", "cow", NULL};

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
};

static const struct setting write_rings[] = {
    {.blocks = 6, .slots = 5},
    {.blocks = 3, .slots = 2},
    {.blocks = 1, .slots = 3},
};

static const struct setting loop_variants[] = {
    {.loop = LOOP_STORE, .prefetch = AHEAD},   {.loop = LOOP_STORE},
    {.loop = LOOP_ADD, .prefetch = AHEAD},     {.loop = LOOP_ADD},
    {.loop = LOOP_MASK512, .prefetch = AHEAD}, {.loop = LOOP_MASK512},
    {.loop = LOOP_MASK256, .prefetch = AHEAD}, {.loop = LOOP_MASK256},
};

static int widest_isa(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") ? ISA_AVX512
                                                                                        : ISA_AVX2;
#endif
    return ISA_PORTABLE;
}

static bool masks(int loop)
{
    return loop == LOOP_MASK256 || loop == LOOP_MASK512;
}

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

static bool loop_allowed(const struct choices *choices, int loop)
{
    if (choices->isa == ISA_AUTO)
        return !masks(loop) || widest_isa() == ISA_AVX512;
    return masks(loop) == (choices->isa == ISA_AVX512);
}

void check_choices(const struct choices *choices)
{
    int loop = choices->forced.loop;
    if (loop != OPEN && choices->isa != ISA_AUTO && !loop_allowed(choices, loop))
        fail_usage("--isa %s has no --loop %s", isa_names[choices->isa], loop_names[loop]);
    if (choices->isa > widest_isa())
        skip("this CPU has no %s; use --isa auto", isa_names[choices->isa]);
    if (loop != OPEN && !loop_allowed(choices, loop))
        skip("this CPU has no avx512, which --loop %s needs", loop_names[loop]);
}

int isa_of(const struct choices *choices, struct setting setting)
{
    if (masks(setting.loop))
        return ISA_AVX512;
    return choices->isa == ISA_PORTABLE || widest_isa() == ISA_PORTABLE ? ISA_PORTABLE : ISA_AVX2;
}

struct loops loops_of(const struct choices *choices, struct setting setting)
{
    struct loops loops = {add_portable, setting.loop == LOOP_STORE ? stamp_portable : NULL,
                          (size_t)setting.prefetch};
    bool vectors = isa_of(choices, setting) != ISA_PORTABLE;
#ifdef __x86_64__
    /* No add is wider than AVX2's: 64-byte loads of the pattern would all split a cache line. */
    if (vectors)
        loops.add = add_avx2;
    if (masks(setting.loop))
        loops.stamp = setting.loop == LOOP_MASK512 ? stamp_mask512 : stamp_mask256;
#else
    (void)vectors;
#endif
    return loops;
}

size_t ring_bytes(struct setting setting)
{
    return (size_t)setting.blocks * (size_t)setting.slots * MAX_BLOCK_BYTES;
}

bool same_ring(struct setting one, struct setting other)
{
    return one.blocks == other.blocks && one.slots == other.slots && one.renew == other.renew;
}

static int forced_or(int forced, int value)
{
    return forced == OPEN ? value : forced;
}

static void propose(struct candidates *list, const struct choices *choices, struct setting setting)
{
    const struct setting *forced = &choices->forced;
    setting.blocks = forced_or(forced->blocks, setting.blocks);
    setting.slots = forced_or(forced->slots, setting.slots);
    setting.loop = forced_or(forced->loop, setting.loop);
    setting.prefetch = forced_or(forced->prefetch, setting.prefetch);
    setting.wait = forced_or(forced->wait, setting.wait);
    for (size_t i = 0; i < list->count; i++)
        if (!memcmp(&list->items[i], &setting, sizeof(setting)))
            return;
    if (list->count < COUNT_OF(list->items) && loop_allowed(choices, setting.loop))
        list->items[list->count++] = setting;
}

void list_rings(struct candidates *list, const struct choices *choices)
{
    const struct setting *rings = write_rings;
    size_t count = COUNT_OF(write_rings);
    if (choices->recycling == RECYCLE_WHEN_TAKEN)
        rings = reuse_rings, count = COUNT_OF(reuse_rings);
    if (choices->recycling == RECYCLE_UNHELD)
        rings = safe_rings, count = COUNT_OF(safe_rings);

    int renew = choices->recycling == RECYCLE_UNHELD ? choices->forced.renew : OPEN;
    for (size_t i = 0; i < count; i++) {
        struct setting ring = rings[i];
        ring.loop = choices->isa == ISA_AVX512 ? LOOP_MASK512 : LOOP_STORE;
        ring.prefetch = AHEAD;
        bool fits = ring.renew != RENEW_COW || ring_bytes(ring) <= choices->cow_room;
        if (ring.renew == forced_or(renew, ring.renew) && (fits || !list->count))
            propose(list, choices, ring);
    }
}

/* With write() the kernel's copy decides, and fresh pages are never rewritten. */
void list_loops(struct candidates *list, const struct choices *choices, struct setting base)
{
    propose(list, choices, base);
    if (choices->recycling == RECYCLE_AT_ONCE ||
        (choices->recycling == RECYCLE_UNHELD && base.renew == RENEW_FRESH))
        return;
    for (size_t i = 0; i < COUNT_OF(loop_variants); i++) {
        base.loop = loop_variants[i].loop;
        base.prefetch = loop_variants[i].prefetch;
        if (fair_trial(choices, base.loop))
            propose(list, choices, base);
    }
}

void list_waits(struct candidates *list, const struct choices *choices, struct setting base)
{
    propose(list, choices, base);
    for (base.wait = 0; wait_names[base.wait] && choices->recycling != RECYCLE_AT_ONCE; base.wait++)
        propose(list, choices, base);
}
