/* How one thread waits for news from others. It counts rings, so none is missed between a look at
 * the shared state and the wait. */
#pragma once

#include "clock.h"

#include <linux/futex.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

struct bell {
    _Alignas(64) uint32_t rings;
    bool asleep;
};

/* Call this before looking at what the bell announces, and give the result to bell_await(). */
static inline uint32_t bell_rings(const struct bell *bell)
{
    return __atomic_load_n(&bell->rings, __ATOMIC_SEQ_CST);
}

static inline void bell_ring(struct bell *bell)
{
    __atomic_add_fetch(&bell->rings, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&bell->asleep, __ATOMIC_SEQ_CST) &&
        __atomic_exchange_n(&bell->asleep, false, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &bell->rings, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* Waking a sleeper costs the ringer a system call, so a thread whose CPU nobody needs spins
 * first. It may return early. */
static inline void bell_await(struct bell *bell, uint32_t heard, uint64_t spin_ns)
{
    for (uint64_t end = now_ns() + spin_ns; now_ns() < end; sched_yield())
        if (bell_rings(bell) != heard)
            return;
    __atomic_store_n(&bell->asleep, true, __ATOMIC_SEQ_CST);
    if (bell_rings(bell) == heard)
        syscall(SYS_futex, &bell->rings, FUTEX_WAIT_PRIVATE, heard, NULL, NULL, 0);
    __atomic_store_n(&bell->asleep, false, __ATOMIC_SEQ_CST);
}
