/*
 * explain-watch EVENTS_FD sample|all COMMAND...: starts the command, and follows it until it has
 * ended. With `all`, it stops at every call. On SIGRTMIN it kills the command and all that it
 * traces: the lab has failed or is gone.
 */
#include "watch.h"
#include "clock.h"
#include "fail.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHORTEST_PERIOD_NS (1 * NS_PER_MS)
#define LONGEST_PERIOD_NS (10 * NS_PER_MS)
#define PERIODS_SO_FAR 500 /* the period grows with the run, so long runs are disturbed less */
#define SAMPLING_DUTY 20   /* looking at the threads takes at most one part in this of the time */
#define IDLE_CALLS 16
#define GRACE_NS                                                                                   \
    (2000 * NS_PER_MS) /* for which processes that outlive the command are followed                \
                        */

bool can_sample;
uint64_t period_ns = SHORTEST_PERIOD_NS;
static bool leaving;       /* everything has been released */
static uint64_t ended_ns;  /* when the command's own process did */
static uint64_t queued_ns; /* our own wait for a CPU, up to when no thread was known to need us */

static void become_command(int go, char **words, const sigset_t *mask)
{
    char byte;
    if (read(go, &byte, 1) != 1)
        _exit(1);
    /* These calls do nothing, so what they take is what a stop costs. */
    for (int i = 0; i < IDLE_CALLS; i++)
        syscall(SYS_getppid);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(words[0], words);
    fprintf(stderr, "%s: %s\n", words[0], strerror(errno));
    _exit(errno == ENOENT ? 127 : 126);
}

static pid_t start(char **words, const sigset_t *mask)
{
    int go[2];
    if (pipe2(go, O_CLOEXEC))
        fail_errno("pipe");
    pid_t pid = fork();
    if (pid < 0)
        fail_errno("fork");
    if (!pid) {
        close(go[1]);
        become_command(go[0], words, mask);
    }
    long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
                   PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    if (ptrace(PTRACE_SEIZE, pid, 0, options) || ptrace(PTRACE_INTERRUPT, pid, 0, 0)) {
        const char *reason = strerror(errno);
        event_begin("Refused", pid);
        event_text("reason", reason);
        event_end();
        exit(0);
    }
    event_begin("Ready", pid);
    event_end();
    events_flush();
    if (write(go[1], "", 1) != 1)
        fail_errno("write");
    close(go[0]);
    close(go[1]);
    return pid;
}

/* A pipe that the command closes must not stay open because we hold it too. */
static void drop_descriptors(int events)
{
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = atoi(entry->d_name);
        if (fd > STDERR_FILENO && fd != events && fd != dirfd(folder))
            close(fd);
    }
    if (folder)
        closedir(folder);
    int null = open("/dev/null", O_RDWR);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
}

/* Deals with one thread's change of state. 0 if there is none now, and -1 if no thread is left. */
static int handle_next(pid_t command, int own_schedstat)
{
    siginfo_t info = {0};
    /* A dead thread is reaped only after its totals have been read from /proc. */
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL))
        return -1;
    if (!info.si_pid)
        return 0;
    uint64_t late_ns = read_clocks(own_schedstat).queued_ns - queued_ns;
    queued_ns += late_ns;
    struct thread *thread = thread_find(info.si_pid);
    if (info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED) {
        if (!thread || thread->tid == thread->pid)
            expect_sigchld(info.si_pid);
        if (thread)
            handle_end(thread);
        thread = NULL;
    } else if (!thread) {
        thread = thread_add(info.si_pid);
        thread->released = leaving;
    }
    int status = 0;
    if (waitpid(info.si_pid, &status, __WALL | WNOHANG) <= 0)
        return 1;
    if (thread && WIFSTOPPED(status))
        handle_stop(thread, status, late_ns);
    else if (thread)
        handle_end(thread);
    resume_held_back();
    if (info.si_pid == command && !WIFSTOPPED(status) && !ended_ns) {
        ended_ns = now_ns();
        event_begin("Status", command);
        event_int("status", WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
        event_end();
    }
    return 1;
}

/* Returns when to sample next. The jitter keeps the samples out of step with the program's timers.
 */
static uint64_t sample_all(uint64_t began_ns)
{
    static uint64_t last_ns;
    uint64_t now = now_ns(), since_ns = now - (last_ns ?: began_ns);
    last_ns = now;
    for (struct thread *thread = threads; thread; thread = thread->next)
        sample_thread(thread, since_ns);
    period_ns = (now - began_ns) / PERIODS_SO_FAR;
    period_ns = period_ns < SHORTEST_PERIOD_NS ? SHORTEST_PERIOD_NS : period_ns;
    period_ns = period_ns > LONGEST_PERIOD_NS ? LONGEST_PERIOD_NS : period_ns;
    uint64_t pause_ns = (now_ns() - now) * SAMPLING_DUTY;
    pause_ns = pause_ns > LONGEST_PERIOD_NS ? LONGEST_PERIOD_NS : pause_ns;
    pause_ns = pause_ns < period_ns ? period_ns : pause_ns;
    return now_ns() + pause_ns / 2 + (uint64_t)random() % pause_ns;
}

/* Interrupts the repairs whose time is up. Returns when the next one's is, or else `next_ns`. */
static uint64_t enforce_timeouts(uint64_t next_ns)
{
    for (struct thread *thread = threads; thread; thread = thread->next) {
        uint64_t deadline_ns = thread->stop_due ? 0 : repair_deadline(thread);
        if (deadline_ns && repair_is_late(thread))
            interrupt(thread);
        else if (deadline_ns && deadline_ns < next_ns)
            next_ns = deadline_ns;
    }
    return next_ns;
}

/* A process in a session of its own is a daemon. Any other may yet finish the command's work. */
static bool only_daemons_are_left(void)
{
    if (!ended_ns)
        return false;
    for (struct thread *thread = threads; thread; thread = thread->next)
        if (getsid(thread->pid) == getsid(0))
            return now_ns() - ended_ns >= GRACE_NS;
    return true;
}

/* The lab gets its last event now, and need not wait for a daemon's call that is under repair. */
static void leave(void)
{
    leaving = true;
    prctl(PR_SET_PDEATHSIG, 0);
    for (struct thread *thread = threads; thread; thread = thread->next) {
        release(thread, "outlived");
        if (thread->watched && !thread->entered)
            interrupt(thread);
    }
    dup2(STDIN_FILENO, STDERR_FILENO);
    events_close();
}

static bool is_needed(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next)
        if (needs_tracer(thread))
            return true;
    return false;
}

static void kill_all(pid_t command)
{
    if (!ended_ns)
        kill(command, SIGKILL);
    for (struct thread *thread = threads; thread; thread = thread->next)
        kill(thread->pid, SIGKILL);
    /* A child that has only just been forked is not known yet, and shows itself by stopping. */
    int status;
    for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0;)
        if (WIFSTOPPED(status))
            kill(tid, SIGKILL);
}

static void follow(pid_t command, const sigset_t *awaited)
{
    int own_schedstat = open("/proc/self/schedstat", O_RDONLY), handled;
    uint64_t began_ns = now_ns(), due_ns = began_ns + period_ns;
    sigset_t others = *awaited;
    sigdelset(&others, SIGCHLD);
    while ((handled = handle_next(command, own_schedstat)) >= 0) {
        if (leaving && !handled && !is_needed())
            return;
        uint64_t now = now_ns();
        bool due = now >= due_ns;
        if (handled && now < due_ns + period_ns)
            continue;
        uint64_t wake_ns = enforce_timeouts(due_ns);
        struct timespec pause = {.tv_nsec = wake_ns > now ? (long)(wake_ns - now) : 0};
        if (!handled)
            queued_ns = read_clocks(own_schedstat).queued_ns;
        /* SIGCHLD would be taken before the lab's signals, for as long as threads keep stopping. */
        int number = due ? sigtimedwait(&others, NULL, &(struct timespec){0}) : 0;
        if (number <= 0)
            number = sigtimedwait(awaited, NULL, &pause);
        if (number == SIGRTMIN && !leaving) {
            kill_all(command);
            return;
        }
        if (number > 0 && number != SIGCHLD && !ended_ns)
            forward_signal(command, number);
        if (due && (number != SIGCHLD || now >= due_ns + period_ns)) {
            due_ns = sample_all(began_ns);
            if (!leaving && threads && only_daemons_are_left())
                leave();
        }
    }
}

int main(int argc, char **argv)
{
    if (argc < 4 || atoi(argv[1]) < 3)
        fail_usage(
            "usage: explain-watch EVENTS_FD sample|all COMMAND...; `bytelab explain` runs it");
    events_to(atoi(argv[1]));
    can_sample = !strcmp(argv[2], "sample");
    sigset_t awaited, original;
    sigfillset(&awaited); /* what is sent to the process group is meant for the command */
    sigprocmask(SIG_BLOCK, &awaited, &original);
    prctl(PR_SET_PDEATHSIG, SIGRTMIN);
    pid_t command = start(argv + 3, &original);

    signal(SIGCHLD, SIG_DFL);
    drop_descriptors(atoi(argv[1]));
    struct rlimit files; /* four descriptors for each thread */
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    follow(command, &awaited);
    return 0;
}
