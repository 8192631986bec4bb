/* Lets threads send their batches in order. A short wait spins; a long one sleeps. */
#pragma once

#include "clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TURN_SPIN_NS 100000

struct turns {
    _Alignas(64) uint32_t current;
    uint32_t sleepers;
};

static inline void turns_await(struct turns *turns, uint64_t turn)
{
    uint64_t began = 0;
    for (uint32_t seen;
         (seen = __atomic_load_n(&turns->current, __ATOMIC_ACQUIRE)) != (uint32_t)turn;) {
        began = began ? began : now_ns();
        if (now_ns() - began < TURN_SPIN_NS) {
            sched_yield();
            continue;
        }
        __atomic_add_fetch(&turns->sleepers, 1, __ATOMIC_SEQ_CST);
        syscall(SYS_futex, &turns->current, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
        __atomic_sub_fetch(&turns->sleepers, 1, __ATOMIC_SEQ_CST);
    }
}

static inline void turns_pass(struct turns *turns)
{
    __atomic_add_fetch(&turns->current, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&turns->sleepers, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &turns->current, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
