/* Reads and sets the registers of a stopped thread on AArch64. */
#include "watch.h"

#ifdef __aarch64__

#include "../keeper/aarch64.h"

#include <string.h>

#define ARGUMENTS_SIZE sizeof(((struct call *)0)->args)

/* A stop that is not one of a call's own two. Whether it follows a call is told from the code. */
static void find_call(const struct thread *thread, long number, struct place *place)
{
    /* A watched thread's call was dealt with at its exit. */
    bool unseen = !thread->watched && !thread->settled;
    if (is_svc(thread->tid, place->ip)) { /* it begins again, or has yet to begin */
        place->ip += SVC_LENGTH;
        place->result = -FIRST_RESTART_ERROR;
        place->returning = unseen;
    } else if (is_svc(thread->tid, place->ip - SVC_LENGTH)) {
        place->returning = unseen && get_first_argument(thread->tid, &place->call.args[0]);
    } else {
        return;
    }
    place->call.number = number;
}

bool read_place(const struct thread *thread, struct place *place)
{
    struct user_regs_struct regs = {0};
    size_t size = get_registers(thread->tid, NT_PRSTATUS, &regs, sizeof(regs));
    if (size != sizeof(regs)) {
        *place = (struct place){.call.number = NO_CALL, .foreign = true};
        return size;
    }
    *place = (struct place){
        .ip = regs.pc,
        .sp = regs.sp,
        .bp = regs.regs[29],
        .lr = regs.regs[30],
        .result = (int64_t)regs.regs[0],
        .call.number = get_call(thread->tid),
    };
    memcpy(place->call.args, regs.regs, ARGUMENTS_SIZE);
    place->returning = place->call.number != NO_CALL;
    if (place->returning)
        place->call.args[0] = thread->first_argument;
    else
        find_call(thread, (int)regs.regs[8], place);
    return true;
}

static void write_registers(pid_t tid, uint64_t ip, const struct call *call, uint64_t x0)
{
    struct user_regs_struct regs;
    if (get_registers(tid, NT_PRSTATUS, &regs, sizeof(regs)) != sizeof(regs))
        return;
    memcpy(regs.regs, call->args, ARGUMENTS_SIZE);
    regs.regs[0] = x0;
    regs.regs[8] = (uint64_t)call->number;
    regs.pc = ip;
    set_registers(tid, NT_PRSTATUS, &regs, sizeof(regs));
}

void set_next_call(const struct thread *thread, const struct place *place, const struct call *call)
{
    /* Only if the kernel itself restarts a call can a handler without SA_RESTART still end it. */
    struct place now;
    if (is_restart(place->result) && !memcmp(call, &place->call, sizeof(*call)) &&
        read_place(thread, &now) && is_restart(now.result))
        return;
    write_registers(thread->tid, place->ip - SVC_LENGTH, call, call->args[0]);
    set_call(thread->tid, NO_CALL);
}

void set_result(struct thread *thread, const struct place *place, int64_t result, bool final)
{
    const struct call *call = &place->call;
    if (is_restart(result) && get_call(thread->tid) == NO_CALL) /* too late for the kernel to see */
        write_registers(thread->tid, place->ip - SVC_LENGTH, call, call->args[0]);
    else
        write_registers(thread->tid, place->ip, call, (uint64_t)result);
    thread->settled |= final;
}

bool set_exec_again(const struct thread *thread, const char *path, size_t size)
{
    /* The execve that is under way has yet to put its result in x0. */
    static const uint32_t code[EXEC_CODE_SIZE / SVC_LENGTH] = {
        0xaa0303e0, 0xd2801ba8, SVC, /* mov x0, x3; mov x8, #221: execve */
        0xd2800fc0, 0xd2800bc8, SVC, /* mov x0, #126; mov x8, #94: or else exit */
    };
    struct place place;
    struct call call = {0};
    if (!stage_exec(thread, path, size, code, &place, call.args))
        return false;
    call.args[3] = call.args[0];
    write_registers(thread->tid, place.ip, &call, 0);
    return true;
}

uint64_t signature_bits(pid_t tid)
{
    struct {
        uint64_t data, code;
    } masks = {0};
    get_registers(tid, NT_ARM_PAC_MASK, &masks, sizeof(masks));
    return masks.code;
}

#endif
