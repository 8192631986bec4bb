/* Makes text from older text by adding a repeating pattern: into new memory, or in place. */
#pragma once

#include "cycle.h"

#define ADD_STRIDE 256 /* bytes in one turn of the loop */

struct pattern {
    size_t period;
    uint8_t bytes[MAX_PERIOD + ADD_STRIDE]; /* repeated for at least period + ADD_STRIDE bytes */
};

/* out[i] = in[i] + pattern[i % period], modulo 256. `out` may be `in`. It is fetched `prefetch`
 * bytes ahead, unless that is 0. */
typedef void add_function(uint8_t *out, const uint8_t *in, size_t size,
                          const struct pattern *pattern, size_t prefetch);

add_function add_portable;
#ifdef __x86_64__
add_function add_avx2;
#endif
