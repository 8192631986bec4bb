/* fizzbuzz: its options. The work starts in sender.c. */
#include "fail.h"
#include "options.h"
#include "sender.h"
#include "timed.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>

#define MAX_START ((uint64_t)1 << 63)
#define MAX_PREFETCH (64 * KIB)
#define MAX_MS ((uint64_t)1 << 40)
#define UNSTATED UINT64_MAX

enum { MODE_SAFE, MODE_REUSE, MODE_WRITE, MODE_UNSTATED };
static const char *const modes[] = {"safe", "reuse", "write", NULL};

static int mode = MODE_UNSTATED;
static uint64_t lines = UNSTATED, pipe_size = UNSTATED;
static uint64_t blocks = UNSTATED, slots = UNSTATED, prefetch = UNSTATED;
static struct output output;
static const char *threads = "auto";
static struct stream stream = {
    .choices.forced = {.renew = OPEN, .loop = OPEN, .wait = OPEN, .route = OPEN, .seat = OPEN},
    .output = &output,
    .start = 1,
    .tune_after = 32 * MIB,
    .tune_ms = 250,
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
    {"threads", "how many threads, or auto (default): as many as turn out fastest",
     .text = &threads},
    {"pipe-size", "force the pipe to grow to this, as far as allowed", .size = &pipe_size},
    {"tune-after", "bytes to send before tuning what follows (default: 32M)",
     .size = &stream.tune_after},
    {"tune-for",
     "the most milliseconds to spend on tuning; 0 for none (default: 250; 0 if counted)",
     .size = &stream.tune_ms},
    {"blocks", "force the batch, in tens of thousands of lines", .size = &blocks},
    {"slots", "force the ring: batches that are kept for reuse", .size = &slots},
    {"renew", "force safe mode's pages: new ones each lap, or copy-on-write",
     .choice = &stream.choices.forced.renew, .choices = renew_names},
    {"isa", "force the vector instructions", .choice = &stream.choices.isa, .choices = isa_names},
    {"loop", "force how digits are rewritten: a store each, a vector add, or AVX-512 masks",
     .choice = &stream.choices.forced.loop, .choices = loop_names},
    {"prefetch", "force how many bytes ahead that loop fetches; 0 for none", .size = &prefetch},
    {"wait", "force how the reader is waited for: spin and yield, spin hard, or sleep",
     .choice = &stream.choices.forced.wait, .choices = wait_names},
    {"route", "force how text reaches the pipe: by vmsplice, or by way of a private pipe",
     .choice = &stream.choices.forced.route, .choices = route_names},
    {"sender-cpu",
     "force where the thread that sends runs: on a CPU of its own, or on the reader's",
     .choice = &stream.choices.forced.seat, .choices = seat_names},
    {0},
};

static int forced_number(const char *option, uint64_t value, uint64_t least, uint64_t most)
{
    if (value != UNSTATED && (value < least || value > most))
        fail_usage("--%s must be from %ju to %ju", option, (uintmax_t)least, (uintmax_t)most);
    return value == UNSTATED ? OPEN : (int)value;
}

static int thread_count(void)
{
    if (!strcmp(threads, "auto"))
        return OPEN;
    uint64_t count = isdigit((unsigned char)*threads) ? parse_size("threads", threads) : 0;
    if (!count || count > MAX_THREADS)
        fail_usage("--threads must be auto, or from 1 to %d", MAX_THREADS);
    return (int)count;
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
    if (pipe_size != UNSTATED && pipe_size > 1024 * MIB)
        fail_usage("--pipe-size must be at most 1G");
    struct setting *forced = &stream.choices.forced;
    if (forced->renew != OPEN && (mode == MODE_REUSE || mode == MODE_WRITE))
        fail_usage("--renew needs --mode safe");
    if (forced->route != OPEN && mode == MODE_WRITE)
        fail_usage("--route needs --mode safe or --mode reuse");
    forced->blocks = forced_number("blocks", blocks, 1, MAX_BLOCKS_PER_BATCH);
    forced->slots = forced_number("slots", slots, 2, MAX_SLOTS);
    forced->prefetch = forced_number("prefetch", prefetch, 0, MAX_PREFETCH);
    forced->threads = thread_count();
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
    stream.pipe_may_grow = pipe_size == UNSTATED;
    output_open(&output, stream.pipe_may_grow ? MIB : pipe_size, mode != MODE_WRITE);
    stream.choices.recycling = !output.lends        ? RECYCLE_AT_ONCE
                               : mode == MODE_REUSE ? RECYCLE_WHEN_TAKEN
                                                    : RECYCLE_UNHELD;
    output.reuses = stream.choices.recycling == RECYCLE_WHEN_TAKEN;
    stream_open(&stream);
    send_stream(&stream);
    if (output.on_trust)
        output_audit(&output);
    stream_close(&stream);
    return 0;
}
