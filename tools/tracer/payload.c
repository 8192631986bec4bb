/* Tells `cat` from `tr`: some buffers are reduced to checksums, and only the verdict is reported.
 */
#include "watch.h"

#define PIECE 1024
#define LEAST 4096
#define EAGER 4 /* comparisons in a sampling window, and large reads that are summed on spec */

static unsigned sum_pieces(pid_t tid, uint64_t address, uint64_t size, uint64_t *sums)
{
    static char bytes[CHECKED_PIECES * PIECE];
    size_t got = read_memory(tid, address, bytes, size < sizeof(bytes) ? size : sizeof(bytes));
    for (size_t i = 0; i < got / PIECE; i++)
        sums[i] = hash_bytes(0, bytes + i * PIECE, PIECE);
    return (unsigned)(got / PIECE);
}

/* A large read is summed before any write has followed one, since it may be the only read. */
void remember_read(struct thread *thread, uint64_t address, uint64_t size)
{
    struct relay *relay = &thread->relay;
    bool on_spec = size >= CHECKED_PIECES * PIECE && relay->on_spec++ < EAGER;
    bool wanted = size >= LEAST && (on_spec || (relay->sent_on && relay->compared < EAGER));
    relay->pieces = wanted ? sum_pieces(thread->tid, address, size, relay->sums) : 0;
    relay->address = address;
    relay->sent_on = false;
}

/* 1 if the write holds what was read, -1 if it does not, and 0 if that was not looked at. */
int compare_write(struct thread *thread, uint64_t address, uint64_t size)
{
    struct relay *relay = &thread->relay;
    if (address != relay->address)
        return 0;
    relay->sent_on = true;
    uint64_t sums[CHECKED_PIECES], known = (uint64_t)relay->pieces * PIECE;
    unsigned pieces =
        known ? sum_pieces(thread->tid, address, size < known ? size : known, sums) : 0;
    relay->pieces = 0;
    relay->compared += pieces > 0;
    for (unsigned i = 0; i < pieces; i++)
        if (sums[i] != relay->sums[i])
            return -1;
    return pieces > 0;
}
