/* fizzbuzz: cuts the stream into batches, which threads fill side by side and send in turn. */
#include "clock.h"
#include "fail.h"
#include "memory.h"
#include "options.h"
#include "record.h"
#include "ring.h"
#include "text.h"
#include "turns.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define MAX_THREADS 256
#define MAX_BLOCKS_PER_BATCH 12
#define MAX_START ((uint64_t)1 << 63)
#define ENDLESS UINT64_MAX
#define UNSTATED UINT64_MAX
#define PAGE 4096

enum { MODE_SAFE, MODE_REUSE, MODE_WRITE, MODE_UNSTATED };
static const char *const modes[] = {"safe", "reuse", "write", NULL};

static int mode = MODE_UNSTATED, isa;
static uint64_t start = 1, lines = ENDLESS, threads = 1;
static uint64_t blocks_per_batch = UNSTATED, slot_count = UNSTATED, pipe_size = MIB;

static const struct option_row options[] = {
    {"mode",
     "safe (default): vmsplice, right through any consumer\n        "
     "reuse: the fastest, but right only for a reader that copies or discards\n        "
     "write: through write(), as every mode is when stdout is not a pipe",
     .choice = &mode, .choices = modes},
    {"start", "the first number, up to 2^63 (default: 1)", .size = &start},
    {"lines", "how many lines (default: no end)", .size = &lines},
    {"threads", "how many threads generate (default: 1)", .size = &threads},
    {"isa", "the vector instructions (default: the best here)", .choice = &isa,
     .choices = isa_names},
    {"blocks", "tens of thousands of lines in one batch", .size = &blocks_per_batch},
    {"slots", "batches that a thread keeps for reuse", .size = &slot_count},
    {"pipe-size", "grow the pipe up to this, as far as allowed (default: 1M)", .size = &pipe_size},
    {0},
};

static struct output output;
static struct turns turns;

struct worker {
    pthread_t thread;
    uint64_t index;
    struct ring ring;
};

/* Whole blocks where possible. A batch never spans a change in the digit count. */
static struct batch batch_after(const struct batch *previous)
{
    uint64_t first = previous->end, last_end = lines == ENDLESS ? ENDLESS : start + lines;
    uint64_t limit = next_power_of_ten(first) < last_end ? next_power_of_ten(first) : last_end;
    uint64_t count = limit - first, to_boundary = BLOCK_LINES - first % BLOCK_LINES;
    if (to_boundary < BLOCK_LINES && count > to_boundary)
        count = to_boundary;
    else if (count > blocks_per_batch * BLOCK_LINES)
        count = blocks_per_batch * BLOCK_LINES;
    else if (count > BLOCK_LINES)
        count -= count % BLOCK_LINES;
    return (struct batch){first, first + count, previous->position + previous->length,
                          text_length(first, first + count)};
}

static void *generate(void *argument)
{
    struct worker *worker = argument;
    struct batch batch = batch_after(&(struct batch){.end = start});
    size_t held = 0;
    for (uint64_t turn = 0; batch.length; turn++) {
        struct batch next = batch_after(&batch);
        if (turn % threads == worker->index) {
            const uint8_t *text = ring_fill(&worker->ring, &batch), *end = text + batch.length;
            text -= held;
            /* A part page waits for the next batch. Sent now, it would cost a second pipe slot and
             * knock the reader's copies out of alignment. */
            bool can_hold = threads == 1 && next.length && ring_continues(&worker->ring, &next);
            held = can_hold && end - text >= PAGE ? (uintptr_t)end % PAGE : 0;

            turns_await(&turns, turn);
            output_send(&output, text, (size_t)(end - text) - held);
            bool closed = output_closed(&output);
            turns_pass(&turns);
            if (closed)
                break;
        }
        batch = next;
    }
    if (worker->ring.drain.on_trust)
        output_audit(&worker->ring.drain);
    return NULL;
}

/* A ring of 30 blocks either way. Fewer, larger batches wake the reader less often. That was
 * measured to pay with the portable stores, and not with AVX-512's. */
static void choose_tuning(void)
{
    bool large = mode == MODE_REUSE && isa != ISA_AVX512;
    if (blocks_per_batch == UNSTATED)
        blocks_per_batch = large ? 10 : 6;
    if (slot_count == UNSTATED)
        slot_count = large ? 3 : 5;
}

static void check_options(void)
{
    if (start > MAX_START)
        fail_usage("--start must be at most 2^63");
    if (lines != ENDLESS && lines > ENDLESS - start)
        fail_usage("--lines: the last number must be below 2^64");
    if (!threads || threads > MAX_THREADS)
        fail_usage("--threads must be from 1 to %d", MAX_THREADS);
    if (!blocks_per_batch || blocks_per_batch > MAX_BLOCKS_PER_BATCH)
        fail_usage("--blocks must be from 1 to %d", MAX_BLOCKS_PER_BATCH);
    if (slot_count < 2 || slot_count > MAX_SLOTS)
        fail_usage("--slots must be from 2 to %d", MAX_SLOTS);
    if (pipe_size > 1024 * MIB)
        fail_usage("--pipe-size must be at most 1G");
}

static void report(const struct worker *first, uint64_t start_ns)
{
    struct record record = {.bytes = output.sent, .start_ns = start_ns};
    record.ns = output.sent ? now_ns() - start_ns : 0;
    fact_text(&record, "via", output.lends ? "vmsplice" : "write");
    fact_text(&record, "isa", isa_names[isa]);
    fact_int(&record, "pipe_size", output.pipe_size);
    fact_int(&record, "writer_huge_bytes", huge_bytes(first->ring.memory));
    record_emit(&record);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Writes FizzBuzz to stdout, as fast as this machine can.", options);
    struct loops loops = choose_loops(&isa);
    choose_tuning();
    check_options();
    signal(SIGPIPE, SIG_IGN);
    output.may_decline = mode == MODE_UNSTATED;
    output_open(&output, pipe_size, mode != MODE_WRITE);
    enum recycling recycling = !output.lends        ? RECYCLE_AT_ONCE
                               : mode == MODE_REUSE ? RECYCLE_WHEN_TAKEN
                                                    : RECYCLE_NEVER;

    struct worker *workers = calloc(threads, sizeof(*workers));
    if (!workers)
        fail_errno("calloc");
    uint64_t start_ns = now_ns();
    for (uint64_t i = 0; i < threads; i++) {
        workers[i].index = i;
        ring_init(&workers[i].ring, &output, recycling, slot_count, blocks_per_batch, loops);
        int error = i ? pthread_create(&workers[i].thread, NULL, generate, &workers[i]) : 0;
        if (error)
            fail("pthread_create: %s", strerror(error));
    }
    generate(&workers[0]);
    for (uint64_t i = 1; i < threads; i++)
        pthread_join(workers[i].thread, NULL);
    if (records_wanted())
        report(&workers[0], start_ns);
    free(workers);
    return 0;
}
