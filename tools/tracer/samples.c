/* One look at a thread in each sampling period. */
#include "clock.h"
#include "watch.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONG_IN_USER_NS 50000         /* from which a watched thread's own code is sampled too */
#define LONG_SLEEP_NS (4 * NS_PER_MS) /* beside which a sampling window costs little */
#define EARLY_PART 10                 /* a timeout is lengthened by at most one part in this */

/*
 * A thread that has gone from many calls to long waits is seldom sampled running, so its next
 * sampling window must begin in its sleep. That is done only in calls that are known to bear it. A
 * long timeout that would begin again is among them: once it is watched, no later signal can
 * lengthen it.
 */
static void rouse_for_window(struct thread *thread, const struct call *call,
                             const struct file *file, bool ran)
{
    unsigned shape = shape_of(call->number);
    thread->asleep_ns = ran ? now_ns() : thread->asleep_ns;
    uint64_t slept_ns = now_ns() - thread->asleep_ns;
    /* Only its result tells whether a poll between two bursts of calls was a nap. */
    bool lengthy = slept_ns >= LONG_SLEEP_NS + thread->window_late_ns / 4;
    if (thread->stop_due || thread->repair || !(lengthy || window_is_due(thread, now_ns())))
        return;
    bool transfer = shape & (READS | WRITES) && !file->character;
    bool harmless = shape & RESUMES || (ran && (transfer || shape & (TUNES | EPOLLS)));
    uint64_t late_ns = slept_ns < LONG_SLEEP_NS ? slept_ns : LONG_SLEEP_NS;
    uint64_t timeout_ns = harmless ? 0 : timeout_of(thread, call).ns;
    /* Another thread could take a signal that has woken this one: see signals.c. */
    bool exposed = (transfer || shape & EPOLLS) && !timeout_ns && has_siblings(thread);
    if (harmless || exposed || timeout_ns > late_ns * EARLY_PART) {
        interrupt(thread);
        thread->roused = thread->sampled = thread->stop_due;
    }
}

/* /proc says in which call a thread sleeps. */
static bool report_wait(struct thread *thread, uint64_t since_ns)
{
    char text[256] = "";
    struct call call = {0};
    if (pread(thread->syscall_fd, text, sizeof(text) - 1, 0) <= 0 || !strncmp(text, "running", 7))
        return false;
    sscanf(text, "%ld %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64, &call.number,
           &call.args[0], &call.args[1], &call.args[2], &call.args[3], &call.args[4]);
    if (call.number < 0 && !call.args[0]) /* it has ended, and waits for the other threads */
        return true;
    /* A stopped thread is in no call on AArch64, but it is in no page fault either. */
    if (call.number < 0 && tolower(read_stat(thread).state) == 't')
        return true;
    if (call.number == SYS_restart_syscall)
        call = thread->call;
    struct file file;
    describe_subject(thread->tid, &call, &file, false);
    /* A splice from a file that is in the page cache can only be waiting for its pipe. */
    if (call.number == SYS_splice && is_kind(&file, "file") &&
        read_io(thread).fetched_bytes == thread->io.fetched_bytes)
        describe_other_end(thread->tid, &call, &file, false);
    event_begin("Waiting", thread->tid);
    emit_name(call.number);
    emit_file("file", &file);
    event_int("ns", (int64_t)since_ns);
    event_end();

    uint64_t slices = read_clocks(thread->schedstat_fd).slices;
    bool ran = slices != thread->slept_slices;
    thread->slept_slices = slices;
    check_sleeper_send(thread, &file, ran);
    struct iovec known = thread->control;
    if (ran)
        note_control_buffer(thread, &call);
    if (!thread->control.iov_len) /* the call may have returned meanwhile, and cleared the size */
        thread->control = known;
    rouse_for_window(thread, &call, &file, ran);
    return true;
}

void sample_thread(struct thread *thread, uint64_t since_ns)
{
    if (thread->released)
        return;
    check_held_send(thread);
    earn_credit(thread, since_ns);
    if (thread->roused) /* a wait for storage goes on regardless */
        report_wait(thread, since_ns);
    if (!can_sample || !thread->started || thread->stop_due)
        return;
    bool running = thread->watched
                       ? !thread->in_call && now_ns() - thread->mark_ns > LONG_IN_USER_NS
                       : !report_wait(thread, since_ns);
    if (running && is_hidden(thread)) { /* a call that we cut could not be repaired */
        release(thread, "hidden");
    } else if (running && !thread->repair) {
        interrupt(thread);
        thread->sampled = thread->stop_due;
    }
}
