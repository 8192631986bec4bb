#include "block.h"

#include "marks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum kind kind_of(const struct code *code)
{
    static const char prefixes[] = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
    const uint8_t *byte = code->bytes, *last = byte + code->size - 1;
    bool repeats = false;
    for (; byte < last && (memchr(prefixes, *byte, sizeof(prefixes) - 1) || *byte >> 4 == 4);
         byte++)
        repeats |= *byte == 0xf2 || *byte == 0xf3;
    switch (*byte) {
    case 0xa4: /* movs */
    case 0xa5:
    case 0xaa: /* stos */
    case 0xab:
        return repeats ? STRING : PLAIN;
    case 0xe8:
        return CALL;
    case 0xff:
        return byte < last && (byte[1] >> 3 & 7) == 2 ? CALL : PLAIN;
    case 0xc3:
        return RETURN;
    case 0xcf:
        return INTERRUPT_RETURN;
    default:
        return PLAIN;
    }
}

uint32_t mark_in(const struct code *code)
{
    uint32_t name;
    if (code->size != 7 || memcmp(code->bytes, "\x0f\x1f\x80", 3))
        return 0;
    memcpy(&name, code->bytes + 3, sizeof(name));
    return (name >= MARK_BEGIN && name <= MARK_RESUME) || name >> 16 == MARK_RUN >> 16 ? name : 0;
}

struct block *block_new(uint64_t address, const struct code *code, uint32_t length)
{
    struct block *block = malloc(sizeof(*block) + length * sizeof(*code));
    if (!block)
        abort();
    *block = (struct block){
        .address = address,
        .last_address = address,
        .length = length,
        .ending = kind_of(&code[length - 1]),
        .code = memcpy(block + 1, code, length * sizeof(*code)),
    };
    for (uint32_t i = 0; i + 1 < length; i++)
        block->last_address += code[i].size;
    return block;
}

struct block *block_cut(struct block *block, uint64_t lost)
{
    for (; lost && block->length > 1; lost--) {
        if (!block->shorter)
            block->shorter = block_new(block->address, block->code, block->length - 1);
        block = block->shorter;
    }
    return block;
}

uint32_t block_print(FILE *out, struct block *block)
{
    static uint32_t printed;
    if (!block->id) {
        block->id = ++printed;
        fprintf(out, "block %" PRIu32 " %" PRIx64 " %" PRIx64, block->id, block->address,
                block->last_address);
        for (const struct code *code = block->code; code < block->code + block->length; code++)
            for (unsigned i = 0; i < code->size; i++)
                fprintf(out, i ? "%02x" : " %02x", code->bytes[i]);
        fputc('\n', out);
    }
    return block->id;
}
