/* The AVX-512 operations that stamp.c uses, in plain C, so that any x86 CPU can check its masks. */
#pragma once

#include <stdint.h>

#define target(features) unused

#define DEFINE_OPERATIONS(bits, mask_type)                                                         \
    typedef struct {                                                                               \
        char bytes[bits / 8];                                                                      \
    } __m##bits##i;                                                                                \
    static inline __m##bits##i _mm##bits##_set1_epi8(char value)                                   \
    {                                                                                              \
        __m##bits##i vector;                                                                       \
        __builtin_memset(&vector, value, sizeof(vector));                                          \
        return vector;                                                                             \
    }                                                                                              \
    static inline void _mm##bits##_mask_storeu_epi8(void *to, mask_type mask, __m##bits##i from)   \
    {                                                                                              \
        for (; mask; mask &= mask - 1)                                                             \
            ((char *)to)[__builtin_ctzll(mask)] = from.bytes[__builtin_ctzll(mask)];               \
    }                                                                                              \
    static inline __m##bits##i _mm##bits##_mask_blend_epi8(mask_type mask, __m##bits##i clear,     \
                                                           __m##bits##i set)                       \
    {                                                                                              \
        _mm##bits##_mask_storeu_epi8(&clear, mask, set);                                           \
        return clear;                                                                              \
    }

DEFINE_OPERATIONS(256, uint32_t)
DEFINE_OPERATIONS(512, uint64_t)
