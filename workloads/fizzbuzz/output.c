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
#define EAGER_NS 20000 /* how long an eager wait keeps its CPU */
#define SPIN_NS 200000 /* a reader slower than this is waited for asleep */
#define MAX_NAP_NS 10000000
#define USUAL_PIPE_LIMIT (1 << 20) /* any reader may enlarge a pipe this far, at any time */
#define AUDIT_EVERY 256

void output_open(struct output *output, size_t pipe_size, bool lend)
{
    if (is_pipe(STDOUT_FILENO)) {
        output->pipe_size = grow_pipe(STDOUT_FILENO, pipe_size);
        output->lends = lend;
    }
}

bool output_closed(const struct output *output)
{
    return __atomic_load_n(&output->closed, __ATOMIC_RELAXED);
}

static void mark_closed(struct output *output)
{
    __atomic_store_n(&output->closed, true, __ATOMIC_RELAXED);
}

static void count_sent(struct output *output, size_t length)
{
    __atomic_store_n(&output->sent, output->sent + length, __ATOMIC_RELEASE);
}

/* Waking from sleep takes longer than a quick reader does, so a wait begins by spinning. Returns
 * false once it has lasted too long for that. `*began` is 0 at the start of a wait. */
static bool spin_briefly(uint64_t *began, enum wait wait)
{
    uint64_t now = now_ns();
    *began = *began ? *began : now;
    if (now - *began > SPIN_NS)
        return false;
    bool eager = wait == WAIT_EAGER && now - *began < EAGER_NS;
    if (!eager)
        sched_yield(); /* the reader may share this CPU */
    spin_for(eager ? EAGER_BACKOFF_NS : BACKOFF_NS);
    return true;
}

/* Returns how much was lent: less than `length` only if the reader is gone or vmsplice forbidden.
 */
static size_t lend(struct output *output, const uint8_t *text, size_t length, enum wait wait)
{
    size_t done = 0;
    uint64_t full_since = 0;
    while (done < length && output->lends && !output_closed(output)) {
        struct iovec rest = {(void *)(text + done), length - done};
        ssize_t lent =
            vmsplice(STDOUT_FILENO, &rest, 1, wait == WAIT_SLEEP ? 0 : SPLICE_F_NONBLOCK);
        if (lent >= 0) {
            done += (size_t)lent;
            count_sent(output, (size_t)lent);
            full_since = 0;
        } else if (errno == EPIPE) {
            mark_closed(output);
        } else if (errno == EAGAIN) {
            if (!spin_briefly(&full_since, wait))
                poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        } else if (output->may_decline && (errno == EPERM || errno == ENOSYS)) {
            fputs("fizzbuzz: vmsplice is refused here; using write instead\n", stderr);
            output->lends = false;
        } else if (errno != EINTR) {
            fail_splicing("vmsplice");
        }
    }
    return done;
}

void output_send(struct output *output, const uint8_t *text, size_t length, enum wait wait)
{
    size_t done = lend(output, text, length, wait);
    if (done == length || output_closed(output))
        return;
    if (write_all(STDOUT_FILENO, text + done, length - done))
        count_sent(output, length - done);
    else
        mark_closed(output);
}

/* `sent` is read first, so that a send in between can only make the answer too low. */
static uint64_t known_taken(const struct output *output)
{
    uint64_t sent = __atomic_load_n(&output->sent, __ATOMIC_ACQUIRE);
    int queued;
    if (ioctl(STDOUT_FILENO, FIONREAD, &queued))
        fail_errno("FIONREAD");
    return sent > (uint64_t)queued ? sent - (uint64_t)queued : 0;
}

/* No event says "this much has been read", so a slow reader is polled, ever less often. */
static void nap(struct output *output, uint64_t ns)
{
    struct pollfd pipe = {.fd = STDOUT_FILENO};
    if (ppoll(&pipe, 1, &(struct timespec){.tv_nsec = ns < MAX_NAP_NS ? ns : MAX_NAP_NS}, NULL) > 0)
        mark_closed(output);
}

void output_audit(struct drain *drain)
{
    int size = fcntl(STDOUT_FILENO, F_GETPIPE_SZ);
    if (size < 0)
        fail_errno("F_GETPIPE_SZ");
    if (drain->on_trust && (size_t)size > drain->most_held)
        fail("the pipe was enlarged in mid-stream, so unread text may have been overwritten; "
             "use --mode safe, or enlarge it before reading");
    drain->most_held = (size_t)size > USUAL_PIPE_LIMIT ? (size_t)size : USUAL_PIPE_LIMIT;
    drain->on_trust = 0;
}

/* Text has left once more than a pipeful was sent after it. Knowing that takes no system call,
 * whereas every question to the pipe waits for the reader to let go of its lock. */
static bool pushed_out(const struct output *output, struct drain *drain, uint64_t position)
{
    uint64_t sent = __atomic_load_n(&output->sent, __ATOMIC_ACQUIRE);
    if (sent < position + drain->most_held)
        return false;
    if (!drain->on_trust || drain->on_trust == AUDIT_EVERY)
        output_audit(drain);
    bool out = sent >= position + drain->most_held;
    drain->on_trust += out;
    return out;
}

void output_await(struct output *output, struct drain *drain, uint64_t position, enum wait wait)
{
    if (drain->taken >= position || pushed_out(output, drain, position))
        return;
    uint64_t began = 0;
    while ((drain->taken = known_taken(output)) < position && !output_closed(output))
        if (!spin_briefly(&began, wait))
            nap(output, (now_ns() - began) / 4);
}
