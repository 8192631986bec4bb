/* Counts of durations in a fixed 58 KiB, exact below 256 ns and within 0.4% above. */
#pragma once

#include <stdint.h>

#define HISTOGRAM_BITS 7 /* each power of two is cut into 2^7 buckets */
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_BITS + 1) << HISTOGRAM_BITS)

struct histogram {
    uint64_t total;
    uint64_t counts[HISTOGRAM_BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t ns)
{
    int shift = 63 - __builtin_clzll(ns | 1 << HISTOGRAM_BITS) - HISTOGRAM_BITS;
    histogram->counts[((uint64_t)shift << HISTOGRAM_BITS) + (ns >> shift)]++;
    histogram->total++;
}

/* The least duration that `percent` of them do not exceed, as the middle of its bucket. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
