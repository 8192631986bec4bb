/*
 * How a program in a counted guest speaks to the counter (docs/counting.md). A mark is a no-op
 * whose displacement names it, so on a real CPU it does nothing.
 */
#pragma once

enum mark {
    MARK_BEGIN = 0x62790001, /* of a timed part */
    MARK_END,
    MARK_RECORD, /* the timed parts since the last such mark belong to one record */
    MARK_PROCESS_START,
    MARK_PROCESS_EXIT,
    MARK_PAUSE, /* nothing is counted from here to MARK_RESUME */
    MARK_RESUME,
    MARK_RUN = 0x627a0000, /* plus the number by which the guest's agent knows the next pipeline */
};

#ifdef __x86_64__
#define MARK(name) __asm__ volatile("nopl %c0(%%rax)" : : "i"(name) : "memory")
#else
#define MARK(name) ((void)(name))
#endif
