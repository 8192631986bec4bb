/* The hot loop: add a short repeating pattern to a long run of bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAX_PERIOD 208
#define ADD_STRIDE 256 /* bytes in one turn of the loop */

struct pattern {
    size_t period;
    uint8_t bytes[MAX_PERIOD + ADD_STRIDE]; /* repeated for at least period + ADD_STRIDE bytes */
};

/* out[i] = in[i] + pattern[i % period], modulo 256. `out` is `in`, or does not overlap it. */
typedef void add_function(uint8_t *out, const uint8_t *in, size_t size,
                          const struct pattern *pattern);

enum isa { ISA_AUTO, ISA_PORTABLE, ISA_AVX2, ISA_AVX512 };
extern const char *const isa_names[];

/* Replaces ISA_AUTO with the best that this CPU has. Skips if it lacks the one asked for. */
add_function *choose_add(int *isa);
