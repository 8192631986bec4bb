#include "text.h"

#include <string.h>

#define WHOLE_COPY 32 /* a constant size is copied without a call */

static const uint64_t powers_of_ten[MAX_DIGITS] = {
    1u,
    10u,
    100u,
    1000u,
    10000u,
    100000u,
    1000000u,
    10000000u,
    100000000u,
    1000000000u,
    10000000000u,
    100000000000u,
    1000000000000u,
    10000000000000u,
    100000000000000u,
    1000000000000000u,
    10000000000000000u,
    100000000000000000u,
    1000000000000000000u,
    10000000000000000000u,
};

int digit_count(uint64_t number)
{
    /* 1233 / 4096 is log10(2), so the number's bits leave two counts to choose from. */
    int fewest = (64 - __builtin_clzll(number | 1)) * 1233 >> 12;
    return fewest + ((number | 1) >= powers_of_ten[fewest]);
}

uint64_t next_power_of_ten(uint64_t number)
{
    int digits = digit_count(number);
    return digits < MAX_DIGITS ? powers_of_ten[digits] : UINT64_MAX;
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
    uint8_t tens[WHOLE_COPY] = {0}; /* every digit but the last */
    for (uint64_t number = first; number < end; number++) {
        if (number == first || number % 10 == 0)
            format_digits(tens, number / 10, digits - 1);
        uint8_t *line = out;
        if (number % 3 == 0)
            out = mempcpy(out, "Fizz", 4);
        if (number % 5 == 0)
            out = mempcpy(out, "Buzz", 4);
        if (out == line) {
            if (end - number > WHOLE_COPY / 2) /* later lines write over the excess */
                memcpy(out, tens, sizeof(tens));
            else
                memcpy(out, tens, (size_t)digits);
            out += digits;
            out[-1] = '0' + number % 10;
        }
        *out++ = '\n';
    }
}
