/* x86's string instructions. Each advances both pointers past what it copied. */
#pragma once

#include <stddef.h>

static inline void rep_movsb(void **dst, const void **src, size_t bytes)
{
    __asm__ volatile("rep movsb" : "+D"(*dst), "+S"(*src), "+c"(bytes) : : "memory");
}

/* Whole words by rep movsq, and what is left by rep movsb. */
static inline void rep_movsq(void **dst, const void **src, size_t bytes)
{
    size_t words = bytes / 8;
    __asm__ volatile("rep movsq" : "+D"(*dst), "+S"(*src), "+c"(words) : : "memory");
    if (bytes % 8)
        rep_movsb(dst, src, bytes % 8);
}
