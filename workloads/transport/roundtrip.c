/* transport-roundtrip: one message there and back, again and again, with each trip timed. */
#include "clock.h"
#include "cpu.h"
#include "fail.h"
#include "histogram.h"
#include "memory.h"
#include "options.h"
#include "pair.h"
#include "timed.h"
#include "turns.h"

#include <string.h>

static int via = VIA_PIPE, waiting = WAIT_SLEEP;
static uint64_t size = 64, buffer, time_ms = 1000, least_trips = 200, verify_bytes = 256;
static bool apart;

static const struct option_row options[] = {
    {"via", "the way (default: pipe)", .choice = &via,
     .choices = (const char *const[]){"pipe", "unix", "tcp", "shm", NULL}},
    {"size", "bytes a message (default: 64)", .size = &size},
    {"wait", "how both ends wait; on one CPU a spin yields (default: sleep)", .choice = &waiting,
     .choices = (const char *const[]){"sleep", "spin", NULL}},
    {"apart", "skip if both ends are confined to one CPU", .flag = &apart},
    {"buffer", "what the pipe, Unix socket or ring should hold (default: two messages)",
     .size = &buffer},
    {"time", "milliseconds to time; 0 only verifies (default: 1000)", .size = &time_ms},
    {"trips", "go on until this many are timed, so that p99 is not the maximum (default: 200)",
     .size = &least_trips},
    {"verify", "bytes to send and compare before timing (default: 256)", .size = &verify_bytes},
    {0},
};

static uint8_t *request, *reply;
static struct histogram latencies;

/* `trip` counts from 1 in each burst. */
static void round_trip(struct pair *pair, uint64_t trip, bool last)
{
    if (last)
        atomic_store(pair->burst_bytes, trip * size);
    if (!link_send(&pair->link, request, size) || !link_receive(&pair->link, reply, size))
        fail_peer_died();
}

static uint64_t verify(struct pair *pair)
{
    uint64_t trips = verify_bytes / size + 1;
    burst_start(pair, true);
    for (uint64_t trip = 1; trip <= trips; trip++) {
        pattern_fill(request, size, (trip - 1) * size);
        round_trip(pair, trip, trip == trips);
        if (memcmp(request, reply, size))
            fail("message %ju came back wrong", (uintmax_t)trip);
    }
    return burst_finish(pair, trips * size).bytes;
}

/* One reading of the clock ends a trip and begins the next. Returns when the last one ended. */
static uint64_t run_trips(struct pair *pair, uint64_t ns, uint64_t least)
{
    uint64_t before = now_ns(), until_ns = before + ns;
    for (uint64_t trip = 1;; trip++) {
        bool last = trip >= least && before >= until_ns;
        request[size - 1] = (uint8_t)trip;
        round_trip(pair, trip, last);
        if (reply[size - 1] != (uint8_t)trip)
            fail("the reply to message %ju is another's", (uintmax_t)trip);
        uint64_t after = now_ns();
        histogram_add(&latencies, after - before);
        if (last)
            return after;
        before = after;
    }
}

static void start_trips(struct pair *pair)
{
    memset(&latencies, 0, sizeof(latencies));
    burst_start(pair, false);
}

static void timed_burst(struct pair *pair, uint64_t ns)
{
    start_trips(pair);
    struct record record = {.start_ns = timed_begin()};
    uint64_t cpu_before = cpu_ns();
    record.ns = run_trips(pair, ns, least_trips) - record.start_ns;
    uint64_t cpu = cpu_ns() - cpu_before;
    timed_end();
    record.ops = latencies.total;
    record.bytes = 2 * record.ops * size;
    metric_int(&record, "cpu_ns", cpu + burst_finish(pair, record.ops * size).cpu_ns);
    metric_int(&record, "latency_p50_ns", histogram_percentile(&latencies, 50));
    metric_int(&record, "latency_p99_ns", histogram_percentile(&latencies, 99));
    fact_int(&record, "trips", record.ops);
    link_describe(&pair->link, &record);
    record_emit(&record);
}

/* A ring that is no larger than it need be stays in the caches. */
static uint64_t room_for_two_messages(void)
{
    uint64_t room = 16 * KIB;
    while (room / 2 < size && room < MIB)
        room *= 2;
    return room;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Times round trips to its peer: transport-peer | transport-roundtrip",
                  options);
    struct pair_settings settings = {.via = via, .waiting = waiting, .size = size, .echo = true};
    struct pair pair = pair_lead(settings, buffer ? buffer : room_for_two_messages());
    if (apart && pair.on_one_cpu)
        skip("both ends have the same CPU here, as in any counted guest; see the same-cpu cells");
    request = map_buffer(2 * round_up(size, CACHE_LINE), true);
    reply = request + round_up(size, CACHE_LINE);

    struct record checked = {0};
    fact_int(&checked, "verified_bytes", verify(&pair));
    record_emit(&checked);

    for (struct turn turn = {0}; time_ms && turn_next(&turn, time_ms);) {
        if (turn.warm_ns) {
            start_trips(&pair);
            run_trips(&pair, turn.warm_ns, 1);
            burst_finish(&pair, latencies.total * size);
        }
        timed_burst(&pair, turn.timed_ns);
    }
    return 0;
}
