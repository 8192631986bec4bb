/*
 * transport-stream: messages one way, as fast as they go.
 *
 * A burst is timed from its first message until the peer has its last byte in a buffer of its own,
 * so nothing is counted that only reached the kernel or the ring.
 */
#include "clock.h"
#include "cpu.h"
#include "memory.h"
#include "options.h"
#include "pair.h"
#include "sockets.h"
#include "timed.h"
#include "turns.h"

#include <string.h>
#include <unistd.h>

/* The clock is read about this often, since a small message can cost less than reading it. */
#define BYTES_A_CLOCK (8 * KIB)

static int via = VIA_PIPE;
static uint64_t size = 64 * KIB, buffer = MIB, time_ms = 1000, verify_bytes = 4 * KIB;

static const struct option_row options[] = {
    {"via", "the way (default: pipe)", .choice = &via,
     .choices = (const char *const[]){"pipe", "unix", "tcp", "shm", "vmsplice", NULL}},
    {"size", "bytes a message (default: 64K)", .size = &size},
    {"buffer", "what the pipe, Unix socket or ring should hold (default: 1M)", .size = &buffer},
    {"time", "milliseconds to time; 0 only verifies (default: 1000)", .size = &time_ms},
    {"verify", "bytes to send and compare before timing (default: 4K)", .size = &verify_bytes},
    {0},
};

/* Where messages are made: one buffer, or for vmsplice several in turn. */
static struct {
    uint8_t *memory;
    size_t stride, size, next;
} outbox;

/*
 * vmsplice leaves a message in the sender's pages until it is read. Each page takes a slot of the
 * pipe, so a message has been read once a pipeful of slots has gone in after it.
 */
static void open_outbox(const struct link *link)
{
    size_t page = (size_t)getpagesize(), taken = round_up(size, page);
    size_t messages = via == VIA_VMSPLICE ? round_up(link_capacity(link), taken) / taken + 1 : 1;
    outbox.stride = round_up(size, CACHE_LINE);
    outbox.size = messages * outbox.stride;
    outbox.memory = memset(map_buffer(outbox.size, true), 0, outbox.size);
}

/*
 * Every cache line of a message is stored to, as a real producer's would be. Bytes that never
 * changed would stay in the reader's cache, and vmsplice would move nothing between the CPUs.
 */
static void send_message(struct pair *pair, uint64_t position, bool verify)
{
    uint8_t *message = outbox.memory + outbox.next;
    size_t length = size;
    outbox.next = outbox.next + outbox.stride == outbox.size ? 0 : outbox.next + outbox.stride;
    if (verify)
        pattern_fill(message, length, position);
    else
        for (size_t at = 0; at < length; at += CACHE_LINE)
            memcpy(message + at, &position, sizeof(position));
    if (!link_send(&pair->link, message, length))
        fail_peer_died();
}

/* Sends until both limits are passed, and returns the bytes sent. */
static uint64_t send_burst(struct pair *pair, uint64_t until_ns, uint64_t bytes, bool verify)
{
    uint64_t sent = 0;
    do {
        for (uint64_t pause = sent + BYTES_A_CLOCK; sent < pause; sent += size)
            send_message(pair, sent, verify);
    } while (sent < bytes || now_ns() < until_ns);
    atomic_store(pair->burst_bytes, sent + size);
    send_message(pair, sent, verify);
    /* A stream gains from Nagle's algorithm, but its tail must not wait for a delayed ACK. */
    if (via == VIA_TCP) {
        set_nodelay(pair->link.fds.out, true);
        set_nodelay(pair->link.fds.out, false);
    }
    return sent + size;
}

static uint64_t untimed_burst(struct pair *pair, uint64_t ns, uint64_t bytes, bool verify)
{
    burst_start(pair, verify);
    return burst_finish(pair, send_burst(pair, now_ns() + ns, bytes, verify)).bytes;
}

static void timed_burst(struct pair *pair, uint64_t ns)
{
    burst_start(pair, false);
    struct record record = {.start_ns = timed_begin()};
    uint64_t cpu_before = cpu_ns();
    record.bytes = send_burst(pair, record.start_ns + ns, 0, false);
    uint64_t cpu = cpu_ns() - cpu_before;
    struct account peer = burst_finish(pair, record.bytes);
    timed_end();
    record.ns = peer.end_ns - record.start_ns;
    record.ops = record.bytes / size;
    metric_int(&record, "cpu_ns", cpu + peer.cpu_ns);
    fact_int(&record, "bytes_a_read", record.bytes / peer.calls);
    link_describe(&pair->link, &record);
    record_emit(&record);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Streams messages to its peer: transport-peer | transport-stream",
                  options);
    struct pair pair = pair_lead((struct pair_settings){.via = via, .size = size}, buffer);
    open_outbox(&pair.link);

    struct record checked = {0};
    fact_int(&checked, "verified_bytes", untimed_burst(&pair, 0, verify_bytes, true));
    fact_int(&checked, "huge_bytes", huge_bytes(outbox.memory));
    record_emit(&checked);

    for (struct turn turn = {0}; time_ms && turn_next(&turn, time_ms);) {
        if (turn.warm_ns)
            untimed_burst(&pair, turn.warm_ns, 0, false);
        timed_burst(&pair, turn.timed_ns);
    }
    return 0;
}
