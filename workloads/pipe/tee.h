/*
 * Constant bytes without pinning them again and again: a private pipe is filled once, and tee()
 * copies its references into the shared pipe. A tee that falls short starts from the beginning next
 * time, so every page holds the same bytes.
 */
#pragma once

#include "memory.h"
#include "stage.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define TEE_PERIOD 4096
#define WIDE_SLOT (8 * TEE_PERIOD)

static inline void stock_with_pages(struct stage *stock, uint8_t *buffer, size_t size)
{
    ssize_t lent = vmsplice(stock->in, &(struct iovec){buffer, size}, 1, SPLICE_F_NONBLOCK);
    if (lent < 0)
        fail_splicing("vmsplice");
    stock->held = (size_t)lent;
}

/*
 * A pipe's work is done slot by slot, and vmsplice puts one page in each. A Unix socket keeps its
 * data in pieces of 32 KiB, and splice gives each piece a single slot.
 */
static inline void stock_with_wide_slots(struct stage *stock, const uint8_t *buffer)
{
    size_t slots = require_pipe_size(stock->in, 0) / TEE_PERIOD;
    if (slots * TEE_PERIOD < 2 * WIDE_SLOT)
        fail_usage("--wide needs a pipe of 64K or more");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        fail_errno("socketpair");
    /* splice takes no more than the free slots would hold at a page each, so a few stay empty. */
    for (; slots * TEE_PERIOD >= WIDE_SLOT; slots--) {
        write_all(ends[0], buffer, WIDE_SLOT);
        ssize_t moved = splice(ends[1], NULL, stock->in, NULL, WIDE_SLOT, SPLICE_F_NONBLOCK);
        if (moved < 0 && errno != EAGAIN)
            fail_splicing("splice");
        if (moved != WIDE_SLOT)
            skip("the kernel split a socket's 32 KiB over several slots; free some memory");
        stock->held += WIDE_SLOT;
    }
    close(ends[0]);
    close(ends[1]);
}
