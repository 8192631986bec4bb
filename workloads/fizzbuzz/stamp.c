#include "stamp.h"

#include "prefetch.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* One store a number. `width` is a constant at each call. */
INLINE void store_digits(uint8_t *text, size_t size, const struct cycle *cycle, struct stamp stamp,
                         size_t width)
{
    const size_t period = cycle->period;
    size_t places[CYCLE_NUMBERS];
#pragma GCC unroll 8
    for (int i = 0; i < CYCLE_NUMBERS; i++) {
        size_t at = cycle->number_starts[i] + stamp.place;
        places[i] = at < stamp.phase ? at + period - stamp.phase : at - stamp.phase;
    }

    const uint8_t *end = text + size, *last_cycle = end - period;
    for (; text <= last_cycle; text += period) {
        if (stamp.prefetch) { /* every line of a cycle of up to 18 digits */
            prefetch_to_write(text + stamp.prefetch);
            prefetch_to_write(text + stamp.prefetch + 64);
            prefetch_to_write(text + stamp.prefetch + 128);
        }
#pragma GCC unroll 8
        for (int i = 0; i < CYCLE_NUMBERS; i++)
            memcpy(text + places[i], stamp.digits, width);
    }
    for (int i = 0; i < CYCLE_NUMBERS; i++)
        if (text + places[i] < end)
            memcpy(text + places[i], stamp.digits, width);
}

void stamp_portable(uint8_t *text, size_t size, const struct cycle *cycle, struct stamp stamp)
{
    if (stamp.pair)
        store_digits(text, size, cycle, stamp, 2);
    else
        store_digits(text, size, cycle, stamp, 1);
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX512 __attribute__((target("avx512bw,avx512vl")))

struct brush {
    const uint64_t *masks[2]; /* where each digit goes, from the text's first cache line on */
    char digits[2];
};

/* Stores of 256 bits take two to a line, but do not lower the clock as those of 512 can. */
AVX512 INLINE void paint(uint8_t *line, const struct brush *brush, size_t index, uint64_t within,
                         bool pair, bool wide)
{
    uint64_t second = pair ? brush->masks[1][index] & within : 0;
    uint64_t both = (brush->masks[0][index] & within) | second;
    if (wide) {
        __m512i digits = _mm512_set1_epi8(brush->digits[0]);
        if (pair)
            digits = _mm512_mask_blend_epi8(second, digits, _mm512_set1_epi8(brush->digits[1]));
        _mm512_mask_storeu_epi8(line, both, digits);
        return;
    }
#pragma GCC unroll 2
    for (int half = 0; half < 64; half += 32) {
        __m256i digits = _mm256_set1_epi8(brush->digits[0]);
        if (pair)
            digits = _mm256_mask_blend_epi8((uint32_t)(second >> half), digits,
                                            _mm256_set1_epi8(brush->digits[1]));
        _mm256_mask_storeu_epi8(line + half, (uint32_t)(both >> half), digits);
    }
}

/* One wide masked store a cache line is the least that can be, since every line holds a number. */
AVX512 INLINE void paint_lines(uint8_t *text, size_t size, const struct cycle *cycle,
                               struct stamp stamp, bool pair, bool wide)
{
    const size_t period = cycle->period, lead = (uintptr_t)text % 64;
    struct brush brush;
    for (size_t i = 0; i < 2; i++) {
        size_t offset = (stamp.phase + 2 * period - lead - stamp.place - i) % period;
        brush.masks[i] = cycle->masks + cycle->mask_index[offset];
        brush.digits[i] = (char)stamp.digits[i];
    }

    uint8_t *line = text - lead;
    size_t last = (lead + size) / 64;
    paint(line, &brush, 0, UINT64_MAX << lead, pair, wide);
    paint(line + 64 * last, &brush, last % period, ((uint64_t)1 << (lead + size) % 64) - 1, pair,
          wide);
    for (size_t left = last - 1; left; line += 64 * period) {
        size_t count = left < period ? left : period;
#pragma GCC unroll 8
        for (size_t index = 1; index <= count; index++) {
            if (stamp.prefetch)
                prefetch_to_write(line + 64 * index + stamp.prefetch);
            paint(line + 64 * index, &brush, index, UINT64_MAX, pair, wide);
        }
        left -= count;
    }
}

AVX512 void stamp_mask256(uint8_t *text, size_t size, const struct cycle *cycle, struct stamp stamp)
{
    if (stamp.pair)
        paint_lines(text, size, cycle, stamp, true, false);
    else
        paint_lines(text, size, cycle, stamp, false, false);
}

AVX512 void stamp_mask512(uint8_t *text, size_t size, const struct cycle *cycle, struct stamp stamp)
{
    if (stamp.pair)
        paint_lines(text, size, cycle, stamp, true, true);
    else
        paint_lines(text, size, cycle, stamp, false, true);
}
#endif
