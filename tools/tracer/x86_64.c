/* Reads and sets the registers of a stopped thread on x86-64. */
#include "watch.h"

#include <sys/ptrace.h>

#ifdef __x86_64__

#define SYSCALL_LENGTH 2
#define USER_CS_64 0x33

bool read_place(const struct thread *thread, struct place *place)
{
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGS, thread->tid, 0, &regs))
        return false;
    *place = (struct place){
        .ip = regs.rip,
        .sp = regs.rsp,
        .bp = regs.rbp,
        .result = (int64_t)regs.rax,
        .call = {(long)regs.orig_rax, {regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9}},
        .foreign = regs.cs != USER_CS_64,
    };
    /* `syscall` leaves its return address in rcx. Once the kernel has set up a restart or a signal
     * handler, rip differs from that, and rax is no result. */
    place->returning = place->call.number >= 0 && !place->foreign && regs.rcx == regs.rip;
    return true;
}

static void write_registers(pid_t tid, uint64_t ip, const uint64_t *args, int64_t rax, long number)
{
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGS, tid, 0, &regs))
        return;
    regs.rip = ip;
    regs.rax = (uint64_t)rax;
    regs.orig_rax = (uint64_t)number;
    regs.rdi = args[0];
    regs.rsi = args[1];
    regs.rdx = args[2];
    regs.r10 = args[3];
    regs.r8 = args[4];
    regs.r9 = args[5];
    ptrace(PTRACE_SETREGS, tid, 0, &regs);
}

void set_next_call(const struct thread *thread, const struct place *place, const struct call *call)
{
    write_registers(thread->tid, place->ip - SYSCALL_LENGTH, call->args, call->number, -1);
}

void set_result(struct thread *thread, const struct place *place, int64_t result, bool final)
{
    write_registers(thread->tid, place->ip, place->call.args, result,
                    final ? -1 : place->call.number);
}

bool set_exec_again(const struct thread *thread, const char *path, size_t size)
{
    /* mov $59, %eax; syscall; mov $126, %edi; mov $231, %eax; syscall: execve, or else exit. */
    static const unsigned char code[EXEC_CODE_SIZE] =
        "\xb8\x3b\0\0\0\x0f\x05\xbf\x7e\0\0\0\xb8\xe7\0\0\0\x0f\x05";
    struct place place;
    uint64_t args[6] = {0};
    if (!stage_exec(thread, path, size, code, &place, args))
        return false;
    write_registers(thread->tid, place.ip, args, 0, -1);
    return true;
}

uint64_t signature_bits(pid_t tid)
{
    (void)tid;
    return 0;
}

#endif
