/* The signals that the command's threads get: which they ignore, and whom those may have woken. */
#include "clock.h"
#include "watch.h"

#include <signal.h>
#include <sys/ptrace.h>

#define BIT(number) (UINT64_C(1) << ((number)-1))
#define IGNORED_BY_DEFAULT (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGURG) | BIT(SIGWINCH))
#define PEEKED 32
#define WARY_NS (1000 * NS_PER_MS)

bool ignores(const struct thread *thread, int number)
{
    uint64_t ignored = read_status(thread->tid, "\nSigIgn:", 16);
    if (IGNORED_BY_DEFAULT & BIT(number))
        ignored |= ~read_status(thread->tid, "\nSigCgt:", 16);
    return ignored & BIT(number);
}

/* Makes the thread stop before it next runs its own code. */
void interrupt(struct thread *thread)
{
    thread->stop_due = thread->disturbed = !ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
}

/* For a while, the thread does not run free. */
void stay_watched(struct thread *thread)
{
    if (thread->watched_until_ns < now_ns() + WARY_NS)
        thread->watched_until_ns = now_ns() + WARY_NS;
}

static bool has_pending(pid_t tid, unsigned queue)
{
    static siginfo_t pending[PEEKED];
    struct __ptrace_peeksiginfo_args which = {.flags = queue, .nr = PEEKED};
    long count = ptrace(PTRACE_PEEKSIGINFO, tid, &which, pending);
    uint64_t blocked = 0;
    if (count > 0)
        ptrace(PTRACE_GETSIGMASK, tid, sizeof(blocked), &blocked);
    while (count-- > 0)
        if (!(blocked & BIT(pending[count].si_signo)))
            return true;
    return false;
}

/* At the end of a call: whether we or a signal may have woken the thread during it. */
bool was_disturbed(const struct thread *thread)
{
    if (thread->disturbed || has_pending(thread->tid, 0) ||
        has_pending(thread->tid, PTRACE_PEEKSIGINFO_SHARED))
        return true;
    siginfo_t taken; /* by another thread, whose stop we have yet to hear of */
    for (struct thread *other = threads; other; other = other->next)
        if (other != thread && other->pid == thread->pid &&
            !ptrace(PTRACE_GETSIGINFO, other->tid, 0, &taken) && taken.si_signo != SIGTRAP)
            return true;
    return false;
}

/*
 * A signal for a whole process wakes one thread, and another may take it first. The woken one then
 * has no stop at which its call could be repaired, unless it is watched or we give it one.
 */
static void stop_free_threads(pid_t pid, bool more_may_follow)
{
    for (struct thread *thread = threads; thread; thread = thread->next) {
        if (thread->pid != pid)
            continue;
        if (thread->started && !thread->watched && !thread->repair)
            interrupt(thread);
        thread->disturbed = true;
        if (more_may_follow)
            stay_watched(thread);
    }
}

bool has_siblings(const struct thread *thread)
{
    for (const struct thread *other = threads; other; other = other->next)
        if (other != thread && other->pid == thread->pid)
            return true;
    return false;
}

/* A parent gets SIGCHLD only when we reap its child, so its threads can be stopped beforehand. */
void expect_sigchld(pid_t child)
{
    const struct thread *parent = thread_find((pid_t)read_status(child, "\nPPid:", 10));
    if (parent && has_siblings(parent) && ignores(parent, SIGCHLD))
        stop_free_threads(parent->pid, false);
}

/* The thread has taken a signal that it ignores. */
void note_ignored(struct thread *thread, int number)
{
    siginfo_t info = {0};
    ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &info);
    if (number == SIGPIPE && info.si_pid == thread->pid) /* from its own write */
        return;
    if (info.si_code == SI_TKILL || !has_siblings(thread))
        return;
    bool expected = number == SIGCHLD && info.si_code >= CLD_EXITED && info.si_code <= CLD_DUMPED;
    stop_free_threads(thread->pid, !expected);
}
