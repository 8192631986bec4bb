#include "add.h"

#include "prefetch.h"

/*
 * Stores are aligned, as each cache line should be claimed once. The pattern is read at whatever
 * offset is needed instead: it is small enough to stay in L1.
 */
#define DEFINE_ADD(name, width, ...)                                                               \
    __VA_ARGS__ void name(uint8_t *out, const uint8_t *in, size_t size,                            \
                          const struct pattern *pattern, size_t prefetch)                          \
    {                                                                                              \
        typedef uint8_t vector __attribute__((vector_size(width), aligned(1), may_alias));         \
        const size_t period = pattern->period, step = ADD_STRIDE % period;                         \
        size_t i = 0;                                                                              \
        for (; i < size && (uintptr_t)(out + i) % 64; i++)                                         \
            out[i] = in[i] + pattern->bytes[i];                                                    \
        size_t phase = i % period;                                                                 \
        for (; i + ADD_STRIDE <= size; i += ADD_STRIDE) {                                          \
            if (prefetch)                                                                          \
                _Pragma("GCC unroll 4") for (size_t j = 0; j < ADD_STRIDE; j += 64)                \
                    prefetch_to_write(out + i + prefetch + j);                                     \
            const uint8_t *delta = pattern->bytes + phase;                                         \
            _Pragma("GCC unroll 16") for (size_t j = 0; j < ADD_STRIDE; j += width) *              \
                (vector *)(out + i + j) = *(vector *)(in + i + j) + *(vector *)(delta + j);        \
            phase += step;                                                                         \
            phase -= phase >= period ? period : 0;                                                 \
        }                                                                                          \
        for (; i + width <= size; i += width, phase += width)                                      \
            *(vector *)(out + i) = *(vector *)(in + i) + *(vector *)(pattern->bytes + phase);      \
        for (; i < size; i++)                                                                      \
            out[i] = in[i] + pattern->bytes[phase++];                                              \
    }

DEFINE_ADD(add_portable, 16)
#ifdef __x86_64__
DEFINE_ADD(add_avx2, 32, __attribute__((target("avx2"))))
#endif
