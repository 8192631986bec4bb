/* Private futexes, as a mutex or a condition variable uses them. All threads share one word. */
#include "fail.h"
#include "loop.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_uint word;

static long futex(int command, unsigned value)
{
    return syscall(SYS_futex, &word, command, value, NULL, NULL, 0);
}

static long wake_one(void)
{
    long woken = futex(FUTEX_WAKE_PRIVATE, 1);
    if (woken < 0)
        fail_errno("FUTEX_WAKE");
    return woken;
}

static void wake_nobody(struct worker *worker, uint64_t count)
{
    (void)worker;
    while (count--)
        if (wake_one())
            fail("FUTEX_WAKE woke a thread, though none was waiting");
}

/* The kernel takes the lock of the word's hash bucket before it finds that the value differs. */
static void wait_for_stale_value(struct worker *worker, uint64_t count)
{
    (void)worker;
    while (count--)
        if (futex(FUTEX_WAIT_PRIVATE, 1) != -1 || errno != EAGAIN)
            fail("FUTEX_WAIT did not refuse a value that the word does not have");
}

/* The word holds the number of the worker whose turn it is. */
static void hand_over(struct worker *worker, uint64_t count)
{
    unsigned other = !worker->number;
    while (count--) {
        while (word == other)
            if (futex(FUTEX_WAIT_PRIVATE, other) && errno != EAGAIN && errno != EINTR)
                fail_errno("FUTEX_WAIT");
        word = other;
        wake_one();
    }
}

const struct operation futex_wake = {"futex-wake", .repeat = wake_nobody};
const struct operation futex_stale_wait = {"futex-stale-wait", .repeat = wait_for_stale_value};
const struct operation futex_hand_over = {"futex-hand-over", .repeat = hand_over, .hands_on = true};
