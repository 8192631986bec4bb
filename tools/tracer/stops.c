/* What happens at each stop of a thread, and when it is watched or left to run free. */
#include "clock.h"
#include "watch.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * Watching is paid for in credit, of which a call costs one and each sampling period brings one,
 * so a thread that makes few calls is watched throughout. A new program gets enough for its
 * start-up, where one-off calls such as F_SETPIPE_SZ are; that comes from a pool, lest a script
 * of many programs be watched from end to end.
 */
#define WINDOW_CALLS 24 /* in a sampling window; accounting/weights.py has it too */
#define PROGRAM_CREDIT 640
#define THREAD_CREDIT 128
#define POOL_CREDIT 12000
#define EXPLORING_CALLS 16  /* after naming a new path, a program is taken to be starting up */
#define EXPLORING_PRICE 0.2 /* of a call then */
#define WINDOW_DUTY 10
#define LONG_NAP_NS (10 * NS_PER_MS)

static double pool = POOL_CREDIT;

static struct clocks since_mark(struct thread *thread)
{
    struct clocks now = read_clocks(thread->schedstat_fd), then = thread->mark;
    if (now.slices < then.slices)
        return (struct clocks){0};
    thread->mark = now;
    return (struct clocks){now.cpu_ns - then.cpu_ns, now.queued_ns - then.queued_ns,
                           now.slices - then.slices};
}

static uint64_t wall_since_mark(struct thread *thread, uint64_t stopped_ns)
{
    uint64_t wall = stopped_ns - thread->mark_ns;
    thread->mark_ns = stopped_ns;
    return wall;
}

static void emit_span(const char *key, uint64_t wall_ns, uint64_t held_ns, struct clocks clocks)
{
    event_raw(",\"%s\":[%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]", key, wall_ns,
              held_ns, clocks.cpu_ns, clocks.queued_ns, clocks.slices);
}

static void begin_gap(struct thread *thread)
{
    thread->watched = false;
    thread->io = read_io(thread);
    thread->sampled_cpu_ns = thread->mark.cpu_ns;
    thread->relay.pieces = thread->relay.compared = 0;
}

static void end_gap(struct thread *thread, uint64_t stopped_ns)
{
    struct io_counts io = read_io(thread);
    event_begin("Gap", thread->tid);
    emit_span("span", wall_since_mark(thread, stopped_ns), thread->held_ns, since_mark(thread));
    event_int("reads", (int64_t)(io.reads - thread->io.reads));
    event_int("writes", (int64_t)(io.writes - thread->io.writes));
    event_int("read_bytes", (int64_t)(io.read_bytes - thread->io.read_bytes));
    event_int("written_bytes", (int64_t)(io.written_bytes - thread->io.written_bytes));
    event_end();
    thread->held_ns = 0;
    thread->watched = true;
    thread->window_late_ns = 0;
    thread->credit = WINDOW_CALLS;
}

static bool is_power_of_four(unsigned count)
{
    return !(count & (count - 1)) && count & 0x55555555;
}

/*
 * Stacks are dear, so only the 4th, 16th, 64th and so on of a kind of call get one, counted over
 * all files and for each. A large transfer, a long nap or a refused setting can be a finding alone.
 */
static bool wants_stack(const struct thread *thread, uint64_t ip, int64_t result, uint64_t wall_ns)
{
    unsigned shape = shape_of(thread->call.number);
    bool large = shape & (READS | WRITES) && result >= 32 << 10;
    bool lengthy = shape & RESUMES && wall_ns >= LONG_NAP_NS;
    bool refused = shape & TUNES && result < 0;
    uint64_t key[] = {(uint64_t)thread->pid, (uint64_t)thread->call.number, ip,
                      large ? (uint64_t)__builtin_clzll((uint64_t)result) : refused + 2u * lengthy};
    uint64_t hash = hash_bytes(0, key, sizeof(key));
    unsigned overall = count_sighting(hash);
    unsigned here = count_sighting(
        hash_bytes(hash + 1 + thread->file.inode, thread->path, strlen(thread->path)));
    return (is_power_of_four(overall) && (overall > 1 || large || lengthy || refused)) ||
           (is_power_of_four(here) && here > 4) || (here == 4 && overall < 256);
}

static void enter_call(struct thread *thread, const struct __ptrace_syscall_info *info,
                       uint64_t stopped_ns)
{
    thread->user_wall_ns = wall_since_mark(thread, stopped_ns);
    thread->user = since_mark(thread);
    thread->user_held_ns = thread->held_ns;
    thread->held_ns = 0;
    thread->in_call = true;
    thread->counted = repair_count(thread);
    if (info->entry.nr != SYS_restart_syscall) {
        thread->call.number = (long)info->entry.nr;
        memcpy(thread->call.args, info->entry.args, sizeof(thread->call.args));
    }
    call_entered(thread);
}

static void leave_call(struct thread *thread, int64_t result, uint64_t stopped_ns)
{
    unsigned shape = shape_of(thread->call.number);
    uint64_t wall_ns = wall_since_mark(thread, stopped_ns);
    struct place place;
    if (read_place(thread, &place) && wants_stack(thread, place.ip, result, wall_ns))
        emit_stack(thread, &place);
    event_begin("Call", thread->tid);
    emit_span("before", thread->user_wall_ns, thread->user_held_ns, thread->user);
    emit_span("span", wall_ns, thread->held_ns, since_mark(thread));
    emit_call_details(thread, result);
    event_end();
    if (shape & WRITES && result > 0)
        note_send(thread, (uint64_t)result);
    thread->in_call = false;
    thread->held_ns = 0;

    double price = thread->familiar < EXPLORING_CALLS ? EXPLORING_PRICE : 1;
    bool starting = thread->credit > WINDOW_CALLS;
    thread->credit -= starting ? price : 1;
    pool -= starting && pool > 0;
}

static bool may_run_free(struct thread *thread, uint64_t at_ns)
{
    if (!can_sample || thread->credit > 0 || thread->settled)
        return false;
    if (!thread->inspected && may_use_ptrace(thread))
        thread->watched_until_ns = UINT64_MAX;
    thread->inspected = true;
    return at_ns >= thread->watched_until_ns;
}

static void at_entry(struct thread *thread, const struct __ptrace_syscall_info *info,
                     uint64_t stopped_ns)
{
    thread->entered = true;
    thread->first_argument = info->entry.args[0];
    thread->settled = FORGETS_CALLS && info->entry.nr == SYS_rt_sigreturn;
    if (thread->released || (thread->repair && (thread->in_call || !thread->watched)))
        return;
    enter_call(thread, info, stopped_ns);
    release_at_call(thread);
}

/* False if the call goes on. Otherwise `result` is what the program gets. */
static bool settle_call(struct thread *thread, int64_t *result, uint64_t stopped_ns)
{
    struct place place;
    if (thread->repair)
        return !repair_continue(thread, result);
    if (!read_place(thread, &place))
        return true;
    *result = restore_error(thread, &place);
    uint64_t began_ns = thread->in_call ? thread->mark_ns + thread->held_ns : stopped_ns;
    bool failed = *result < 0 && *result != -EINTR && !is_restart(*result);
    return failed || !was_disturbed(thread) || !repair_begin(thread, &place, began_ns);
}

static void at_exit(struct thread *thread, int64_t result, uint64_t stopped_ns)
{
    thread->entered = false;
    if (!settle_call(thread, &result, stopped_ns))
        return;
    thread->disturbed = false;
    if (!thread->watched && !thread->released && stopped_ns < thread->watched_until_ns)
        end_gap(thread, stopped_ns);
    if (!thread->in_call)
        return;
    leave_call(thread, result > 0 ? result - thread->counted : result, stopped_ns);
    if (!thread->file.kind && is_hidden(thread))
        release(thread, "hidden");
    else if (!is_restart(result) && may_run_free(thread, stopped_ns))
        begin_gap(thread);
}

/* On a busy machine each stop waits for a CPU, so windows are spread further apart. */
bool window_is_due(const struct thread *thread, uint64_t at_ns)
{
    uint64_t gap_ns = WINDOW_CALLS * period_ns + WINDOW_DUTY * thread->window_late_ns;
    return !thread->watched && at_ns - thread->mark_ns >= gap_ns;
}

/* We stopped the thread to see where it was. */
static void take_sample(struct thread *thread, struct place place, uint64_t stopped_ns)
{
    if (thread->watched && place.call.number >= 0)
        return;
    uint64_t cpu_ns = read_clocks(thread->schedstat_fd).cpu_ns;
    if (place.call.number == SYS_restart_syscall)
        place.call = thread->call;
    if (place.call.number >= 0) {
        thread->call = place.call;
    } else {
        thread->samples++;
        if (!(thread->samples & (thread->samples - 1)))
            emit_stack(thread, &place);
    }
    struct file file;
    describe_subject(thread->tid, &place.call, &file, false);
    event_begin("Running", thread->tid);
    emit_name(place.call.number);
    emit_file("file", &file);
    event_int("ip", (int64_t)place.ip);
    if (place.call.number < 0)
        emit_code(thread->tid, place.ip);
    if (!thread->watched && !thread->roused && cpu_ns > thread->sampled_cpu_ns)
        event_int("cpu_ns", (int64_t)(cpu_ns - thread->sampled_cpu_ns));
    event_end();
    thread->sampled_cpu_ns = cpu_ns;
    if ((thread->roused && !thread->watched) || window_is_due(thread, stopped_ns))
        end_gap(thread, stopped_ns);
}

/* A stop that an untraced thread would not have had: ours, or for a signal that it ignores. */
static void at_disturbance(struct thread *thread, bool sampled, uint64_t stopped_ns)
{
    struct place place;
    if (thread->repair || !read_place(thread, &place))
        return;
    thread->disturbed = false;
    repair_begin(thread, &place, stopped_ns);
    if (thread->released)
        return;
    if (sampled)
        take_sample(thread, place, stopped_ns);
    if (is_hidden(thread))
        release(thread, "hidden");
    else if (!thread->watched && stopped_ns < thread->watched_until_ns)
        end_gap(thread, stopped_ns);
}

/* Returns the signal to deliver. */
static int at_signal(struct thread *thread, int number, uint64_t stopped_ns)
{
    if (number != thread->stray_signal && !ignores(thread, number)) {
        repair_abandon(thread);
        thread->settled = FORGETS_CALLS;
        if (FORGETS_CALLS && thread->credit < WINDOW_CALLS) /* to see the handler return */
            thread->credit = WINDOW_CALLS;
        return number;
    }
    if (number == thread->stray_signal)
        thread->stray_signal = 0;
    else
        note_ignored(thread, number);
    at_disturbance(thread, false, stopped_ns);
    return 0;
}

/* Job control cuts a call with or without us, so the SIGCONT that follows must repair nothing. */
static void at_group_stop(struct thread *thread)
{
    struct place place;
    repair_abandon(thread);
    if (read_place(thread, &place) && place.returning && !is_restart(place.result))
        set_result(thread, &place, place.result, true);
}

static void grant(struct thread *thread, double credit)
{
    thread->credit = pool > 0 ? credit : WINDOW_CALLS;
}

static void at_exec(struct thread *thread, uint64_t stopped_ns)
{
    char text[512], link[64];
    unsigned long former = 0;
    ptrace(PTRACE_GETEVENTMSG, thread->tid, 0, &former);
    struct thread *caller = thread_find((pid_t)former);
    if (caller && caller != thread) { /* it has taken over the number of its process's leader */
        handle_end(caller);
        thread->mark = read_clocks(thread->schedstat_fd);
        thread->io = read_io(thread);
        thread->in_call = false;
    }
    free(thread->repair); /* the leader's, which has died in it */
    thread->repair = NULL;
    if (thread->released)
        return;
    if (!thread->watched)
        end_gap(thread, stopped_ns);
    thread->inspected = false;
    thread->watched_until_ns = thread->kept_error.socket = 0;
    thread->relay = (struct relay){0};
    thread->samples = 0;
    grant(thread, PROGRAM_CREDIT);

    event_begin("Exec", thread->tid);
    read_proc(thread->tid, "comm", text, sizeof(text));
    text[strcspn(text, "\n")] = '\0';
    event_text("program", text);
    snprintf(link, sizeof(link), "/proc/%d/exe", thread->tid);
    ssize_t length = readlink(link, text, sizeof(text) - 1);
    text[length > 0 ? length : 0] = '\0';
    event_text("executable", text);
    event_end();
    release_at_exec(thread, text);
}

/* Detaching marks a signal as pending, so it would cut a call that is just being entered. */
static void resume(struct thread *thread, bool entering, bool group_stop, int deliver)
{
    if (thread->held_back)
        return;
    if (thread->wanted && !entering && repair_needs_tracer(thread))
        repair_abandon(thread);
    if (thread->released && !entering && !repair_needs_tracer(thread)) {
        if (!ptrace(PTRACE_DETACH, thread->tid, 0, deliver))
            thread_remove(thread);
    } else if (group_stop) {
        ptrace(PTRACE_LISTEN, thread->tid, 0, 0);
    } else {
        bool stepping = thread->watched || thread->repair;
        ptrace(stepping ? PTRACE_SYSCALL : PTRACE_CONT, thread->tid, 0, deliver);
    }
}

void handle_stop(struct thread *thread, int status, uint64_t late_ns)
{
    uint64_t stopped_ns = now_ns();
    int number = WSTOPSIG(status), event = status >> 16, deliver = 0;
    thread->held_ns += late_ns;
    thread->window_late_ns += thread->watched && thread->credit <= WINDOW_CALLS ? late_ns : 0;
    if (!thread->started) {
        thread->started = thread->watched = true;
        thread->mark_ns = stopped_ns;
        thread->mark = read_clocks(thread->schedstat_fd);
        grant(thread, THREAD_CREDIT);
    }
    struct __ptrace_syscall_info info = {0};
    if (number == (SIGTRAP | 0x80))
        ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof(info), &info);
    bool entering = info.op == PTRACE_SYSCALL_INFO_ENTRY, sampled = thread->sampled;
    bool group_stop = event == PTRACE_EVENT_STOP && number != SIGTRAP;
    if (entering) {
        thread->stray_signal = 0;
        at_entry(thread, &info, stopped_ns);
    } else {
        thread->stop_due = thread->sampled = false; /* any stop uses up a request for one */
    }
    if (info.op == PTRACE_SYSCALL_INFO_EXIT)
        at_exit(thread, info.exit.rval, stopped_ns);
    else if (event == PTRACE_EVENT_EXEC)
        at_exec(thread, stopped_ns);
    else if (group_stop)
        at_group_stop(thread);
    else if (event == PTRACE_EVENT_STOP)
        at_disturbance(thread, sampled, stopped_ns);
    else if (event == PTRACE_EVENT_FORK && !thread->watched && !thread->released)
        end_gap(thread, stopped_ns); /* it may be about to trace its child */
    else if (!event && number != (SIGTRAP | 0x80))
        deliver = at_signal(thread, number, stopped_ns);
    if (thread->settled && !thread->watched && !thread->released)
        end_gap(thread, stopped_ns);
    thread->roused = false;
    thread->held_ns += now_ns() - stopped_ns;
    resume(thread, entering, group_stop, deliver);
}

void report_end(struct thread *thread)
{
    bool watched = thread->watched;
    if (thread->started && !thread->watched) {
        end_gap(thread, now_ns());
    } else if (thread->started) {
        if (!thread->in_call) {
            struct __ptrace_syscall_info info = {.entry.nr = SYS_exit};
            enter_call(thread, &info, now_ns());
        }
        leave_call(thread, -FIRST_RESTART_ERROR, now_ns());
    }
    struct thread_stat stat = read_stat(thread);
    event_begin("Ended", thread->tid);
    event_int("faults", (int64_t)stat.faults);
    event_int("major_faults", (int64_t)stat.major_faults);
    event_int("system_ticks", (int64_t)stat.system_ticks);
    event_end();
    thread->watched = watched; /* which says how it was last resumed */
}

void handle_end(struct thread *thread)
{
    if (!thread->released)
        report_end(thread);
    thread_remove(thread);
}

void earn_credit(struct thread *thread, uint64_t since_ns)
{
    double earned = (double)since_ns / (double)period_ns;
    if (thread->credit < WINDOW_CALLS)
        thread->credit += earned < WINDOW_CALLS ? earned / 2 : WINDOW_CALLS;
    if (thread == threads && pool < POOL_CREDIT)
        pool += earned;
}
