/*
 * The copying loops for registers of one width. Define WIDTH, in bytes, and TARGET, the function
 * attribute that allows such registers, and include this once for each width.
 */
#include "copies.h"
#include "moves.h"

#define PASTE(name, width) name##width
#define WITH_WIDTH(name, width) PASTE(name, width)
#define SIZED(name) WITH_WIDTH(name, WIDTH)
#define UNIT SIZED(unit)
#define BLOCK (4 * WIDTH)

/* Four registers, so that a block is loaded whole before any of it is stored. */
#define LOAD_BLOCK(name, from)                                                                     \
    UNIT name##0 = ((const UNIT *)(from))[0], name##1 = ((const UNIT *)(from))[1],                 \
         name##2 = ((const UNIT *)(from))[2], name##3 = ((const UNIT *)(from))[3]
#define STORE_BLOCK(name, to)                                                                      \
    (((UNIT *)(to))[0] = name##0, ((UNIT *)(to))[1] = name##1, ((UNIT *)(to))[2] = name##2,        \
     ((UNIT *)(to))[3] = name##3)

/* Up to two blocks. */
TARGET INLINE void SIZED(move_short_)(uint8_t *dst, const uint8_t *src, size_t size)
{
#if WIDTH > 32
    /* At a few nanoseconds a copy, each taken branch shows, so the usual sizes come first. */
    if (__builtin_expect(size >= 32 && size <= 64, 1)) {
        MOVE_ENDS(unit32, dst, src, size);
        return;
    }
    if (__builtin_expect(size > 64 && size <= 128, 1)) {
        MOVE_ENDS(UNIT, dst, src, size);
        return;
    }
#endif
    if (size <= 16) {
        move_up_to_16(dst, src, size);
#if WIDTH > 16
    } else if (size <= 32) {
        MOVE_ENDS(unit16, dst, src, size);
#endif
    } else if (size <= 2 * WIDTH) {
        MOVE_ENDS(UNIT, dst, src, size);
    } else if (size <= BLOCK) {
        const UNIT *head = (const UNIT *)src, *end = (const UNIT *)(src + size);
        UNIT a = head[0], b = head[1], c = end[-2], d = end[-1];
        ((UNIT *)dst)[0] = a;
        ((UNIT *)dst)[1] = b;
        ((UNIT *)(dst + size))[-2] = c;
        ((UNIT *)(dst + size))[-1] = d;
    } else {
        LOAD_BLOCK(head, src);
        LOAD_BLOCK(tail, src + size - BLOCK);
        STORE_BLOCK(head, dst);
        STORE_BLOCK(tail, dst + size - BLOCK);
    }
}

/* Both loops take a block or more, and end with one that may overlap its neighbour. */
TARGET INLINE void SIZED(move_upwards_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    const uint8_t *src_last = src + size - BLOCK;
    uint8_t *dst_last = dst + size - BLOCK;
    HIDE(src_last, dst_last);
    LOAD_BLOCK(last, src_last);
    for (; dst < dst_last; dst += BLOCK, src += BLOCK) {
        LOAD_BLOCK(block, src);
        STORE_BLOCK(block, dst);
    }
    STORE_BLOCK(last, dst_last);
}

TARGET INLINE void SIZED(move_downwards_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    LOAD_BLOCK(first, src);
    for (size_t end = size; end > BLOCK; end -= BLOCK) {
        LOAD_BLOCK(block, src + end - BLOCK);
        STORE_BLOCK(block, dst + end - BLOCK);
    }
    STORE_BLOCK(first, dst);
}

/* The loop's stores are aligned, since a split store costs more than a split load. */
TARGET INLINE void SIZED(move_long_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    size_t start = -(uintptr_t)dst % WIDTH, end = size - (uintptr_t)(dst + size) % WIDTH;
    UNIT head = *(const UNIT *)src, tail = *(const UNIT *)(src + size - WIDTH);
    if (aliases_upwards(dst, src))
        SIZED(move_downwards_)(dst + start, src + start, end - start);
    else
        SIZED(move_upwards_)(dst + start, src + start, end - start);
    *(UNIT *)dst = head;
    *(UNIT *)(dst + size - WIDTH) = tail;
}

/* A store that straddles two pages costs as much as dozens of others. These three make none. */
TARGET RARE void *SIZED(move_in_two_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    size_t before = -(uintptr_t)dst % PAGE;
    SIZED(move_short_)(dst, src, before);
    SIZED(move_short_)(dst + before, src + before, size - before);
    return dst;
}

/* Narrower stores, aligned between the two ends, have fewer branches than two short copies. */
TARGET RARE void *SIZED(move_short_at_page_)(uint8_t *dst, const uint8_t *src, size_t size)
{
#if WIDTH > 32
    if (((uintptr_t)dst | size) % 32 == 0)
        return copy_forward_32(dst, src, size);
    typedef unit32 part;
#else
    typedef UNIT part;
#endif
    const size_t width = sizeof(part);
#if WIDTH > 16
    /* What malloc returns often fits 16-byte stores exactly, and no wider ones. */
    if (((uintptr_t)dst | size) % 32 == 16 && size <= BLOCK)
        return copy_forward_16(dst, src, size);
#endif
    /* A copy shorter than a part straddles the boundary with its first. */
    if (straddles_pages(dst, width) || straddles_pages(dst + size - width, width))
        return SIZED(move_in_two_)(dst, src, size);
    part head = *(const part *)src, tail = *(const part *)(src + size - width);
    for (size_t at = width - (uintptr_t)dst % width; at < size - width; at += width)
        *(part *)(dst + at) = *(const part *)(src + at);
    *(part *)dst = head;
    *(part *)(dst + size - width) = tail;
    return dst;
}

TARGET RARE void *SIZED(move_long_at_page_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    size_t start = -(uintptr_t)dst % WIDTH, end = size - (uintptr_t)(dst + size) % WIDTH;
    SIZED(move_short_)(dst, src, start);
    if (aliases_upwards(dst, src))
        SIZED(move_downwards_)(dst + start, src + start, end - start);
    else
        SIZED(move_upwards_)(dst + start, src + start, end - start);
    SIZED(move_short_)(dst + end, src + end, size - end);
    return dst;
}

/* What both hybrids do without a string instruction. */
TARGET INLINE void *SIZED(move_carefully_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    if (__builtin_expect(size <= 2 * BLOCK, 1)) {
        /* Whole aligned registers never straddle a page, wherever the copy does. */
        if (straddles_pages(dst, size) && ((uintptr_t)dst | size) % WIDTH)
            return SIZED(move_short_at_page_)(dst, src, size);
        SIZED(move_short_)(dst, src, size);
    } else {
        if (straddles_pages(dst, WIDTH) || straddles_pages(dst + size - WIDTH, WIDTH))
            return SIZED(move_long_at_page_)(dst, src, size);
        SIZED(move_long_)(dst, src, size);
    }
    return dst;
}

#if WIDTH >= 16
/* The loop that one writes first: upwards, wherever the buffers lie. */
TARGET void *SIZED(copy_forward_)(void *dst, const void *src, size_t size)
{
    if (size <= 2 * BLOCK)
        SIZED(move_short_)(dst, src, size);
    else
        SIZED(move_upwards_)(dst, src, size);
    return dst;
}

#if WIDTH >= 32
/* Under 32 bytes, or from 129 to 256. Stores of 32 bytes are as fast here as wider ones, and
 * straddle a page less often. */
TARGET INLINE void *SIZED(move_others_to_256_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    if (__builtin_expect(size < 32, 1)) {
        if (may_split_a_store(dst, size, 8))
            return SIZED(move_in_two_)(dst, src, size);
        if (__builtin_expect(size >= 8, 1))
            MOVE_FOUR(unit8, dst, src, size);
        else
            move_up_to_16(dst, src, size);
        return dst;
    }
    if (may_split_a_store(dst, size, 32))
        return SIZED(move_short_at_page_)(dst, src, size);
    MOVE_FOUR(unit32, dst, src, 128);
    MOVE_FOUR(unit32, dst + size - 128, src + size - 128, 128);
    return dst;
}
#endif

TARGET void *SIZED(copy_hybrid_)(void *to, const void *from, size_t size)
{
    uint8_t *dst = to;
    const uint8_t *src = from;
#if WIDTH >= 32
    /* At two nanoseconds a copy each taken branch shows, so 32 to 128 bytes take none. */
    if (__builtin_expect(size - 32 <= 96, 1)) {
        if (may_split_a_store(dst, size, 32))
            return SIZED(move_short_at_page_)(dst, src, size);
        MOVE_FOUR(unit32, dst, src, size);
        return dst;
    }
    if (__builtin_expect(size <= 256, 0))
        return SIZED(move_others_to_256_)(dst, src, size);
#endif
#if WIDTH > 32
    /* A load that straddles two pages is slow too, and at these distances narrower ones do not. */
    if (straddles_pages(src, size) && ((uintptr_t)dst - (uintptr_t)src) % WIDTH == 32 &&
        size <= PAGE)
        return copy_hybrid_32(dst, src, size);
#endif
    /* Before the thresholds, so that the shortest copies do not pay for them. */
    if (__builtin_expect(size <= 2 * BLOCK, 1))
        return SIZED(move_carefully_)(dst, src, size);
    if (size >= LEAST_THRESHOLD) {
        copy_function *other = hybrid_alternative(dst, src, size);
        if (other)
            return other(dst, src, size);
    }
    return SIZED(move_carefully_)(dst, src, size);
}
#endif

#undef WIDTH
#undef TARGET
