/*
 * Stopping a running thread acts on its call as a signal would: a write to a pipe or a read of
 * /dev/zero comes back short, and epoll_wait fails with EINTR. A program without signal handlers
 * need not expect either, so such a call is restarted, or finished by further calls, unseen by it.
 */
#include "watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#ifdef __x86_64__

#define ERESTARTNOHAND 514 /* the kernel's: restart, unless a signal handler runs first */
#define SYSCALL_LENGTH 2
#define USER_CS_64 0x33

struct repair {
    struct user_regs_struct original; /* its rax is the count so far */
    long number;                      /* of the call that moves one part */
    uint64_t flags;
    size_t next, count;
    struct iovec parts[MAX_PARTS];
};

static struct call call_in(const struct user_regs_struct *regs)
{
    return (struct call){(long)regs->orig_rax,
                         {regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9}};
}

bool read_place(pid_t tid, struct place *place)
{
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGS, tid, 0, &regs))
        return false;
    *place = (struct place){regs.rip,          regs.rsp,       regs.rbp,
                            (int64_t)regs.rax, call_in(&regs), regs.cs != USER_CS_64};
    return true;
}

/* The call that carries on where a short one ended, or -1 if being short is its normal way. */
static long continuation(pid_t tid, const struct call *call, uint64_t *flags)
{
    unsigned shape = shape_of(call->number);
    struct file file;
    *flags = call->args[shape & MESSAGE ? 2 : 3];
    if (call->number == SYS_getrandom)
        return SYS_getrandom;
    if (!(shape & (READS | WRITES)) || call->number == SYS_vmsplice)
        return -1;
    describe_fd(tid, (int)call->args[0], &file);
    if (!file.kind || !strcmp(file.kind, "file")) /* only a fatal signal cuts these short */
        return -1;
    if (call->number == SYS_sendto || call->number == SYS_sendmsg)
        return SYS_sendto;
    if (call->number == SYS_recvfrom || call->number == SYS_recvmsg) {
        bool stream = strstr(file.path, "TCP") || strstr(file.path, "STREAM");
        return stream && (*flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL ? SYS_recvfrom : -1;
    }
    return shape & WRITES ? SYS_write : !strcmp(file.kind, "device") ? SYS_read : -1;
}

/* Whether anything is left after `done` more bytes. */
static bool advance(struct repair *repair, uint64_t done)
{
    while (repair->next < repair->count && done >= repair->parts[repair->next].iov_len)
        done -= repair->parts[repair->next++].iov_len;
    if (repair->next == repair->count)
        return false;
    repair->parts[repair->next].iov_base = (char *)repair->parts[repair->next].iov_base + done;
    repair->parts[repair->next].iov_len -= done;
    return true;
}

static void issue_next(struct thread *thread)
{
    const struct repair *repair = thread->repair;
    struct iovec part = repair->parts[repair->next];
    struct user_regs_struct regs = repair->original;
    regs.rip -= SYSCALL_LENGTH;
    regs.rax = (uint64_t)repair->number;
    regs.orig_rax = (uint64_t)-1;
    if (repair->number == SYS_getrandom) {
        regs.rdi = (uint64_t)part.iov_base;
        regs.rsi = part.iov_len;
    } else {
        regs.rsi = (uint64_t)part.iov_base;
        regs.rdx = part.iov_len;
        regs.r10 = repair->flags;
        regs.r8 = regs.r9 = 0;
    }
    ptrace(PTRACE_SETREGS, thread->tid, 0, &regs);
}

/* At the end of a call that we may have interrupted. True if the call is not over after all. */
bool repair_begin(struct thread *thread)
{
    static struct repair plan;
    if (ptrace(PTRACE_GETREGS, thread->tid, 0, &plan.original))
        return false;
    struct call call = call_in(&plan.original);
    int64_t result = (int64_t)plan.original.rax;
    if (call.number < 0 || plan.original.cs != USER_CS_64)
        return false;
    if (result == -EINTR && call.number != SYS_close) {
        plan.original.rax = (uint64_t)-ERESTARTNOHAND;
        return !ptrace(PTRACE_SETREGS, thread->tid, 0, &plan.original);
    }
    plan.next = 0;
    plan.parts[0] = (struct iovec){(void *)call.args[0], call.args[1]};
    plan.count = call.number == SYS_getrandom ? 1 : parts_of(thread->tid, &call, plan.parts);
    if (result <= 0 || !advance(&plan, (uint64_t)result) ||
        (plan.number = continuation(thread->tid, &call, &plan.flags)) < 0 ||
        !(thread->repair = malloc(sizeof(plan))))
        return false;
    *thread->repair = plan;
    issue_next(thread);
    return true;
}

/* Returns from the original call with what has been moved so far. */
void repair_abandon(struct thread *thread)
{
    ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->repair->original);
    free(thread->repair);
    thread->repair = NULL;
}

/* At the end of one of our calls. When none is left to make, `result` becomes the whole count. */
bool repair_continue(struct thread *thread, int64_t *result)
{
    struct repair *repair = thread->repair;
    bool whole = *result > 0 && (uint64_t)*result == repair->parts[repair->next].iov_len;
    repair->original.rax += *result > 0 ? (uint64_t)*result : 0;
    if (whole && advance(repair, (uint64_t)*result)) {
        issue_next(thread);
        return true;
    }
    *result = (int64_t)repair->original.rax;
    repair_abandon(thread);
    return false;
}

#else /* threads are watched throughout, so nothing is ever interrupted */

#define UNUSED __attribute__((unused))

bool read_place(UNUSED pid_t tid, UNUSED struct place *place)
{
    return false;
}

bool repair_begin(UNUSED struct thread *thread)
{
    return false;
}

bool repair_continue(UNUSED struct thread *thread, UNUSED int64_t *result)
{
    return false;
}

void repair_abandon(UNUSED struct thread *thread)
{
}

#endif
