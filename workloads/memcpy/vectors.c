/* Copies through vector registers. 16 bytes are SSE2 on x86-64 and NEON on aarch64. */
#include "hybrid.h"

#define WIDTH 16
#define TARGET
#include "loops.h"

#ifdef __x86_64__
#include "rep.h"

#include <emmintrin.h>

#define WIDTH 32
#define TARGET __attribute__((target("avx2")))
#include "loops.h"

#define WIDTH 64
#define TARGET __attribute__((target("avx512f")))
#include "loops.h"

/*
 * rep movsb from the destination's first whole cache line on, in a copy of at least a line.
 * Microcode is slow to a destination that is not aligned.
 */
void *copy_rep_lines(void *dst, const void *src, size_t size)
{
    size_t lead = -(uintptr_t)dst % CACHE_LINE;
    void *to = (uint8_t *)dst + lead;
    const void *from = (const uint8_t *)src + lead;
    rep_movsb(&to, &from, size - lead);
    move_short_16(dst, src, lead);
    return dst;
}

/* Non-temporal stores for whole cache lines, and ordinary ones for the partial lines. */
void *copy_stream(void *dst, const void *src, size_t size)
{
    uint8_t *to = dst;
    const uint8_t *from = src;
    size_t at = -(uintptr_t)dst % CACHE_LINE;
    if (size < at + CACHE_LINE)
        return copy_forward_16(dst, src, size);
    move_short_16(to, from, at);
    for (; size - at >= CACHE_LINE; at += CACHE_LINE) {
#pragma GCC unroll 4
        for (size_t part = 0; part < CACHE_LINE; part += 16)
            _mm_stream_si128((__m128i *)(to + at + part),
                             _mm_loadu_si128((const __m128i *)(from + at + part)));
    }
    move_short_16(to + at, from + at, size - at);
    _mm_sfence();
    return dst;
}
#endif
