/* Reads and sets the registers of a stopped thread. Only x86-64 is known. */
#include "watch.h"

#include <sys/ptrace.h>

#ifdef __x86_64__

#define SYSCALL_LENGTH 2
#define USER_CS_64 0x33

bool read_place(pid_t tid, struct place *place)
{
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGS, tid, 0, &regs))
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

/* The thread goes back to the instruction that made the call at `place`, and makes `call`. */
void set_next_call(pid_t tid, const struct place *place, const struct call *call)
{
    write_registers(tid, place->ip - SYSCALL_LENGTH, call->args, call->number, -1);
}

/* The call at `place` returns `result`. If that is final, later stops find no call to repair. */
void set_result(pid_t tid, const struct place *place, int64_t result, bool final)
{
    write_registers(tid, place->ip, place->call.args, result, final ? -1 : place->call.number);
}

/* A thread that has just been through execve calls it again, before any of the program runs. */
bool set_exec_again(pid_t tid, const char *path, size_t size)
{
    /* mov $59, %eax; syscall; mov $126, %edi; mov $231, %eax; syscall: execve, or else exit. */
    static const union {
        unsigned char bytes[24];
        long words[3];
    } code = {"\xb8\x3b\0\0\0\x0f\x05\xbf\x7e\0\0\0\xb8\xe7\0\0\0\x0f\x05"};
    struct place place;
    uint64_t argc;
    if (!read_place(tid, &place) || place.foreign || !read_memory(tid, place.sp, &argc, 8) ||
        !write_memory(tid, place.sp - size, path, size))
        return false;
    for (size_t i = 0; i < 3; i++)
        if (ptrace(PTRACE_POKETEXT, tid, place.ip + 8 * i, code.words[i]))
            return false;
    uint64_t args[6] = {place.sp - size, place.sp + 8, place.sp + 8 * (argc + 2)};
    write_registers(tid, place.ip, args, 0, -1);
    return true;
}

#else

#define UNUSED __attribute__((unused))

bool read_place(UNUSED pid_t tid, UNUSED struct place *place)
{
    return false;
}

void set_next_call(UNUSED pid_t tid, UNUSED const struct place *place,
                   UNUSED const struct call *call)
{
}

void set_result(UNUSED pid_t tid, UNUSED const struct place *place, UNUSED int64_t result,
                UNUSED bool final)
{
}

bool set_exec_again(UNUSED pid_t tid, UNUSED const char *path, UNUSED size_t size)
{
    return false;
}

#endif
