/*
 * A watched thread is woken by the keeper's stops, and by signals that it would have ignored, such
 * as SIGCHLD. The call that it was in then fails with EINTR or returns short, as it would not have.
 */
#include "watch.h"

#ifdef __x86_64__

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

enum { ERESTARTNOHAND = 514 }; /* the kernel's own: begin again, unless a handler runs */

static bool is_ignored(pid_t tid, int number)
{
    char path[32], line[256];
    unsigned long long ignored = 0, caught = 0, bit = 1ULL << (number - 1);
    snprintf(path, sizeof(path), "/proc/%d/status", tid);
    FILE *status = fopen(path, "re");
    while (status && fgets(line, sizeof(line), status))
        if (sscanf(line, "SigIgn: %llx", &ignored) != 1)
            sscanf(line, "SigCgt: %llx", &caught);
    if (status)
        fclose(status);
    bool by_default = number == SIGCHLD || number == SIGURG || number == SIGWINCH;
    return ignored & bit || (by_default && !(caught & bit));
}

static bool may_be_short(const struct user_regs_struct *registers)
{
    long long result = registers->rax;
    switch (result > 0 ? (long long)registers->orig_rax : -1) {
    case SYS_write:
    case SYS_sendto:
        return registers->rax < registers->rdx;
    case SYS_sendfile:
        return registers->rax < registers->r10;
    case SYS_splice:
    case SYS_copy_file_range:
        return registers->rax < registers->r8;
    case SYS_writev:
    case SYS_sendmsg:
    case SYS_vmsplice:
        return true;
    }
    return false;
}

bool undo_interruption(pid_t tid, int number)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, 0, &registers) || (long long)registers.orig_rax < 0)
        return true;
    if ((long long)registers.rax == -EINTR && registers.orig_rax != SYS_close) {
        registers.rax = -ERESTARTNOHAND;
        ptrace(PTRACE_SETREGS, tid, 0, &registers);
    }
    return !(number && may_be_short(&registers) && is_ignored(tid, number));
}

#else

bool undo_interruption(pid_t tid, int number)
{
    (void)tid, (void)number;
    return true;
}

#endif
