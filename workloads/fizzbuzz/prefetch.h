/* Claims a cache line for writing ahead of time. Stores alone fetch it too late from L3, or from
 * the reader's cache. */
#pragma once

#include <stdint.h>

static inline void prefetch_to_write(const uint8_t *address)
{
    /* Without -march x86's builtin fetches for reading. Older CPUs take prefetchw as a no-op. */
#if defined(__x86_64__) && defined(__clang__)
    __asm__("prefetchw %0" : : "m"(*address));
#elif defined(__x86_64__)
    /* An address, which Clang does not take, leaves GCC free to move the stores past it. */
    __asm__("prefetchw %a0" : : "p"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}
