/* Does work whose amount is known beforehand, for `bytelab doctor --verify` to measure. */
#include "clock.h"
#include "fail.h"
#include "options.h"
#include "record.h"
#include "timed.h"
#include "turns.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define MOST_CPUS 8192

static uint64_t loops, side_loops, calls, sleep_ms, time_ms;
static const char *input, *output, *stage;

static const struct option_row options[] = {
    {"loops", "iterations of hot_loop in one operation", .size = &loops},
    {"side-loops", "iterations of side_loop in one operation", .size = &side_loops},
    {"calls", "calls of uname in one operation", .size = &calls},
    {"sleep", "milliseconds that one operation sleeps", .size = &sleep_ms},
    {"time", "repeat the operation for so many milliseconds (default: once)", .size = &time_ms},
    {"read", "a file to read first", .text = &input},
    {"write", "a file to write first", .text = &output},
    {"stage", "report where it ran, in facts that begin with this name", .text = &stage},
    {0},
};

/*
 * An iteration is three instructions, whatever the compiler. Each multiplication waits for the one
 * before, so the loop's speed depends neither on its address nor on any cache.
 */
static inline __attribute__((always_inline)) void multiply(uint64_t count, uint64_t factor)
{
    uint64_t product = factor;
    if (!count)
        return;
#if defined(__x86_64__)
    __asm__ volatile("1: imul %2, %1; dec %0; jnz 1b"
                     : "+&r"(count), "+&r"(product)
                     : "r"(factor)
                     : "cc");
#elif defined(__aarch64__)
    __asm__ volatile("1: mul %1, %1, %2; subs %0, %0, #1; b.ne 1b"
                     : "+&r"(count), "+&r"(product)
                     : "r"(factor)
                     : "cc");
#else
    skip("the loop of known length is written for x86-64 and AArch64 alone");
#endif
}

/* The factors differ, or the compiler could merge the two functions. */
__attribute__((noinline)) void hot_loop(uint64_t count)
{
    multiply(count, 0x9e3779b97f4a7c15);
}

__attribute__((noinline)) void side_loop(uint64_t count)
{
    multiply(count, 0xbf58476d1ce4e5b9);
}

static void operate(void)
{
    hot_loop(loops);
    side_loop(side_loops);
    struct utsname name;
    for (uint64_t call = 0; call < calls; call++)
        if (syscall(SYS_uname, &name))
            fail_errno("uname");
    struct timespec left = {sleep_ms / 1000, sleep_ms % 1000 * NS_PER_MS};
    while (sleep_ms && nanosleep(&left, &left))
        if (errno != EINTR)
            fail_errno("nanosleep");
}

static void use_files(void)
{
    char byte = 'x';
    if (input && read(open(input, O_RDONLY), &byte, 1) < 0)
        fail_errno("reading %s", input);
    if (output && write(open(output, O_WRONLY | O_CREAT, 0644), &byte, 1) < 0)
        fail_errno("writing %s", output);
}

static void stage_fact(struct record *record, const char *what, int value)
{
    char key[64];
    snprintf(key, sizeof(key), "%s_%s", stage, what);
    fact_int(record, key, (uint64_t)value);
}

static void report_place(int first_cpu)
{
    cpu_set_t allowed[MOST_CPUS / CPU_SETSIZE];
    int last_cpu = sched_getcpu();
    if (first_cpu < 0 || last_cpu < 0 || sched_getaffinity(0, sizeof(allowed), allowed))
        fail_errno("asking for its CPUs");
    struct record record = {0};
    stage_fact(&record, "began_on", first_cpu);
    stage_fact(&record, "ended_on", last_cpu);
    stage_fact(&record, "allowed", CPU_COUNT_S(sizeof(allowed), allowed));
    record_emit(&record);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Does a known amount of work.", options);
    int first_cpu = sched_getcpu();
    use_files();
    for (struct turn turn = {0}; turn_next(&turn, time_ms);) {
        for (uint64_t warm = now_ns() + turn.warm_ns; now_ns() < warm;)
            operate();
        struct record record = {.start_ns = timed_begin()};
        do {
            operate();
            record.ops++;
        } while (now_ns() < record.start_ns + turn.timed_ns);
        record.ns = timed_end() - record.start_ns + 1; /* a coarse clock may not have moved */
        if (records_wanted())
            record_emit(&record);
    }
    if (stage)
        report_place(first_cpu);
    return 0;
}
