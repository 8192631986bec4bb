/* The layout of FizzBuzz repeats every 15 lines. This is one such cycle, from a FizzBuzz line on.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CYCLE_LINES 15
#define CYCLE_NUMBERS 8
#define MAX_PERIOD 208

struct cycle {
    int digits;
    size_t period; /* in bytes; always odd */
    uint8_t line_starts[CYCLE_LINES];
    uint8_t number_starts[CYCLE_NUMBERS];
    /* Where numbers start, as one bit a byte, in each 64 bytes of a long run of cycles. The table
     * repeats after `period` entries, and is given twice so that a walk need not wrap. */
    uint64_t masks[2 * MAX_PERIOD];
    uint8_t mask_index[MAX_PERIOD]; /* of the 64 bytes that begin at this offset in a cycle */
};

void cycle_init(struct cycle *cycle, int digits);
