/* The clock of every measurement, and a barrier that keeps measured stores alive. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS 1000000

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The compiler must assume that the memory behind `pointer` is read and written here. */
static inline void keep(const void *pointer)
{
    __asm__ volatile("" : : "r"(pointer) : "memory");
}
