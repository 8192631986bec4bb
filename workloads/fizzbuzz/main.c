/* fizzbuzz: threads fill batches of the stream side by side, and send them in order. */
#include "baton.h"
#include "fail.h"
#include "options.h"
#include "stream.h"
#include "timed.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define MAX_THREADS 256
#define MAX_START ((uint64_t)1 << 63)
#define MAX_PREFETCH (64 * KIB)
#define MAX_MS ((uint64_t)1 << 40)
#define UNSTATED UINT64_MAX
#define PAGE 4096

enum { MODE_SAFE, MODE_REUSE, MODE_WRITE, MODE_UNSTATED };
static const char *const modes[] = {"safe", "reuse", "write", NULL};

static int mode = MODE_UNSTATED;
static uint64_t lines = UNSTATED, pipe_size = MIB;
static uint64_t blocks = UNSTATED, slots = UNSTATED, prefetch = UNSTATED;
static struct output output;
static struct baton baton;
static struct stream stream = {
    .choices.forced = {.renew = OPEN, .loop = OPEN, .wait = OPEN},
    .output = &output,
    .start = 1,
    .threads = 1,
    .tune_after = 32 * MIB,
    .tune_ms = 120,
};

static const struct option_row options[] = {
    {"mode",
     "safe (default): vmsplice, right through any consumer\n        "
     "reuse: the fastest, but right only for a reader that copies or discards\n        "
     "write: through write(), as every mode is when stdout is not a pipe",
     .choice = &mode, .choices = modes},
    {"start", "the first number, up to 2^63 (default: 1)", .size = &stream.start},
    {"lines", "how many lines (default: no end)", .size = &lines},
    {"time", "once tuned, run for this many milliseconds, and report on those",
     .size = &stream.time_ms},
    {"threads", "how many threads generate (default: 1)", .size = &stream.threads},
    {"pipe-size", "grow the pipe up to this, as far as allowed (default: 1M)", .size = &pipe_size},
    {"tune-after", "bytes to send before tuning what follows (default: 32M)",
     .size = &stream.tune_after},
    {"tune-for",
     "the most milliseconds to spend on tuning; 0 for none (default: 120; 0 if counted)",
     .size = &stream.tune_ms},
    {"blocks", "force the batch, in tens of thousands of lines", .size = &blocks},
    {"slots", "force the ring: batches that a thread keeps for reuse", .size = &slots},
    {"renew", "force safe mode's pages: new ones each lap, or copy-on-write",
     .choice = &stream.choices.forced.renew, .choices = renew_names},
    {"isa", "force the vector instructions", .choice = &stream.choices.isa, .choices = isa_names},
    {"loop", "force how digits are rewritten: a store each, a vector add, or AVX-512 masks",
     .choice = &stream.choices.forced.loop, .choices = loop_names},
    {"prefetch", "force how many bytes ahead that loop fetches; 0 for none", .size = &prefetch},
    {"wait", "force how the reader is waited for: spin and yield, spin hard, or sleep",
     .choice = &stream.choices.forced.wait, .choices = wait_names},
    {0},
};

struct worker {
    pthread_t thread;
    uint64_t index;
    struct batch first_batch;
    struct ring ring;
};

/* The holder of the baton sends its batch and takes its next, so the stream needs no lock. */
static void *generate(void *argument)
{
    struct worker *worker = argument;
    struct batch batch = worker->first_batch;
    size_t held = 0;
    for (uint64_t place = worker->index; batch.length; place += stream.threads) {
        const uint8_t *text = ring_fill(&worker->ring, &batch), *end = text + batch.length;
        text -= held;
        baton_await(&baton, place);
        struct batch next = output_closed(&output) ? (struct batch){0} : stream_next(&stream);
        /* A part page waits for the next batch. Sent now, it would cost a second pipe slot and
         * knock the reader's copies out of alignment. */
        bool can_hold = stream.threads == 1 && next.length && ring_continues(&worker->ring, &next);
        held = can_hold && end - text >= PAGE ? (uintptr_t)end % PAGE : 0;
        output_send(&output, text, (size_t)(end - text) - held, batch.setting.wait);
        baton_pass(&baton);
        batch = next;
    }
    if (worker->ring.drain.on_trust)
        output_audit(&worker->ring.drain);
    return NULL;
}

static int forced_number(const char *option, uint64_t value, uint64_t least, uint64_t most)
{
    if (value != UNSTATED && (value < least || value > most))
        fail_usage("--%s must be from %ju to %ju", option, (uintmax_t)least, (uintmax_t)most);
    return value == UNSTATED ? OPEN : (int)value;
}

static void check_options(void)
{
    if (stream.start > MAX_START)
        fail_usage("--start must be at most 2^63");
    if (lines != UNSTATED && lines > UINT64_MAX - stream.start)
        fail_usage("--lines: the last number must be below 2^64");
    if (lines != UNSTATED && stream.time_ms)
        fail_usage("--lines and --time contradict each other");
    if (stream.time_ms > MAX_MS || stream.tune_ms > MAX_MS)
        fail_usage("--time and --tune-for must be at most 2^40");
    if (!stream.threads || stream.threads > MAX_THREADS)
        fail_usage("--threads must be from 1 to %d", MAX_THREADS);
    if (pipe_size > 1024 * MIB)
        fail_usage("--pipe-size must be at most 1G");
    struct setting *forced = &stream.choices.forced;
    if (forced->renew != OPEN && (mode == MODE_REUSE || mode == MODE_WRITE))
        fail_usage("--renew needs --mode safe");
    forced->blocks = forced_number("blocks", blocks, 1, MAX_BLOCKS_PER_BATCH);
    forced->slots = forced_number("slots", slots, 2, MAX_SLOTS);
    forced->prefetch = forced_number("prefetch", prefetch, 0, MAX_PREFETCH);
    check_choices(&stream.choices);
    stream.end = lines == UNSTATED ? UINT64_MAX : stream.start + lines;
}

int main(int argc, char **argv)
{
    /* A tuner could choose differently under two kernels, and their counts would show that. */
    if (timed_by_counting())
        stream.tune_ms = 0;
    parse_options(argc, argv, "Writes FizzBuzz to stdout, as fast as this machine can.", options);
    check_options();
    signal(SIGPIPE, SIG_IGN);
    output.may_decline = mode == MODE_UNSTATED;
    output_open(&output, pipe_size, mode != MODE_WRITE);
    stream.choices.recycling = !output.lends        ? RECYCLE_AT_ONCE
                               : mode == MODE_REUSE ? RECYCLE_WHEN_TAKEN
                                                    : RECYCLE_UNHELD;
    size_t capacity = stream_open(&stream);

    struct worker *workers = calloc(stream.threads, sizeof(*workers));
    if (!workers)
        fail_errno("calloc");
    for (uint64_t i = 0; i < stream.threads; i++) {
        workers[i].index = i;
        ring_init(&workers[i].ring, &stream.choices, &output, capacity);
    }
    stream.first_ring = workers[0].ring.memory;
    for (uint64_t i = 0; i < stream.threads; i++)
        workers[i].first_batch = stream_next(&stream);
    for (uint64_t i = 1; i < stream.threads; i++) {
        int error = pthread_create(&workers[i].thread, NULL, generate, &workers[i]);
        if (error)
            fail("pthread_create: %s", strerror(error));
    }
    generate(&workers[0]);
    for (uint64_t i = 1; i < stream.threads; i++)
        pthread_join(workers[i].thread, NULL);
    stream_close(&stream);
    free(workers);
    return 0;
}
