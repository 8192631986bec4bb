/* FizzBuzz one line at a time: for the ragged ends of the stream, and to seed the fast path. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAX_DIGITS 20

int digit_count(uint64_t number);
/* The first number with more digits than `number`, or UINT64_MAX. */
uint64_t next_power_of_ten(uint64_t number);
/* Writes the last `digits` digits of `number`. */
void format_digits(uint8_t *out, uint64_t number, int digits);

/* These take the lines from `first` up to but not including `end`, all of one digit count. */
size_t text_length(uint64_t first, uint64_t end);
void format_lines(uint8_t *out, uint64_t first, uint64_t end);
