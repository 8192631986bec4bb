#include "stamp.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define PREFETCH_AHEAD 1536 /* the ring lives in L3, and stores alone fetch it too late */

/* One store a number. `width` is a constant at each call. */
INLINE void store_digits(uint8_t *text, size_t size, const struct cycle *cycle, struct stamp stamp,
                         size_t width)
{
    const size_t period = cycle->period;
    size_t places[CYCLE_NUMBERS];
    for (int i = 0; i < CYCLE_NUMBERS; i++)
        places[i] = (cycle->number_starts[i] + stamp.place + period - stamp.phase) % period;

    for (; size >= period; text += period, size -= period) {
        __builtin_prefetch(text + PREFETCH_AHEAD);
        __builtin_prefetch(text + PREFETCH_AHEAD + 64);
#pragma GCC unroll 8
        for (int i = 0; i < CYCLE_NUMBERS; i++)
            memcpy(text + places[i], stamp.digits, width);
    }
    for (int i = 0; i < CYCLE_NUMBERS; i++)
        if (places[i] < size)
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

#define AVX512 __attribute__((target("avx512bw")))

struct brush {
    const uint64_t *masks[2]; /* where each digit goes, from the text's first cache line on */
    __m512i digits[2];
};

AVX512 INLINE void paint(uint8_t *line, const struct brush *brush, size_t index, uint64_t within,
                         bool pair)
{
    __mmask64 first = brush->masks[0][index] & within;
    if (pair) {
        __mmask64 second = brush->masks[1][index] & within;
        __m512i both = _mm512_mask_blend_epi8(second, brush->digits[0], brush->digits[1]);
        _mm512_mask_storeu_epi8(line, _kor_mask64(first, second), both);
    } else {
        _mm512_mask_storeu_epi8(line, first, brush->digits[0]);
    }
}

/* One masked store a cache line: the least that can be, since every line holds a number. */
AVX512 INLINE void paint_lines(uint8_t *text, size_t size, const struct cycle *cycle,
                               struct stamp stamp, bool pair)
{
    const size_t period = cycle->period, lead = (uintptr_t)text % 64;
    struct brush brush;
    for (size_t i = 0; i < 2; i++) {
        size_t offset = (stamp.phase + 2 * period - lead - stamp.place - i) % period;
        brush.masks[i] = cycle->masks + cycle->mask_index[offset];
        brush.digits[i] = _mm512_set1_epi8((char)stamp.digits[i]);
    }

    uint8_t *line = text - lead;
    size_t last = (lead + size) / 64;
    paint(line, &brush, 0, UINT64_MAX << lead, pair);
    paint(line + 64 * last, &brush, last % period, ((uint64_t)1 << (lead + size) % 64) - 1, pair);
    for (size_t left = last - 1; left; line += 64 * period) {
        size_t count = left < period ? left : period;
#pragma GCC unroll 8
        for (size_t index = 1; index <= count; index++)
            paint(line + 64 * index, &brush, index, UINT64_MAX, pair);
        left -= count;
    }
}

AVX512 void stamp_avx512(uint8_t *text, size_t size, const struct cycle *cycle, struct stamp stamp)
{
    if (stamp.pair)
        paint_lines(text, size, cycle, stamp, true);
    else
        paint_lines(text, size, cycle, stamp, false);
}
#endif
