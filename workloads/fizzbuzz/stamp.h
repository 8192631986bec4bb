/* The hot loop of rewriting text in place: set one or two digits of every number, and load nothing.
 */
#pragma once

#include "cycle.h"

#include <stdbool.h>

struct stamp {
    size_t phase; /* the offset, within a cycle, of the text's first byte, which starts a line */
    size_t place; /* of the first digit to set, from the start of a number */
    bool pair;    /* also set the digit after it */
    uint8_t digits[2];
    size_t prefetch; /* how many bytes ahead to fetch the text; 0 for none */
};

/* The text is whole lines, a cycle or more. Nothing outside it is written. */
typedef void stamp_function(uint8_t *text, size_t size, const struct cycle *cycle,
                            struct stamp stamp);

stamp_function stamp_portable;
#ifdef __x86_64__
stamp_function stamp_mask256, stamp_mask512; /* both need AVX-512 */
#endif
