/*
 * Runs one pipeline for the lab, times it, and ends everything that it started.
 *
 * As a subreaper it inherits every orphan, so no process escapes by setsid or a double fork, and
 * none of that needs root. As a small process it leaves the stages' peak memory their own: a child
 * of Python starts with Python's. Its stdin is a socket to the lab, and end of file there, which
 * even SIGKILL causes, ends the pipeline. After the order (order.h) it writes lines to the socket:
 *
 *     started PID...                        one for each stage; the first leads their group
 *     exit STAGE STATUS NS ERRNO            NS is 0 if it was killed here; ERRNO is that of exec
 *     continued                             a stage, or the keeper, had been stopped
 *     wrote                                 there were bytes in the pipe that it drains
 *     left NAME                             a process that outlived the stages
 *     calls NUMBER COUNT                    of one system call, in a tallied run
 *     tallied                               no call is missing from those counts
 *     serial                                a watched run had work for one CPU at a time
 *     stops COUNT                           those of its sleeps that being watched caused
 *     preemptions COUNT                     involuntary context switches
 *     counter VALUE ENABLED RUNNING ERRNO   of one hardware event (counters.h)
 *     done BEGAN USER_NS SYSTEM_NS PEAK_BYTES SLEEPS FAULTS
 *
 * An untimed run can be watched or tallied as well (watch.h).
 *
 * Times are on CLOCK_MONOTONIC. The lab builds it alone if need be, so it uses nothing in common/.
 */
#include "counters.h"
#include "order.h"
#include "watch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_CPUS = 8192, MAX_NAMED = 16, STOPS_AT_ONCE = 256, QUIET_MS = 100, SETTLE_MS = 2000 };

/* In memory that is shared with the stages until they exec. */
static struct child {
    pid_t pid;
    int error;
    long long began, ended;
    long peak_kib; /* of the largest process under it */
    int status;
    bool reaped, continued, filtered;
} * children;

static struct order order;
static int running, signals;
static bool continued, wrote, wanted = true;
static unsigned long all_stops;
static sigset_t inherited_mask;

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static bool is_traced(void)
{
    return order.notes >= 0 || order.tallied;
}

/* Moving to the first CPU before widening makes compared commands start on the same one. */
static bool place(char **cpus)
{
    cpu_set_t set[MAX_CPUS / CPU_SETSIZE] = {0};
    for (char **cpu = cpus; *cpu; cpu++) {
        CPU_SET_S(atoi(*cpu), sizeof(set), set);
        if ((cpu == cpus || !cpu[1]) && sched_setaffinity(0, sizeof(set), set))
            return false;
    }
    return true;
}

static void become(const struct stage *stage, struct child *child, pid_t group, int cue[2])
{
    setpgid(0, group);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
    for (int fd = 0; fd < 3; fd++)
        dup2(stage->standard[fd], fd);
    for (char **fd = stage->shared; *fd; fd++)
        fcntl(atoi(*fd), F_SETFD, 0);
    char **spare = stage->environment;
    while (*spare)
        spare++;
    *spare = counters_share();
    if (place(stage->cpus)) {
        if (is_traced()) { /* the cue closes once the keeper has attached */
            close(cue[1]);
            if (!read(cue[0], &(char){0}, 1) && child->filtered)
                watch_in_stage();
        }
        child->began = now();
        execvpe(stage->arguments[0], stage->arguments, stage->environment);
    }
    child->error = errno;
    _exit(127);
}

/* A run that is under the filter can never be let go, and most of its calls pass unseen. */
static bool can_filter(void)
{
    return !order.lasting && !order.tallied;
}

/* A last stage that is not to be counted is forked before the counters exist, and waits on this. */
static int uncounted_cue[2];

static pid_t fork_uncounted(void)
{
    int last = order.count - 1;
    if (!counters_leave_out(last))
        return 0;
    if (pipe2(uncounted_cue, O_CLOEXEC))
        exit(1);
    pid_t pid = fork();
    if (pid)
        return pid;
    close(uncounted_cue[1]);
    if (read(uncounted_cue[0], &(char){0}, 1) == 1)
        become(&order.stages[last], &children[last], children[0].pid, uncounted_cue);
    _exit(127);
}

static void start_stages(void)
{
    pid_t uncounted = fork_uncounted();
    counters_open();
    for (int i = 0; i < order.count; i++) {
        int cue[2];
        if (is_traced() && pipe2(cue, O_CLOEXEC))
            exit(1);
        pid_t group = children[0].pid * (i > 0), pid;
        if (uncounted && i == order.count - 1)
            pid = write(uncounted_cue[1], "", 1) == 1 ? uncounted : -1;
        else
            pid = fork();
        if (!pid)
            become(&order.stages[i], &children[i], group, cue);
        if (pid < 0) {
            children[i].error = errno;
            break;
        }
        setpgid(pid, group);
        children[i].pid = pid;
        running++;
        if (is_traced()) {
            children[i].filtered = watch_attach(pid, can_filter());
            close(cue[0]), close(cue[1]);
        }
    }
    printf("started");
    for (int i = 0; i < order.count; i++) {
        printf(" %d", children[i].pid);
        for (int fd = 0; fd < 3; fd++)
            close(order.stages[i].standard[fd]);
        for (char **fd = order.stages[i].shared; *fd; fd++)
            close(atoi(*fd));
    }
    printf("\n");
    if (order.announce)
        fflush(stdout);
}

/* Collects what has ended. Returns whether any child is left. */
static bool reap(bool killed)
{
    int status, stops = 0;
    pid_t pid;
    struct rusage usage;
    while ((pid = wait4(-1, &status, WNOHANG | WCONTINUED | __WALL, &usage)) > 0) {
        if (WIFSTOPPED(status)) { /* only a watched thread reports its stops */
            wanted &= watch_stop(pid, status);
            all_stops++;
            if (++stops < STOPS_AT_ONCE)
                continue;
            raise(SIGCHLD); /* the rest wait until the keeper has seen whether the lab hung up */
            return true;
        }
        if (!WIFCONTINUED(status))
            watch_end(pid);
        for (struct child *child = children; child < children + order.count; child++) {
            if (child->pid != pid || child->reaped)
                continue;
            if (WIFCONTINUED(status)) {
                child->continued = true;
                continue;
            }
            child->ended = killed ? 0 : now();
            child->status = status;
            child->peak_kib = usage.ru_maxrss;
            child->reaped = true;
            running--;
        }
    }
    return pid == 0;
}

/* Sleeps until something happens, such as the lab hanging up or a signal that says to end. */
static void sleep_for_event(int timeout_ms)
{
    static char thrown_away[1 << 16];
    struct pollfd fds[] = {{0, POLLIN, 0}, {signals, POLLIN, 0}, {order.drain, POLLIN, 0}};
    struct signalfd_siginfo event = {.ssi_signo = SIGCHLD};
    poll(fds, 3, timeout_ms);
    wrote |= fds[2].revents & POLLIN;
    if (fds[2].revents && read(order.drain, thrown_away, sizeof(thrown_away)) <= 0)
        order.drain = -1;
    if (fds[1].revents && read(signals, &event, sizeof(event)) < 0)
        wanted = false;
    continued |= event.ssi_signo == SIGCONT;
    wanted &= !fds[0].revents && (event.ssi_signo == SIGCHLD || event.ssi_signo == SIGCONT);
}

/* Without a filter every call costs two stops, which slows a bulk copy tenfold. */
static bool has_watched_enough(void)
{
    static unsigned asked;
    unsigned every = order.tallied ? 8 : 1024;
    return ++asked % every == 0 && clock() / (CLOCKS_PER_SEC / 1000) > order.watch_ms;
}

/*
 * A server that a watched set-up left behind may still be starting. It is watched until it does
 * nothing new, and then let go, since it will be timed. Returns whether any child is left.
 */
static bool see_servers_start(void)
{
    bool any_left = true;
    long long began = now(), last_note = began;
    while (wanted && any_left && now() - last_note < QUIET_MS * 1000000LL &&
           now() - began < SETTLE_MS * 1000000LL) {
        unsigned long before = notes_made;
        sleep_for_event(QUIET_MS / 4);
        any_left = reap(false);
        if (notes_made != before)
            last_note = now();
    }
    let_go();
    return any_left;
}

static void name_process(pid_t pid)
{
    char path[32], name[32] = "";
    snprintf(path, sizeof(path), "/proc/%d/comm", pid);
    int fd = open(path, O_RDONLY);
    if (read(fd, name, sizeof(name) - 1) > 0)
        printf("left %.*s\n", (int)strcspn(name, "\n"), name);
    close(fd);
}

/* Sends every child the signal, which may be 0. Returns how many took it. */
static int signal_children(int number, int to_name)
{
    int count = 0;
    DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        siginfo_t info;
        pid_t pid = atoi(entry->d_name);
        if (pid <= 0 || waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL))
            continue;
        if (to_name-- > 0)
            name_process(pid);
        count += !kill(pid, number);
    }
    if (proc)
        closedir(proc);
    return count;
}

/* Each child's death hands its own children to the keeper, so this goes on until none is left. */
static void end_everything(void)
{
    if (running)
        kill(-children[0].pid, SIGKILL);
    while (reap(true) && signal_children(SIGKILL, 0))
        usleep(200);
}

static long long nanoseconds(struct timeval time)
{
    return time.tv_sec * 1000000000LL + time.tv_usec * 1000LL;
}

static void report(void)
{
    flush_notes();
    long long began = now(), peak_kib = 0; /* the stages run at once, so their peaks add up */
    for (int i = 0; i < order.count; i++) {
        struct child *child = &children[i];
        printf("exit %d %d %lld %d\n", i, child->status, child->ended, child->error);
        continued |= child->continued;
        peak_kib += child->peak_kib;
        if (child->began && child->began < began)
            began = child->began;
    }
    if (continued)
        printf("continued\n");
    if (wrote)
        printf("wrote\n");
    if (was_serial())
        printf("serial\n");
    if (is_traced())
        printf("stops %lu\n", all_stops);
    report_tally();
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    if (usage.ru_maxrss > peak_kib) /* an orphan's */
        peak_kib = usage.ru_maxrss;
    printf("preemptions %ld\n", usage.ru_nivcsw);
    counters_report();
    printf("done %lld %lld %lld %lld %ld %ld\n", began, nanoseconds(usage.ru_utime),
           nanoseconds(usage.ru_stime), peak_kib * 1024, usage.ru_nvcsw,
           usage.ru_minflt + usage.ru_majflt);
    fflush(stdout);
}

/* The arguments are the descriptors that it was given, which no stage inherits unless told to. */
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        fcntl(atoi(argv[i]), F_SETFD, FD_CLOEXEC);
    order = read_order();
    children = mmap(NULL, order.count * sizeof(*children), PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    sigset_t awaited;
    sigemptyset(&awaited);
    const int numbers[] = {SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGPIPE};
    for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
        sigaddset(&awaited, numbers[i]);
    signal(SIGCHLD, SIG_DFL); /* if ignored, children would vanish without a status */
    sigprocmask(SIG_BLOCK, &awaited, &inherited_mask);
    signals = signalfd(-1, &awaited, SFD_CLOEXEC);
    if (children == MAP_FAILED || signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1))
        return 1;

    if (order.notes >= 0)
        notes_to(order.notes);
    watch_for(order.notes >= 0, order.tallied);
    fence_in(order.fence);
    start_stages();
    bool any_left = false;
    while (running && wanted) {
        sleep_for_event(-1);
        any_left = reap(false);
        if (is_traced() && !can_filter() && has_watched_enough()) {
            note("unseen", "it makes too many system calls", "");
            let_go();
        }
    }
    if (order.drain >= 0 && is_traced()) /* its last bytes may have come between two stops */
        sleep_for_event(0);
    if (any_left && order.lasting && order.notes >= 0)
        any_left = see_servers_start();
    if (running)
        tally_cut_short();
    if (any_left && !running)
        signal_children(0, MAX_NAMED);
    if (!order.lasting || !wanted)
        end_everything();
    report();
    while (order.lasting && wanted && reap(false))
        sleep_for_event(-1);
    if (order.lasting)
        end_everything();
    return 0;
}
