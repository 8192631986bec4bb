#include "hybrid.h"

#include "clock.h"
#include "fail.h"
#include "memory.h"
#include "options.h"

#define LARGEST_CACHED (256 * KIB)
#define BATCH_BYTES (64 * KIB) /* about a microsecond, which is long enough for the clock */
#define SKEW (PAGE / 2 + 17)
#define BATCHES 3
/* What a rival must gain, so that a tie does not go one way in one process and another in the next.
 */
#define CLEAR_GAIN 1.1

struct hybrid hybrid;

static copy_function *chosen;
static bool stream_forced;

copy_function *hybrid_of_width(uint64_t bits)
{
#ifdef __x86_64__
    if (bits == 512 && __builtin_cpu_supports("avx512f"))
        return copy_hybrid_64;
    if (bits == 256 && __builtin_cpu_supports("avx2"))
        return copy_hybrid_32;
#endif
    return bits == 128 ? copy_hybrid_16 : NULL;
}

#ifdef __x86_64__
static uint64_t time_batch(copy_function *copy, void *dst, const void *src, size_t size)
{
    copy(dst, src, size);
    uint64_t start = now_ns();
    for (size_t done = 0; done < BATCH_BYTES; done += size)
        copy(dst, src, size);
    return now_ns() - start + 1;
}

/* The rival's speed over the usual's, or 1 for a tie. Best batches count, to drop interrupts. */
static double gain(copy_function *rival, copy_function *usual, void *dst, const void *src,
                   size_t size)
{
    uint64_t best[2] = {UINT64_MAX, UINT64_MAX};
    for (int batch = 0; batch < 2 * (size > 16 * MIB ? 1 : BATCHES); batch++) {
        uint64_t ns = time_batch(batch % 2 ? rival : usual, dst, src, size);
        if (ns < best[batch % 2])
            best[batch % 2] = ns;
    }
    double ratio = (double)best[0] / (double)best[1];
    return ratio > CLEAR_GAIN || ratio < 1 / CLEAR_GAIN ? ratio : 1;
}

/* 32K, 24K, 16K, 12K and so on, since an L1 cache need not be a power of two. */
static size_t half_step_down(size_t size)
{
    return size % 3 ? size / 4 * 3 : size / 3 * 2;
}

static size_t quarter(size_t size)
{
    return size / 4;
}

/* The size, of those from `most` down to `least`, from which the rival gains most in all. */
static uint64_t threshold(copy_function *rival, void *dst, const void *src, size_t least,
                          size_t most, size_t (*next)(size_t))
{
    uint64_t from = NEVER;
    double onwards = 1, best = 1;
    for (size_t size = most; size >= least; size = next(size)) {
        onwards *= gain(rival, chosen, dst, src, size);
        if (onwards > best) {
            best = onwards;
            from = size;
        }
    }
    return from;
}

/* The widest vectors, unless the next narrower ones clearly win over all the sizes. */
static uint64_t best_width(uint64_t widest, uint8_t *dst, const uint8_t *src)
{
    copy_function *narrower = hybrid_of_width(widest / 2);
    double all = 1;
    for (size_t size = 256; narrower && size <= LARGEST_CACHED; size *= 4)
        all *= gain(narrower, hybrid_of_width(widest), dst, src, size);
    return all > 1 ? widest / 2 : widest;
}

/* While it runs, the hybrid itself has no threshold, and so stands for its loop. */
static void calibrate(struct hybrid *choice)
{
    const size_t room = 2 * (LARGEST_CACHED + 2 * PAGE);
    uint8_t *src = map_buffer(room, false), *dst = src + room / 2;
    fault_in(src, room);
    if (!choice->bits)
        choice->bits = best_width(hybrid_of_width(512)   ? 512
                                  : hybrid_of_width(256) ? 256
                                                         : 128,
                                  dst, src);
    chosen = hybrid_of_width(choice->bits);
    if (!choice->rep_from)
        choice->rep_from =
            threshold(copy_rep_lines, dst, src, LEAST_THRESHOLD, LARGEST_CACHED, half_step_down);
    if (!choice->skewed_rep_from)
        choice->skewed_rep_from = threshold(copy_rep_lines, dst + SKEW, src, LEAST_THRESHOLD,
                                            LARGEST_CACHED, half_step_down);
    unmap_buffer(src, room);
}

void calibrate_streaming(void *dst, const void *src, size_t size)
{
    size_t most = 256 * MIB;
    while (most > size)
        most /= 4;
    if (!stream_forced)
        hybrid.stream_from = threshold(copy_stream, dst, src, 4 * MIB, most, quarter);
}
#else
static void calibrate(struct hybrid *choice)
{
    *choice = (struct hybrid){128, NEVER, NEVER, NEVER};
    chosen = copy_hybrid_16;
}

void calibrate_streaming(void *dst, const void *src, size_t size)
{
    (void)dst, (void)src, (void)size;
}
#endif

static void check_forced(void)
{
    const uint64_t thresholds[] = {hybrid.rep_from, hybrid.skewed_rep_from, hybrid.stream_from};
    for (size_t i = 0; i < COUNT_OF(thresholds); i++)
        if (thresholds[i] && thresholds[i] < LEAST_THRESHOLD)
            fail_usage("the hybrid's thresholds must be at least %d", LEAST_THRESHOLD);
    if (hybrid.bits && hybrid.bits != 128 && hybrid.bits != 256 && hybrid.bits != 512)
        fail_usage("--hybrid-bits must be 128, 256 or 512");
    if (hybrid.bits && !hybrid_of_width(hybrid.bits))
        skip("this CPU has no %ju-bit vectors; leave --hybrid-bits out", (uintmax_t)hybrid.bits);
}

copy_function *calibrated_hybrid(void)
{
    if (chosen)
        return chosen;
    check_forced();
    struct hybrid choice = hybrid;
    stream_forced = choice.stream_from;
    if (!stream_forced)
        choice.stream_from = NEVER;
    hybrid = (struct hybrid){0, NEVER, NEVER, NEVER};
    calibrate(&choice);
    hybrid = choice;
    return chosen;
}

bool is_hybrid(copy_function *copy)
{
    return copy == chosen;
}

void require_hybrid_if_forced(copy_function *copy)
{
    if (!is_hybrid(copy) &&
        (hybrid.bits | hybrid.rep_from | hybrid.skewed_rep_from | hybrid.stream_from))
        fail_usage("--hybrid-bits and the thresholds go only with --copy hybrid");
}

static void fact_threshold(struct record *record, const char *key, uint64_t size)
{
    if (size < NEVER)
        fact_int(record, key, size);
    else
        fact_text(record, key, "never");
}

void report_hybrid(struct record *record)
{
    fact_int(record, "hybrid_bits", hybrid.bits);
    fact_threshold(record, "rep_from", hybrid.rep_from);
    fact_threshold(record, "skewed_rep_from", hybrid.skewed_rep_from);
    fact_threshold(record, "stream_from", hybrid.stream_from);
}
