/* Claims a cache line for writing ahead of time. Stores alone fetch it too late from L3, or from
 * the reader's cache. */
#pragma once

#include <stdint.h>

static inline void prefetch_to_write(const uint8_t *address)
{
#ifdef __x86_64__
    /* Without -march the builtin would fetch for reading. Older CPUs take this as a no-op. */
    __asm__("prefetchw %a0" : : "p"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}
