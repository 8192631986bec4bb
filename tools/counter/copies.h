/*
 * The kernel's copies by `rep movs`, by kind. Sizes over a page are one kind. The output is lines:
 *
 *     copies SIZE WITH_USER ALIGNED COUNT BYTES
 *
 * WITH_USER is 1 if one end is in user memory, and ALIGNED if both start at a multiple of 8.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* `count` is 1, or -1 to take back a copy that turns out to have only been interrupted. */
void copies_add(uint64_t source, uint64_t destination, uint64_t size, int count);
void copies_print(FILE *out);
void copies_clear(void);
