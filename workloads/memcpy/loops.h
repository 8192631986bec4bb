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
    if (size <= 16) {
        move_up_to_16(dst, src, size);
#if WIDTH > 16
    } else if (size <= 32) {
        MOVE_ENDS(unit16, dst, src, size);
#endif
#if WIDTH > 32
    } else if (size <= 64) {
        MOVE_ENDS(unit32, dst, src, size);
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

/* A store that straddles two pages costs as much as dozens of others, so stop at the boundary. */
TARGET static __attribute__((noinline)) void *
SIZED(move_around_page_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    size_t before = -(uintptr_t)dst % PAGE;
    SIZED(move_short_)(dst, src, before);
    SIZED(move_short_)(dst + before, src + before, size - before);
    return dst;
}

/* For the same reason: exactly the bytes outside the aligned middle, from `start` to `end`. */
TARGET static __attribute__((noinline)) void *
SIZED(move_outside_)(uint8_t *dst, const uint8_t *src, size_t size, size_t start, size_t end)
{
    SIZED(move_short_)(dst, src, start);
    SIZED(move_short_)(dst + end, src + end, size - end);
    return dst;
}

/* Both loops take a block or more, and end with one that may overlap its neighbour. */
TARGET INLINE void SIZED(move_upwards_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    LOAD_BLOCK(last, src + size - BLOCK);
    for (size_t at = 0; at < size - BLOCK; at += BLOCK) {
        LOAD_BLOCK(block, src + at);
        STORE_BLOCK(block, dst + at);
    }
    STORE_BLOCK(last, dst + size - BLOCK);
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

/*
 * The hybrids' loop. Its stores are aligned, since a split store costs more than a split load.
 *
 * A load waits for an earlier store whose address has the same low 12 bits ("4K aliasing"). Going
 * up, loads run into the stores just made when the destination is a little ahead in its page;
 * going down, when it is a little behind. So go the way that keeps them half a page apart or more.
 */
TARGET INLINE void *SIZED(move_carefully_)(uint8_t *dst, const uint8_t *src, size_t size)
{
    if (__builtin_expect(size <= 2 * BLOCK, 1)) {
        if (straddles_pages(dst, size))
            return SIZED(move_around_page_)(dst, src, size);
        SIZED(move_short_)(dst, src, size);
        return dst;
    }
    size_t start = -(uintptr_t)dst % WIDTH, end = size - (uintptr_t)(dst + size) % WIDTH;
    UNIT head = *(const UNIT *)src, tail = *(const UNIT *)(src + size - WIDTH);
    if (((uintptr_t)dst - (uintptr_t)src - 1) % PAGE < PAGE / 2)
        SIZED(move_downwards_)(dst + start, src + start, end - start);
    else
        SIZED(move_upwards_)(dst + start, src + start, end - start);
    if (straddles_pages(dst, WIDTH) || straddles_pages(dst + size - WIDTH, WIDTH))
        return SIZED(move_outside_)(dst, src, size, start, end);
    *(UNIT *)dst = head;
    *(UNIT *)(dst + size - WIDTH) = tail;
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

/* No string instruction, and so none of their microcode's slow paths. */
TARGET void *SIZED(copy_hybrid_)(void *dst, const void *src, size_t size)
{
    return SIZED(move_carefully_)(dst, src, size);
}
#endif

#undef WIDTH
#undef TARGET
