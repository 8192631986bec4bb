/* The three strategies that SerenityOS pull request 26531 compares, and the one it proposes. */
#include "clock.h"
#include "copies.h"

#include <stdint.h>

#define PROPOSED_THRESHOLD 2048

typedef uint64_t __attribute__((may_alias)) word;
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the shifts assume little-endian words");

/* How many of `size` bytes come before the first whole word at `address`. */
static size_t before_word(const void *address, size_t size)
{
    size_t lead = -(uintptr_t)address % 8;
    return lead < size ? lead : size;
}

/*
 * Aligned stores of aligned loads, each made of two shifted neighbours. Unlike the original, it
 * never loads a word that reaches outside the source. keep() stops the loops being vectorised.
 */
void *copy_serenity_shift(void *dst, const void *src, size_t size)
{
    uint8_t *to = dst;
    const uint8_t *from = src, *end = from + size;
    for (size_t lead = size < 16 ? size : before_word(dst, size); lead; lead--, keep(to))
        *to++ = *from++;

    size_t skew = (uintptr_t)from % 8;
    if (!skew) {
        for (; end - from >= 8; to += 8, from += 8, keep(to))
            *(word *)to = *(const word *)from;
    } else if (end - from >= 16) {
        typedef word __attribute__((aligned(1))) loose_word;
        word held = *(const loose_word *)from << 8 * skew;
        for (; end - from >= 16; to += 8, from += 8, keep(to)) {
            word next = *(const word *)(from + 8 - skew);
            *(word *)to = held >> 8 * skew | next << (64 - 8 * skew);
            held = next;
        }
        *(word *)to = *(const loose_word *)from;
        to += 8;
        from += 8;
    }
    for (; from < end; keep(to))
        *to++ = *from++;
    return dst;
}

#ifdef __x86_64__
#include "rep.h"

/* The kernel's own: rep movsq if both pointers are multiples of 4, and else rep movsb. */
void *copy_serenity_current(void *dst, const void *src, size_t size)
{
    void *next = dst;
    if (((uintptr_t)dst | (uintptr_t)src) % 4 == 0 && size >= 12)
        rep_movsq(&next, &src, size);
    else
        rep_movsb(&next, &src, size);
    return dst;
}

/* Align the destination, then rep movsq. */
void *copy_serenity_align(void *dst, const void *src, size_t size)
{
    void *next = dst;
    size_t lead = before_word(dst, size);
    if (lead)
        rep_movsb(&next, &src, lead);
    rep_movsq(&next, &src, size - lead);
    return dst;
}

void *copy_serenity_threshold(void *dst, const void *src, size_t size)
{
    return size < PROPOSED_THRESHOLD ? copy_serenity_current(dst, src, size)
                                     : copy_serenity_shift(dst, src, size);
}
#endif
