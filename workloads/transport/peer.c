/* transport-peer: the far end of transport-stream and transport-roundtrip. */
#include "clock.h"
#include "cpu.h"
#include "fail.h"
#include "memory.h"
#include "options.h"
#include "pair.h"

#include <string.h>

/* The reader of a stream takes whatever has arrived, as a tuned one does, up to this much. */
#define STREAM_READ (128 * KIB)

/* Returns the bytes received, or 0 if the leader is gone. */
static uint64_t serve(struct pair *pair, uint8_t *buffer, size_t capacity, bool verify)
{
    struct link *link = &pair->link;
    uint64_t received = 0;
    while (received < atomic_load_explicit(pair->burst_bytes, memory_order_acquire)) {
        size_t length = capacity;
        if (!pair->settings.echo)
            length = link_receive_some(link, buffer, capacity);
        else if (!link_receive(link, buffer, length))
            return 0;
        size_t right = verify ? pattern_mismatch(buffer, length, received) : length;
        if (right < length)
            fail("byte %ju arrived wrong", (uintmax_t)(received + right));
        if (!length || (pair->settings.echo && !link_send(link, buffer, length)))
            return 0;
        keep(buffer);
        received += length;
    }
    return received;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv,
                  "The far end of a transfer. Pipe it into transport-stream or "
                  "transport-roundtrip, which have the options.",
                  (const struct option_row[]){{0}});
    struct pair pair = pair_follow();
    size_t capacity = pair.settings.echo ? pair.settings.size : STREAM_READ;
    uint8_t *buffer = memset(map_buffer(capacity, true), 0, capacity);
    for (;;) {
        bool verify = burst_await(&pair);
        burst_accept(&pair);
        uint64_t cpu_before = cpu_ns();
        struct account account = {.bytes = serve(&pair, buffer, capacity, verify)};
        if (!account.bytes)
            return 0;
        account.end_ns = now_ns();
        account.cpu_ns = cpu_ns() - cpu_before;
        account.calls = pair.link.calls;
        burst_report(&pair, &account);
    }
}
