#include "output.h"

#include "clock.h"
#include "fail.h"
#include "pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#define BACKOFF_NS 1000 /* asking takes the pipe's lock, which the reader needs */
#define EAGER_BACKOFF_NS 200
#define EAGER_NS 20000       /* how long an eager wait keeps its CPU */
#define SPIN_NS 200000       /* a reader slower than this is waited for asleep */
#define SHARED_SPIN_NS 20000 /* on the reader's CPU, where it only yields */
#define BRIEF_NS 5000000
#define MAX_NAP_NS 10000000
#define USUAL_PIPE_LIMIT (1 << 20) /* any reader may enlarge a pipe this far, at any time */
#define AUDIT_EVERY 256

void output_open(struct output *output, size_t pipe_size, bool lend)
{
    if (is_pipe(STDOUT_FILENO)) {
        output->pipe_size = output->usual_size = grow_pipe(STDOUT_FILENO, pipe_size);
        output->lends = lend;
    }
}

size_t largest_pipe(size_t size)
{
    int ends[2];
    if (pipe(ends))
        return 0;
    size_t granted = grow_pipe(ends[1], size);
    close(ends[0]);
    close(ends[1]);
    return granted;
}

void output_adopt(struct output *output, struct setting setting)
{
    if (setting.pipe_mib != output->setting.pipe_mib && !output->closed) {
        output_audit(output);
        if (!output->setting.pipe_mib) /* the reader may have enlarged it */
            output->usual_size = require_pipe_size(STDOUT_FILENO, 0);
        size_t wanted = (size_t)setting.pipe_mib << 20;
        /* A refusal leaves the size as it is, which is read back. */
        fcntl(STDOUT_FILENO, F_SETPIPE_SZ,
              (int)(wanted > output->usual_size ? wanted : output->usual_size));
        output->pipe_size = require_pipe_size(STDOUT_FILENO, 0);
        output_audit(output);
    }
    output->setting = setting;
}

/* Waking from sleep takes longer than a quick reader does, so a wait begins by spinning. Returns
 * false once it has lasted too long for that. `*began` is 0 at the start of a wait. */
static bool spin_briefly(const struct output *output, uint64_t *began)
{
    uint64_t now = now_ns();
    *began = *began ? *began : now;
    if (now - *began > (output->setting.seat == SEAT_OWN ? SPIN_NS : SHARED_SPIN_NS))
        return false;
    bool eager = output->setting.wait == WAIT_EAGER && now - *began < EAGER_NS;
    if (!eager)
        sched_yield(); /* the reader may share this CPU */
    if (output->setting.seat == SEAT_OWN)
        spin_for(eager ? EAGER_BACKOFF_NS : BACKOFF_NS);
    return true;
}

/* Lends text by vmsplice, or with NULL for it, moves the text in `source`. Returns how much: less
 * than `length` only if the reader is gone or vmsplice forbidden. */
static size_t lend(struct output *output, const uint8_t *text, int source, size_t length)
{
    const unsigned flags = output->setting.wait == WAIT_SLEEP ? 0 : SPLICE_F_NONBLOCK;
    size_t done = 0;
    uint64_t full_since = 0;
    while (done < length && (output->lends || !text) && !output->closed) {
        ssize_t lent =
            text ? vmsplice(STDOUT_FILENO, &(struct iovec){(void *)(text + done), length - done}, 1,
                            flags)
                 : splice(source, NULL, STDOUT_FILENO, NULL, length - done, flags);
        if (lent >= 0) {
            done += (size_t)lent;
            output->sent += (size_t)lent;
            full_since = 0;
        } else if (errno == EPIPE) {
            output->closed = true;
        } else if (errno == EAGAIN) {
            if (!spin_briefly(output, &full_since))
                poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        } else if (text && output->may_decline && (errno == EPERM || errno == ENOSYS)) {
            fputs("fizzbuzz: vmsplice is refused here; using write instead\n", stderr);
            output->lends = false;
        } else if (errno != EINTR) {
            fail_splicing(text ? "vmsplice" : "splice");
        }
    }
    return done;
}

void output_send(struct output *output, const uint8_t *text, size_t length)
{
    size_t done = lend(output, text, -1, length);
    if (done == length || output->closed)
        return;
    if (write_all(STDOUT_FILENO, text + done, length - done))
        output->sent += length - done;
    else
        output->closed = true;
}

void output_splice(struct output *output, int source, size_t length)
{
    lend(output, NULL, source, length);
}

/* No event says "this much has been read", so a slow reader is polled, ever less often. */
static void nap(struct output *output, uint64_t ns)
{
    struct pollfd pipe = {.fd = STDOUT_FILENO};
    if (ppoll(&pipe, 1, &(struct timespec){.tv_nsec = ns < MAX_NAP_NS ? ns : MAX_NAP_NS}, NULL) > 0)
        output->closed = true;
}

bool output_reader_left(struct output *output)
{
    nap(output, 0);
    return output->closed;
}

void output_audit(struct output *output)
{
    int size = fcntl(STDOUT_FILENO, F_GETPIPE_SZ);
    if (size < 0)
        fail_errno("F_GETPIPE_SZ");
    if (output->reuses && output->on_trust && (size_t)size > output->most_held)
        fail("the pipe was enlarged in mid-stream, so unread text may have been overwritten; "
             "use --mode safe, or enlarge it before reading");
    output->most_held = (size_t)size > USUAL_PIPE_LIMIT ? (size_t)size : USUAL_PIPE_LIMIT;
    output->on_trust = 0;
}

/* Text has left once more than a pipeful was sent after it. Knowing that takes no system call,
 * whereas every question to the pipe waits for the reader to let go of its lock. */
static bool pushed_out(struct output *output, uint64_t position)
{
    if (output->sent < position + output->most_held)
        return false;
    if (!output->on_trust || output->on_trust == AUDIT_EVERY)
        output_audit(output);
    bool out = output->sent >= position + output->most_held;
    output->on_trust += out;
    return out;
}

bool output_has_left(struct output *output, uint64_t position, bool may_ask)
{
    if (output->taken >= position || pushed_out(output, position))
        return true;
    if (!may_ask)
        return false;
    int queued;
    if (ioctl(STDOUT_FILENO, FIONREAD, &queued))
        fail_errno("FIONREAD");
    output->taken = output->sent > (uint64_t)queued ? output->sent - (uint64_t)queued : 0;
    return output->taken >= position;
}

bool output_await(struct output *output, uint64_t position, bool briefly)
{
    for (uint64_t began = 0; !output_has_left(output, position, true);) {
        if (!spin_briefly(output, &began))
            nap(output, (now_ns() - began) / 4);
        if (output->closed || (briefly && now_ns() - began > BRIEF_NS))
            return false;
    }
    return true;
}
