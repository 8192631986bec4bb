/*
 * Follows every thread of the stages. Under the filter of calls.c a thread stops only at the calls
 * that matter. Without it, a thread stops at every call, but can be let go with no trace left.
 */
#include "watch.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/ptrace.h> /* it clashes with sys/ptrace.h if it comes first */

static struct task {
    struct task *next;
    pid_t tid;
    bool awaits_result;
    bool is_keepers; /* a stage that has yet to execute its program */
    struct call call;
    struct cut cut;
} * tasks;

static bool noting, tallying, filtered, leaving;

void watch_for(bool notes, bool tally)
{
    noting = notes;
    tallying = tally;
}

static struct task **place_of(pid_t tid)
{
    struct task **place = &tasks;
    while (*place && (*place)->tid != tid)
        place = &(*place)->next;
    return place;
}

static struct task *task_for(pid_t tid)
{
    struct task **place = place_of(tid);
    if (!*place && !(*place = calloc(1, sizeof(**place))))
        exit(1);
    (*place)->tid = tid;
    return *place;
}

bool is_watched(pid_t tid)
{
    return *place_of(tid);
}

void watch_end(pid_t tid)
{
    struct task **place = place_of(tid), *task = *place;
    if (task)
        *place = task->next;
    free(task);
}

/* Returns whether the stage must call watch_in_stage. */
bool watch_attach(pid_t stage, bool may_filter)
{
    long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
                   PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACESECCOMP |
                   PTRACE_O_EXITKILL;
    if (may_filter && !has_fence()) /* only a command's run can be found serial */
        options |= PTRACE_O_TRACEEXIT;
    if (ptrace(PTRACE_SEIZE, stage, 0, options)) {
        note("unseen", "ptrace is refused", "");
        tally_cut_short();
        rule_out_serial();
        return false;
    }
    task_for(stage)->is_keepers = true;
    chain_grows(0, stage);
    ptrace(PTRACE_INTERRUPT, stage, 0, 0);
    /* A kernel that has filters gets as far as reading this one. */
    filtered = may_filter && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) && errno == EFAULT;
    return filtered;
}

void watch_in_stage(void)
{
    if (!install_filter())
        _exit(127);
}

/* Each thread is detached at its next stop. Under the filter its calls would then fail. */
void let_go(void)
{
    if (filtered || leaving)
        return;
    leaving = true;
    rule_out_serial();
    if (tasks)
        tally_cut_short();
    for (struct task *task = tasks; task; task = task->next)
        ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
}

static enum next_step at_call(struct task *task)
{
    struct ptrace_syscall_info info;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), &info) < 0) {
        if (errno != ESRCH) {
            note("unseen", "Linux is older than 5.3", "");
            tally_cut_short();
        }
        return CARRY_ON;
    }
    if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
        if (task->awaits_result && noting)
            call_returned(task->tid, &task->call, info.exit.rval);
        return CARRY_ON;
    }
    note_call_for_signals(&task->cut, info.entry.nr);
    if (filtered && info.op == PTRACE_SYSCALL_INFO_ENTRY)
        return CARRY_ON; /* the filter's own stop follows, if the call matters */
    if (!is_native(info.arch)) {
        note("unseen", "it runs a program of another architecture", "");
        tally_cut_short();
        return CARRY_ON;
    }
    if (tallying && !task->is_keepers)
        tally_call(info.entry.nr);
    if (!noting && !may_be_hindered(info.entry.nr))
        return CARRY_ON;
    memcpy(task->call.args, info.entry.args, sizeof(task->call.args)); /* a filter's are the same */
    return call_entered(task->tid, info.entry.nr, &task->call);
}

bool watch_stop(pid_t tid, int status)
{
    struct task *task = task_for(tid);
    int event = status >> 16, number = WSTOPSIG(status), deliver = 0;
    unsigned long other = tid;
    if (event == PTRACE_EVENT_SECCOMP || number == (SIGTRAP | 0x80)) {
        enum next_step step = leaving ? CARRY_ON : at_call(task);
        if (step == END_ALL || (step == LET_GO && has_fence())) {
            kill(tid, SIGKILL); /* the kernel skips the call of a thread that is being killed */
            return false;
        }
        if (step == LET_GO)
            let_go();
        task->awaits_result = step == AWAIT_RESULT;
    } else if (event == PTRACE_EVENT_EXEC) {
        if (noting)
            note_image(tid);
        if (tallying && task->is_keepers)
            tally_call(SYS_execve);
        task->is_keepers = false;
        ptrace(PTRACE_GETEVENTMSG, tid, 0, &other);
        if ((pid_t)other != tid) { /* a thread that executes takes over its leader's id */
            task->awaits_result = false;
            watch_end(other);
        }
    } else if (event == PTRACE_EVENT_STOP) {
        if (number != SIGTRAP && !leaving) {
            ptrace(PTRACE_LISTEN, tid, 0, 0); /* job control stopped it, and must continue it */
            return true;
        }
    } else if (event == PTRACE_EVENT_EXIT) {
        chain_shrinks(tid);
    } else if (event) {
        if (!ptrace(PTRACE_GETEVENTMSG, tid, 0, &other))
            task_for(other);
        if (event == PTRACE_EVENT_CLONE)
            rule_out_serial();
        chain_grows(tid, other);
    } else {
        deliver = number;
    }
    if ((deliver || leaving) && !undo_interruption(tid, deliver, &task->cut))
        note("spoilt", "a signal cut one of its transfers short", "");
    if (leaving) {
        ptrace(PTRACE_DETACH, tid, 0, deliver);
        watch_end(tid);
    } else {
        bool stepping = !filtered || task->awaits_result || must_see_calls(&task->cut);
        ptrace(stepping ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, deliver);
    }
    return true;
}
