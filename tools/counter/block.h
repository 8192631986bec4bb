/* The blocks of x86-64 code that QEMU translates. One runs from its start, unless it faults. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define LONGEST_INSTRUCTION 15

struct code {
    uint8_t size, bytes[LONGEST_INSTRUCTION];
};

/* The instructions that the counter follows. Each but PLAIN is the last of its block. */
enum kind { PLAIN, STRING, CALL, RETURN, INTERRUPT_RETURN };

struct block {
    uint64_t address, last_address; /* of its first and its last instruction */
    uint32_t length;                /* in instructions */
    uint32_t id;                    /* 0 until it has been printed */
    enum kind ending;
    const struct code *code;
    struct block *shorter; /* see block_cut */
};

enum kind kind_of(const struct code *code);

/* Whether a STRING is a copy, and not a fill. */
static inline bool is_copy(const struct code *code)
{
    return code->bytes[code->size - 1] < 0xaa;
}

/* 0 unless the code is `nopl NAME(%rax)`, with the name of a mark. */
uint32_t mark_in(const struct code *code);

struct block *block_new(uint64_t address, const struct code *code, uint32_t length);

/* The block without its last `lost` instructions. */
struct block *block_cut(struct block *block, uint64_t lost);

/* Returns the block's id. The first time, it prints `block ID ADDRESS LAST_ADDRESS CODE...`. */
uint32_t block_print(FILE *out, struct block *block);

static inline bool in_kernel(uint64_t address)
{
    return address >> 63;
}
