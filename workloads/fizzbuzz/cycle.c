#include "cycle.h"

#include <stdbool.h>

void cycle_init(struct cycle *cycle, int digits)
{
    bool starts_number[MAX_PERIOD + 64] = {0};
    size_t at = 0, numbers = 0;
    for (int line = 0; line < CYCLE_LINES; line++) {
        size_t word = 4 * ((line % 3 == 0) + (line % 5 == 0));
        cycle->line_starts[line] = (uint8_t)at;
        if (!word) {
            cycle->number_starts[numbers++] = (uint8_t)at;
            starts_number[at] = true;
        }
        at += (word ? word : (size_t)digits) + 1;
    }
    cycle->digits = digits;
    cycle->period = at;

    for (size_t i = 0; i < 64; i++)
        starts_number[cycle->period + i] = starts_number[i];
    for (size_t index = 0; index < cycle->period; index++) {
        size_t offset = 64 * index % cycle->period;
        uint64_t mask = 0;
        for (size_t bit = 0; bit < 64; bit++)
            mask |= (uint64_t)starts_number[offset + bit] << bit;
        cycle->masks[index] = cycle->masks[cycle->period + index] = mask;
        cycle->mask_index[offset] = (uint8_t)index;
    }
}
