/* What the loops of every width share. */
#pragma once

#include "copies.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define RARE static __attribute__((noinline))
/* Hides where two pointers came from, or GCC keeps each offset from them in its own register. */
#define HIDE(one, other) __asm__("" : "+r"(one), "+r"(other))
#define LOOSE __attribute__((aligned(1), may_alias))

/* unitN is N bytes in one register, at any address. */
typedef uint16_t LOOSE unit2;
typedef uint32_t LOOSE unit4;
typedef uint64_t LOOSE unit8;
typedef uint64_t __attribute__((vector_size(16))) LOOSE unit16;
typedef uint64_t __attribute__((vector_size(32))) LOOSE unit32;
typedef uint64_t __attribute__((vector_size(64))) LOOSE unit64;

/* The two ends may overlap, so one branch serves every size from a width to twice that. */
#define MOVE_ENDS(type, dst, src, size)                                                            \
    do {                                                                                           \
        type head = *(const type *)(src), tail = *(const type *)((src) + (size) - sizeof(type));   \
        *(type *)(dst) = head;                                                                     \
        *(type *)((dst) + (size) - sizeof(type)) = tail;                                           \
    } while (0)

/* From a width to four times that, with no branch: up to twice the width, each end goes twice. */
#define MOVE_FOUR(type, dst, src, size)                                                            \
    do {                                                                                           \
        size_t inner = ((size)-1) / 2 & sizeof(type), last = (size) - sizeof(type);                \
        type a = *(const type *)(src), b = *(const type *)((src) + inner);                         \
        type c = *(const type *)((src) + last - inner), d = *(const type *)((src) + last);         \
        *(type *)(dst) = a;                                                                        \
        *(type *)((dst) + inner) = b;                                                              \
        *(type *)((dst) + last - inner) = c;                                                       \
        *(type *)((dst) + last) = d;                                                               \
    } while (0)

INLINE void move_up_to_16(uint8_t *dst, const uint8_t *src, size_t size)
{
    if (__builtin_expect(size >= 8, 1))
        MOVE_ENDS(unit8, dst, src, size);
    else if (size >= 4)
        MOVE_ENDS(unit4, dst, src, size);
    else if (size >= 2)
        MOVE_ENDS(unit2, dst, src, size);
    else if (size)
        *dst = *src;
}

INLINE bool straddles_pages(const uint8_t *address, size_t size)
{
    return __builtin_expect((uintptr_t)address % PAGE + size > PAGE, 0);
}

/* Whether a store of `width` bytes could straddle two pages, as one test with no branch inside. */
INLINE bool may_split_a_store(const uint8_t *dst, size_t size, size_t width)
{
    return __builtin_expect(straddles_pages(dst, size) & (((uintptr_t)dst | size) % width != 0), 0);
}

/*
 * A load waits for an earlier store whose address has the same low 12 bits ("4K aliasing"). Going
 * up, loads run into the stores just made when the destination is a little ahead in its page;
 * going down, when it is a little behind. One way always keeps them half a page apart or more.
 */
INLINE bool aliases_upwards(const uint8_t *dst, const uint8_t *src)
{
    return ((uintptr_t)dst - (uintptr_t)src - 1) % PAGE < PAGE / 2;
}
