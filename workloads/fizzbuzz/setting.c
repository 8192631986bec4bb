#include "setting.h"

#include "blocks.h"
#include "fail.h"
#include "memory.h"

/* A page is dropped a lap after it was lent. By then the reader has usually let go of it, so it is
 * freed on this CPU and comes straight back, still in cache. */
#define FRESH_RING_BYTES (3 * HUGE_PAGE)

const char *const isa_names[] = {"auto", "portable", "avx2", "avx512", NULL};
const char *const loop_names[] = {"store", "add", "mask256", "mask512", NULL};
const char *const wait_names[] = {"spin", "eager", "sleep", NULL};
const char *const renew_names[] = {"fresh", "cow", NULL};
const char *const route_names[] = {"direct", "staged", NULL};
const char *const seat_names[] = {"own", "reader", NULL};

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

bool loop_allowed(const struct choices *choices, int loop)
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

size_t ring_bytes(enum recycling recycling, struct setting setting)
{
    if (takes_fresh_pages(recycling, setting))
        return FRESH_RING_BYTES;
    return round_up((size_t)setting.blocks * (size_t)setting.slots * MAX_BLOCK_BYTES, HUGE_PAGE);
}

bool same_ring(struct setting one, struct setting other)
{
    return one.blocks == other.blocks && one.slots == other.slots && one.renew == other.renew &&
           one.pipe_mib == other.pipe_mib;
}

bool same_crew(struct setting one, struct setting other)
{
    return one.threads == other.threads && one.seat == other.seat;
}
