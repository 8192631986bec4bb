/* How one thread waits for news from others. It counts rings, so none is missed between a look at
 * the shared state and the wait. */
#pragma once

#include "clock.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Twice the rings, plus ASLEEP. The flag is in the futex's word, so that a ringer who clears it
 * late also keeps the waiter from falling asleep unflagged. */
struct bell {
    _Alignas(64) uint32_t word;
};
#define ASLEEP 1u

/* Call this before looking at what the bell announces, and give the result to bell_await(). */
static inline uint32_t bell_rings(const struct bell *bell)
{
    return __atomic_load_n(&bell->word, __ATOMIC_SEQ_CST) & ~ASLEEP;
}

static inline void bell_ring(struct bell *bell)
{
    if (__atomic_fetch_add(&bell->word, 2, __ATOMIC_SEQ_CST) & ASLEEP) {
        __atomic_fetch_and(&bell->word, ~ASLEEP, __ATOMIC_SEQ_CST);
        syscall(SYS_futex, &bell->word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    }
}

/* Waking a sleeper costs the ringer a system call, so a thread whose CPU nobody needs spins
 * first. It may return early. */
static inline void bell_await(struct bell *bell, uint32_t heard, uint64_t spin_ns)
{
    for (uint64_t end = now_ns() + spin_ns; now_ns() < end; sched_yield())
        if (bell_rings(bell) != heard)
            return;
    if ((__atomic_fetch_or(&bell->word, ASLEEP, __ATOMIC_SEQ_CST) & ~ASLEEP) == heard)
        syscall(SYS_futex, &bell->word, FUTEX_WAIT_PRIVATE, heard | ASLEEP, NULL, NULL, 0);
}
