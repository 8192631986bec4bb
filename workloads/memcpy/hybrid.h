/* What the vector hybrid does at each size. It is measured on this CPU, unless options force it. */
#pragma once

#include "copies.h"
#include "record.h"

#include <stdint.h>

#define NEVER ((uint64_t)1 << 40)
#define LEAST_THRESHOLD 1024 /* shorter copies are not checked against the thresholds */

/* 0 stands for what has not been chosen yet. */
extern struct hybrid {
    uint64_t bits;
    uint64_t rep_from;        /* at distances that are multiples of a cache line */
    uint64_t skewed_rep_from; /* at the others */
    uint64_t stream_from;
} hybrid;

/* clang-format off */
#define HYBRID_OPTIONS                                                                             \
    {"hybrid-bits", "force the hybrid's vectors: 128, 256 or 512", .size = &hybrid.bits},          \
    {"rep-from", "force the size from which the hybrid uses rep movsb; 1T is never",               \
     .size = &hybrid.rep_from},                                                                    \
    {"skewed-rep-from", "the same, at distances that are not multiples of 64",                     \
     .size = &hybrid.skewed_rep_from},                                                             \
    {"stream-from", "the same, for non-temporal stores", .size = &hybrid.stream_from}
/* clang-format on */

/* The hybrid with vectors of this many bits, or NULL if this CPU has none. */
copy_function *hybrid_of_width(uint64_t bits);

/* The first call takes a few milliseconds to choose the width and the rep movsb thresholds. */
copy_function *calibrated_hybrid(void);
/*
 * Chooses the threshold of non-temporal stores by copying up to `size` bytes between the caller's
 * buffers, since it takes large ones to outgrow the caches. Without this call there is none.
 */
void calibrate_streaming(void *dst, const void *src, size_t size);

/* Whether this is the calibrated hybrid. */
bool is_hybrid(copy_function *copy);
/* Fails if options force the hybrid's choices, and this is another copy. */
void require_hybrid_if_forced(copy_function *copy);
/* Adds the choices as facts. */
void report_hybrid(struct record *record);

/* What the hybrid does from LEAST_THRESHOLD on, where that is not its loop; otherwise NULL. */
static inline copy_function *hybrid_alternative(const void *dst, const void *src, size_t size)
{
#ifdef __x86_64__
    size_t distance = ((uintptr_t)dst - (uintptr_t)src) % PAGE;
    if (size >= hybrid.stream_from)
        return copy_stream;
    if (distance % CACHE_LINE == 0)
        return size >= hybrid.rep_from ? copy_rep_lines : NULL;
    /* Microcode is slow with the destination a little ahead in its page, or just behind. */
    if (size >= hybrid.skewed_rep_from && distance > PAGE / 4 && distance < PAGE - CACHE_LINE)
        return copy_rep_lines;
#else
    (void)dst, (void)src, (void)size;
#endif
    return NULL;
}
