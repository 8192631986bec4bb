/*
 * The registers of a stopped AArch64 thread, for the keeper and for the tracer.
 *
 * A call's result overwrites its first argument, in x0. And before a stop for a signal or for
 * PTRACE_INTERRUPT, the kernel forgets that the thread was in a call. If that is to begin again, it
 * has by then put x0 back and pc on the svc. So only the code tells that such a stop follows a
 * call.
 */
#pragma once

#include <elf.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <linux/ptrace.h> /* it clashes with sys/ptrace.h if it comes first */

#define SVC 0xd4000001 /* svc #0 */
#define SVC_LENGTH 4
#define NO_CALL (-1)

/* Returns the size of the set, which is smaller for a 32-bit program, or 0. */
static inline size_t get_registers(pid_t tid, long set, void *into, size_t size)
{
    struct iovec buffer = {into, size};
    return ptrace(PTRACE_GETREGSET, tid, set, &buffer) ? 0 : buffer.iov_len;
}

static inline void set_registers(pid_t tid, long set, void *from, size_t size)
{
    ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){from, size});
}

/* The call that the kernel holds the thread to be in. */
static inline int get_call(pid_t tid)
{
    int number = NO_CALL;
    get_registers(tid, NT_ARM_SYSTEM_CALL, &number, sizeof(number));
    return number;
}

static inline void set_call(pid_t tid, int number)
{
    set_registers(tid, NT_ARM_SYSTEM_CALL, &number, sizeof(number));
}

static inline bool is_svc(pid_t tid, uint64_t address)
{
    return (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, address, 0) == SVC;
}

/*
 * Of a forgotten call. The kernel keeps a copy, and shows it at a stop whose siginfo is seccomp's.
 * /proc/PID/syscall would show it after set_call, but in newer kernels that overwrites the copy.
 */
static inline bool get_first_argument(pid_t tid, uint64_t *argument)
{
    siginfo_t own, seccomp = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    struct ptrace_syscall_info info = {0};
    if (ptrace(PTRACE_GETSIGINFO, tid, 0, &own) || ptrace(PTRACE_SETSIGINFO, tid, 0, &seccomp))
        return false;
    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(info), &info);
    ptrace(PTRACE_SETSIGINFO, tid, 0, &own);
    *argument = info.seccomp.args[0];
    return info.op == PTRACE_SYSCALL_INFO_SECCOMP;
}
