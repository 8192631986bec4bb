/*
 * The fast path. Block b is the 10,000 lines from b * 10,000 on, so every number in it starts with
 * the digits of b. Two blocks with as many digits, and a multiple of three apart, have their words
 * in the same places and differ only in those digits. So text is formatted once, and after that
 * only those digits are touched, with no carries and no branches.
 */
#pragma once

#include "setting.h"
#include "text.h"

#define BLOCK_LINES 10000
#define MAX_BLOCK_BYTES (BLOCK_LINES * MAX_PERIOD / CYCLE_LINES + 64) /* 64 for a part cycle */

/* It starts as zeros, but for its seeds, which need no value. */
struct converter {
    struct loops loops; /* set by the caller */
    struct cycle cycle;
    /* One formatted block for each value of b % 3, to start from where no older text is at hand. */
    uint64_t seed_blocks[3];
    _Alignas(64) uint8_t seeds[3][MAX_BLOCK_BYTES];
};

bool blocks_convertible(uint64_t from, uint64_t to);

/* Turns the text of `count` blocks from `from` on into that of those from `to` on, in place. */
void convert_blocks(struct converter *converter, uint8_t *text, uint64_t from, uint64_t to,
                    size_t count);

/* Writes the text of `count` blocks from `first` on, which is above 0. */
void render_blocks(struct converter *converter, uint8_t *out, uint64_t first, size_t count);
