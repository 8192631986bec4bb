#include "tally.h"

#include <inttypes.h>
#include <stdlib.h>

#define BUCKET_BITS 20

static struct tally *buckets[1 << BUCKET_BITS];
static struct tally *counted;
struct tally *latest_tally = &(struct tally){0};

struct tally *tally_find(struct tally *caller, struct block *block)
{
    uint64_t hash = ((uintptr_t)block ^ (uintptr_t)caller << 20) * 0x9e3779b97f4a7c15;
    struct tally **bucket = &buckets[hash >> (64 - BUCKET_BITS)], *tally = *bucket;
    while (tally && (tally->caller != caller || tally->block != block))
        tally = tally->next_in_bucket;
    if (!tally) {
        if (!(tally = malloc(sizeof(*tally))))
            abort();
        *tally = (struct tally){.caller = caller, .block = block, .next_in_bucket = *bucket};
        *bucket = tally;
    }
    return tally;
}

void tally_enlist(struct tally *tally)
{
    tally->counted = true;
    tally->next_counted = counted;
    counted = tally;
}

static uint32_t print_call(FILE *out, struct tally *call)
{
    static uint32_t printed;
    if (call && !call->id) {
        uint32_t caller = print_call(out, call->caller);
        call->id = ++printed;
        fprintf(out, "call %" PRIu32 " %" PRIu32 " %" PRIx64 "\n", call->id, caller,
                call->block->last_address);
    }
    return call ? call->id : 0;
}

void counts_print(FILE *out, const struct counts *counts)
{
    fprintf(out, " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", counts->executions,
            counts->iterations, counts->bulk_bytes, counts->misaligned_bytes);
}

void tallies_print(FILE *out)
{
    for (const struct tally *tally = counted; tally; tally = tally->next_counted) {
        uint32_t caller = print_call(out, tally->caller), block = block_print(out, tally->block);
        fprintf(out, "at %" PRIu32 " %" PRIu32, caller, block);
        counts_print(out, &tally->counts);
    }
}

void tallies_clear(void)
{
    for (; counted; counted = counted->next_counted) {
        counted->counts = (struct counts){0};
        counted->counted = false;
    }
}
