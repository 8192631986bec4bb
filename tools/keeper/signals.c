/*
 * A watched thread is woken by the keeper's stops, and by signals that it would have ignored, such
 * as SIGCHLD. The call that it was in then fails with EINTR or returns short, as it would not have.
 */
#include "watch.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/user.h>

#if defined(__x86_64__) || defined(__aarch64__)

enum { ERESTARTNOHAND = 514 }; /* the kernel's own: begin again, unless a handler runs */

static enum { HANDLED, IGNORED, BY_DEFAULT } action_of(pid_t tid, int number)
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
    return caught & bit ? HANDLED : ignored & bit || by_default ? IGNORED : BY_DEFAULT;
}

/* `later` holds the call's third, fourth and fifth argument. */
static bool may_be_short(long call, long long result, const unsigned long long later[3])
{
    unsigned long long done = result;
    switch (result > 0 ? call : -1) {
    case SYS_write:
    case SYS_sendto:
        return done < later[0];
    case SYS_sendfile:
        return done < later[1];
    case SYS_splice:
    case SYS_copy_file_range:
        return done < later[2];
    case SYS_recvfrom:
        return done < later[0] && later[1] & MSG_WAITALL;
    case SYS_recvmsg:
        return later[0] & MSG_WAITALL;
    case SYS_writev:
    case SYS_sendmsg:
    case SYS_vmsplice:
        return true;
    }
    return false;
}

#endif

#if defined(__x86_64__)

bool undo_interruption(pid_t tid, int number, struct cut *cut)
{
    (void)cut;
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, 0, &registers) || (long long)registers.orig_rax < 0)
        return true;
    if ((long long)registers.rax == -EINTR && registers.orig_rax != SYS_close) {
        registers.rax = -ERESTARTNOHAND;
        ptrace(PTRACE_SETREGS, tid, 0, &registers);
    }
    unsigned long long later[] = {registers.rdx, registers.r10, registers.r8};
    return !(number && may_be_short(registers.orig_rax, registers.rax, later) &&
             action_of(tid, number) == IGNORED);
}

#elif defined(__aarch64__)

#include "aarch64.h"

enum { HANDLER_CALLS = 32, AT_EXIT = 1 /* in x7, at a call's own stops */ };

bool undo_interruption(pid_t tid, int number, struct cut *cut)
{
    struct user_regs_struct registers;
    unsigned long long *x = registers.regs;
    if (get_registers(tid, NT_PRSTATUS, &registers, sizeof(registers)) != sizeof(registers))
        return true;
    bool failed = (long long)x[0] == -EINTR && x[8] != SYS_close;
    if (get_call(tid) != NO_CALL) {
        if (failed && x[7] == AT_EXIT) {
            x[0] = -ERESTARTNOHAND;
            set_registers(tid, NT_PRSTATUS, &registers, sizeof(registers));
        }
        return true;
    }
    int action = number ? action_of(tid, number) : BY_DEFAULT;
    if (action == HANDLED) {
        if (cut->state == REWOUND) {
            x[0] = -EINTR;
            registers.pc += SVC_LENGTH;
            set_registers(tid, NT_PRSTATUS, &registers, sizeof(registers));
        }
        *cut = (struct cut){SETTLED, HANDLER_CALLS};
        return true;
    }
    if (cut->state != UNTOUCHED || !is_svc(tid, registers.pc - SVC_LENGTH))
        return true;
    if (!failed)
        return !(action == IGNORED && may_be_short((int)x[8], x[0], &x[2]));
    uint64_t argument;
    if (!get_first_argument(tid, &argument))
        return false;
    x[0] = argument;
    registers.pc -= SVC_LENGTH;
    set_registers(tid, NT_PRSTATUS, &registers, sizeof(registers));
    cut->state = REWOUND;
    return true;
}

#else

bool undo_interruption(pid_t tid, int number, struct cut *cut)
{
    (void)tid, (void)number, (void)cut;
    return true;
}

#endif

void note_call_for_signals(struct cut *cut, long number)
{
    cut->state = number == SYS_rt_sigreturn ? SETTLED : UNTOUCHED;
    cut->handler_calls -= cut->handler_calls > 0;
}

bool must_see_calls(const struct cut *cut)
{
    return cut->state != UNTOUCHED || cut->handler_calls;
}
