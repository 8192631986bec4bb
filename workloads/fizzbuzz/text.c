#include "text.h"

#include <string.h>

int digit_count(uint64_t number)
{
    int digits = 1;
    for (uint64_t power = 10; digits < MAX_DIGITS && number >= power; power *= 10)
        digits++;
    return digits;
}

uint64_t next_power_of_ten(uint64_t number)
{
    uint64_t power = 10;
    for (; power <= number; power *= 10)
        if (power > UINT64_MAX / 10)
            return UINT64_MAX;
    return power;
}

void format_digits(uint8_t *out, uint64_t number, int digits)
{
    for (; digits--; number /= 10)
        out[digits] = '0' + number % 10;
}

/* How many of 0 .. end - 1 are multiples of `divisor`. */
static uint64_t multiples_below(uint64_t end, unsigned divisor)
{
    return end / divisor + (end % divisor != 0);
}

size_t text_length(uint64_t first, uint64_t end)
{
    size_t fizzes = multiples_below(end, 3) - multiples_below(first, 3);
    size_t buzzes = multiples_below(end, 5) - multiples_below(first, 5);
    size_t both = multiples_below(end, 15) - multiples_below(first, 15);
    size_t lines = end - first, numbers = lines - fizzes - buzzes + both;
    return lines + 4 * (fizzes + buzzes) + numbers * (size_t)digit_count(first);
}

void format_lines(uint8_t *out, uint64_t first, uint64_t end)
{
    int digits = digit_count(first);
    uint8_t tens[TEXT_SLACK] = {0}; /* every digit but the last */
    for (uint64_t number = first; number < end; number++) {
        if (number == first || number % 10 == 0)
            format_digits(tens, number / 10, digits - 1);
        uint8_t *line = out;
        if (number % 3 == 0)
            out = mempcpy(out, "Fizz", 4);
        if (number % 5 == 0)
            out = mempcpy(out, "Buzz", 4);
        if (out == line) {
            memcpy(out, tens, sizeof(tens));
            out += digits;
            out[-1] = '0' + number % 10;
        }
        *out++ = '\n';
    }
}
