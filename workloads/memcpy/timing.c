#include "timing.h"

#include "clock.h"
#include "timed.h"

#define WAKE_NS (4 * NS_PER_MS)
#define BATCHES 16 /* about this many are timed, after a warm-up as long as two to four */

void wake_core(repeatable *work, const void *context, const struct turn *turn)
{
    uint64_t end = now_ns() + (turns_wanted() ? turn->warm_ns : WAKE_NS);
    for (uint64_t count = 1; now_ns() < end; count += count < 64)
        work(context, count);
}

static uint64_t elapsed(repeatable *work, const void *context, uint64_t count)
{
    uint64_t start = now_ns();
    work(context, count);
    return now_ns() - start;
}

struct record time_repeated(repeatable *work, const void *context, uint64_t ns)
{
    uint64_t count = 1;
    while (elapsed(work, context, count) < ns / BATCHES)
        count *= 2;

    struct record record = {0};
    for (uint64_t start = timed_begin(); record.ns <= ns;) {
        work(context, count);
        record.ops += count;
        uint64_t so_far = now_ns() - start;
        /* An interruption may have cut the warm-up short, and left the clock to dominate. */
        if (so_far - record.ns < ns / BATCHES / 2)
            count *= 2;
        record.ns = so_far;
    }
    timed_end();
    return record;
}
