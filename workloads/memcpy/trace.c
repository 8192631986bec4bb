#include "trace.h"

#include "fail.h"

#include <signal.h>
#include <string.h>
#include <ucontext.h>

const char *const rep_choices[] = {"either", "yes", "no", NULL};

#if defined(__x86_64__) && defined(__GLIBC__)
#define TRAP_FLAG 0x100
#define MAX_STEPS 128 /* a copy has chosen its path long before */

static volatile struct trace seen;
static volatile int steps_left;

static bool is_among(uint8_t byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

/* movups, movaps, movdqa, movdqu and their non-temporal forms, in opcode map 0F. */
static bool is_vector_move(uint8_t opcode)
{
    return is_among(opcode, "\x10\x11\x28\x29\x2b\x6f\x7f\xe7");
}

/* How wide a vector the instruction moves, or 0. `code` is past any prefixes. */
static unsigned bits_moved(const uint8_t *code)
{
    switch (code[0]) {
    case 0x0f: /* SSE */
        return is_vector_move(code[1]) ? 128 : 0;
    case 0xc5: /* two-byte VEX */
        return is_vector_move(code[2]) ? 128 << (code[1] >> 2 & 1) : 0;
    case 0xc4: /* three-byte VEX */
        return (code[1] & 0x1f) == 1 && is_vector_move(code[3]) ? 128 << (code[2] >> 2 & 1) : 0;
    case 0x62: /* EVEX */
        return (code[1] & 0x07) == 1 && is_vector_move(code[4]) ? 128 << (code[3] >> 5 & 3) : 0;
    default:
        return 0;
    }
}

static void on_step(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)registers[REG_RIP];
    bool repeated = false;
    for (; is_among(*code, "\x2e\x3e\x66\x67\xf2\xf3") || (*code & 0xf0) == 0x40; code++)
        repeated |= *code == 0xf3;
    if (steps_left > 0 && bits_moved(code) > seen.vector_bits)
        seen.vector_bits = bits_moved(code);
    if (steps_left > 0 && repeated && is_among(*code, "\xa4\xa5\xaa\xab")) /* movs or stos */
        seen.rep = true;
    /* A string instruction would trap once for every byte. */
    if (--steps_left > 0 && !seen.rep)
        registers[REG_EFL] |= TRAP_FLAG;
    else
        registers[REG_EFL] &= ~TRAP_FLAG;
}

static struct trace step_through(repeatable *work, const void *context)
{
    work(context, 1); /* so that the dynamic linker is not what gets traced */
    struct sigaction before, action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGTRAP, &action, &before))
        fail_errno("sigaction");
    seen = (struct trace){0};
    steps_left = MAX_STEPS;
    __asm__ volatile("int3" : : : "memory");
    work(context, 1);
    int steps = MAX_STEPS - steps_left;
    steps_left = 0;
    sigaction(SIGTRAP, &before, NULL);
    if (steps < 2)
        skip("single-stepping does not work here; run without a debugger or emulator");
    return seen;
}

void trace_calls(struct trace *trace, struct record *record, repeatable *work,
                 const void *vector_sized, const void *timed, struct expectation expected)
{
    if (!trace->taken)
        *trace = (struct trace){.vector_bits = step_through(work, vector_sized).vector_bits,
                                .rep = step_through(work, timed).rep,
                                .taken = true};
    unsigned bits = trace->vector_bits;
    bool rep = trace->rep;
    if (expected.bits && bits != expected.bits)
        skip(
            "%u-bit vectors ran, not %ju-bit ones: the CPU lacks them, or libc ignores the tunable",
            bits, (uintmax_t)expected.bits);
    if (expected.rep == (rep ? REP_NO : REP_YES))
        skip("%s string instruction ran: this libc ignores the tunable on this CPU",
             rep ? "a" : "no");
    fact_int(record, "vector_bits", bits);
    fact_int(record, "rep", rep);
}
#else
void trace_calls(struct trace *trace, struct record *record, repeatable *work,
                 const void *vector_sized, const void *timed, struct expectation expected)
{
    (void)trace, (void)record, (void)work, (void)vector_sized, (void)timed;
#ifdef __GLIBC__
    if (expected.bits || expected.rep != REP_EITHER)
        skip("these glibc tunables need a CPU with x86-64");
#else
    (void)expected;
    skip("this asks which instructions glibc chooses, and the program is built for another libc");
#endif
}
#endif
