/* On a CPU whose registers are not known, no call is repaired and no stack is read. */
#include "watch.h"

#if !defined(__x86_64__) && !defined(__aarch64__)

#pragma GCC diagnostic ignored "-Wunused-parameter"

bool read_place(const struct thread *thread, struct place *place)
{
    return false;
}

void set_next_call(const struct thread *thread, const struct place *place, const struct call *call)
{
}

void set_result(struct thread *thread, const struct place *place, int64_t result, bool final)
{
}

bool set_exec_again(const struct thread *thread, const char *path, size_t size)
{
    return false;
}

uint64_t signature_bits(pid_t tid)
{
    return 0;
}

#endif
