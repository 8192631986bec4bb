/* Lets threads send their batches in order. A short wait spins; a long one sleeps. */
#pragma once

#include "clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BATON_SPIN_NS 100000

struct baton {
    _Alignas(64) uint32_t current;
    uint32_t sleepers;
};

static inline void baton_await(struct baton *baton, uint64_t place)
{
    uint64_t began = 0;
    for (uint32_t seen;
         (seen = __atomic_load_n(&baton->current, __ATOMIC_ACQUIRE)) != (uint32_t)place;) {
        began = began ? began : now_ns();
        if (now_ns() - began < BATON_SPIN_NS) {
            sched_yield();
            continue;
        }
        __atomic_add_fetch(&baton->sleepers, 1, __ATOMIC_SEQ_CST);
        syscall(SYS_futex, &baton->current, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
        __atomic_sub_fetch(&baton->sleepers, 1, __ATOMIC_SEQ_CST);
    }
}

static inline void baton_pass(struct baton *baton)
{
    __atomic_add_fetch(&baton->current, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&baton->sleepers, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &baton->current, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
