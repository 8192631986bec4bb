#include "stream.h"

#include "clock.h"
#include "cow.h"
#include "fail.h"
#include "memory.h"
#include "record.h"
#include "timed.h"

#include <stdio.h>
#include <sys/resource.h>

#define LARGEST_PIPE (8 << 20)
#define RETUNE_AFTER_NS 1000000000 /* at the earliest, so that tuning stays a small share */

/* A ring may take a quarter of the memory that is to be had. */
static size_t room_for_a_ring(void)
{
    size_t room = available_memory();
    struct rlimit limit;
    if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur < room)
        room = limit.rlim_cur;
    if (!getrlimit(RLIMIT_DATA, &limit) && limit.rlim_cur < room)
        room = limit.rlim_cur;
    return room / 4;
}

static void do_without_cow(struct stream *stream, const char *reason)
{
    if (stream->choices.forced.renew == RENEW_COW)
        skip("copy-on-write cannot be used: %s; use --renew fresh", reason);
    fprintf(stderr, "fizzbuzz: copy-on-write cannot be used (%s); taking fresh pages instead\n",
            reason);
    stream->no_cow = reason;
    stream->choices.forced.renew = RENEW_FRESH;
}

/* Once, and only when it is about to be used, so that a short output does not pay for the test. */
static void test_cow(struct stream *stream)
{
    struct choices *choices = &stream->choices;
    if (stream->cow_tested || choices->recycling != RECYCLE_UNHELD ||
        choices->forced.renew == RENEW_FRESH)
        return;
    stream->cow_tested = true;
    struct candidates rings = {0};
    list_rings(&rings, choices, first_setting(choices));
    const char *problem =
        rings.items[rings.count - 1].renew == RENEW_COW ? cow_open() : "memory is short";
    stream->cow_works = !problem;
    if (problem)
        do_without_cow(stream, problem);
}

/* With `--threads 1` alone, no thread is ever moved. */
static void survey(struct stream *stream)
{
    struct choices *choices = &stream->choices;
    if (choices->forced.threads == 1 && choices->forced.seat != SEAT_READER)
        return;
    cpus_survey(&stream->cpus);
    choices->spare_cpus = stream->cpus.spare;
    choices->reader_shares_cpus = stream->cpus.reader >= 0;
    choices->reader_is_pinned = stream->cpus.pinned;
}

void stream_open(struct stream *stream)
{
    struct choices *choices = &stream->choices;
    choices->room = room_for_a_ring();
    stream->ring.choices = choices;
    stream->threads_at_work = 1;
    if (choices->forced.renew == RENEW_COW)
        test_cow(stream);
    if (!may_be_alone(choices))
        survey(stream);
    if (choices->forced.seat == SEAT_READER && !choices->reader_shares_cpus)
        skip("--sender-cpu reader needs two CPUs or more, and a pipe whose reader is on one");
    stream->setting = first_setting(choices);
    stream->last = (struct batch){.end = stream->start};
    stream->began.ns = now_ns();
}

static struct progress progress(const struct stream *stream)
{
    return (struct progress){now_ns(), stream->output->sent};
}

/* Not once vmsplice has given way to write, for which the candidates are the wrong ones. */
static bool may_tune(const struct stream *stream)
{
    return stream->tune_ms && stream->output->lends == lends(stream->choices.recycling);
}

/* Longer numbers make the same ring larger, so it may no longer fit its cache. */
static bool tuning_is_due(const struct stream *stream)
{
    if (!stream->tuned_digits)
        return stream->last.position >= stream->tune_after;
    return !stream->time_ms && digit_count(stream->last.end) != stream->tuned_digits &&
           now_ns() - stream->tuned_ns >= RETUNE_AFTER_NS;
}

static bool rematch_is_due(const struct stream *stream)
{
    uint64_t after_ns = stream->time_ms ? 0 : tuner_rematch_after_ns(&stream->tuner);
    return after_ns && now_ns() - stream->chosen_ns >= after_ns;
}

static void start_tuning(struct stream *stream)
{
    test_cow(stream);
    survey(stream);
    if (stream->pipe_may_grow && stream->output->lends)
        stream->choices.largest_pipe = largest_pipe(LARGEST_PIPE);
    tuner_start(&stream->tuner, &stream->choices, stream->tune_ms * NS_PER_MS, progress(stream));
    stream->tuned_digits = 0;
}

static void tune(struct stream *stream)
{
    if (stream->tuner.running)
        tuner_observe(&stream->tuner, progress(stream));
    else if (may_tune(stream) && tuning_is_due(stream))
        start_tuning(stream);
    else if (may_tune(stream) && rematch_is_due(stream))
        tuner_rematch(&stream->tuner, progress(stream));
    else
        return;
    stream->setting = stream->tuner.setting;
    if (stream->tuner.running)
        return;
    stream->chosen_ns = now_ns();
    if (!stream->tuned_digits) {
        stream->tuned_digits = digit_count(stream->last.end);
        stream->tuned_ns = stream->chosen_ns;
    }
}

/* At the start, the reader may not have reached its CPU. Tuning would look again, so this does. */
static void place_untuned_threads(struct stream *stream)
{
    if (stream->tune_ms || stream->cpus.surveys != 1 || stream->last.position < stream->tune_after)
        return;
    survey(stream);
    stream->setting = first_setting(&stream->choices);
}

static void report(const struct stream *stream, uint64_t end_ns)
{
    const struct output *output = stream->output;
    const struct setting *setting = &stream->setting;
    uint64_t latest = stream->last.end - (stream->last.end > stream->start);
    struct record record = {.bytes = output->sent - stream->began.bytes};
    record.start_ns = stream->began.ns;
    record.ns = record.bytes ? end_ns - stream->began.ns : 0;
    fact_text(&record, "via", output->lends ? "vmsplice" : "write");
    fact_int(&record, "pipe_size", output->pipe_size);
    fact_int(&record, "writer_huge_bytes", huge_bytes(stream->ring.memory));
    fact_int(&record, "digits", (uint64_t)digit_count(latest));
    fact_int(&record, "tuning_trials", stream->tuner.trials);
    fact_text(&record, "isa", isa_names[isa_of(&stream->choices, *setting)]);
    fact_text(&record, "loop", loop_names[setting->loop]);
    fact_int(&record, "prefetch", (uint64_t)setting->prefetch);
    fact_int(&record, "blocks", (uint64_t)setting->blocks);
    fact_int(&record, "slots", (uint64_t)setting->slots);
    fact_int(&record, "threads", (uint64_t)stream->threads_at_work);
    fact_text(&record, "sender_cpu",
              seat_names[stream->cpus.reader < 0 ? SEAT_OWN : setting->seat]);
    if (output->lends) {
        fact_text(&record, "route", route_names[stream->staged ? ROUTE_STAGED : ROUTE_DIRECT]);
        fact_text(&record, "wait", wait_names[setting->wait]);
        fact_bool(&record, "spins", true);
    }
    if (output->lends && stream->choices.recycling == RECYCLE_UNHELD) {
        fact_text(&record, "renew", renew_names[setting->renew]);
        fact_int(&record, "laps_protected", stream->ring.laps_protected);
        fact_int(&record, "laps_replaced", stream->ring.laps_replaced);
    }
    if (stream->no_cow)
        fact_text(&record, "no_cow", stream->no_cow);
    record_emit(&record);
}

static void await_turn(struct stream *stream)
{
    stream->phase = turn_next(&stream->turn, stream->time_ms) ? WARMING : FINISHED;
    stream->began = progress(stream);
}

/* A warm-up also refills the pipe, which the reader emptied between turns, and goes round the ring
 * once, which the last setting on trial or another process has pushed out of the caches. */
static void take_turns(struct stream *stream)
{
    if (stream->phase == SETTLING) {
        if (!stream->tuner.running && (stream->tuned_digits || !may_tune(stream)))
            await_turn(stream);
        return;
    }
    struct progress now = progress(stream);
    uint64_t ns = now.ns - stream->began.ns, bytes = now.bytes - stream->began.bytes;
    uint64_t least =
        stream->output->pipe_size + ring_bytes(stream->choices.recycling, stream->setting);
    if (stream->phase == WARMING && ns >= stream->turn.warm_ns && bytes >= least) {
        stream->phase = TIMING;
        stream->began = (struct progress){timed_begin(), now.bytes};
    } else if (stream->phase == TIMING && ns >= stream->turn.timed_ns) {
        report(stream, timed_end());
        await_turn(stream);
    }
}

/* Whole blocks where possible. A batch never spans a change in the digit count. */
static uint64_t lines_in_batch(uint64_t first, uint64_t end, uint64_t blocks)
{
    uint64_t wider = next_power_of_ten(first), count = (wider < end ? wider : end) - first;
    uint64_t to_boundary = BLOCK_LINES - first % BLOCK_LINES;
    if (to_boundary < BLOCK_LINES && count > to_boundary)
        return to_boundary;
    if (count > blocks * BLOCK_LINES)
        return blocks * BLOCK_LINES;
    return count > BLOCK_LINES ? count - count % BLOCK_LINES : count;
}

struct batch stream_next(struct stream *stream)
{
    tune(stream);
    place_untuned_threads(stream);
    if (stream->time_ms)
        take_turns(stream);
    uint64_t first = stream->last.end, end = first;
    if (stream->phase != FINISHED)
        end += lines_in_batch(first, stream->end, (uint64_t)stream->setting.blocks);
    stream->last = (struct batch){first, end, stream->last.position + stream->last.length,
                                  text_length(first, end), stream->setting};
    return stream->last;
}

void stream_close(struct stream *stream)
{
    if (stream->time_ms && stream->phase != FINISHED)
        fail("the reader closed the pipe early, after %ju bytes", (uintmax_t)stream->output->sent);
    if (!stream->time_ms && records_wanted())
        report(stream, now_ns());
}
