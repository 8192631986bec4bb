/* What an end does when it has nothing to read, or no room to write. */
#pragma once

#include <sched.h>

enum waiting {
    WAIT_SLEEP,
    WAIT_SPIN,
    WAIT_YIELD, /* spinning on the other end's CPU, where a plain spin would last a time slice */
};

/* One step of a busy-wait. */
static inline void relax(enum waiting waiting)
{
    if (waiting == WAIT_YIELD) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
