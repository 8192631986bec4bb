#include "isa.h"

#include "fail.h"

const char *const isa_names[] = {"auto", "portable", "avx2", "avx512", NULL};

struct loops choose_loops(int *isa)
{
    struct loops available[ISA_AVX512 + 1] = {[ISA_PORTABLE] = {add_portable, stamp_portable}};
#ifdef __x86_64__
    /* AVX2 cannot mask single bytes, and 64-byte loads of the pattern would all split a line. */
    if (__builtin_cpu_supports("avx2"))
        available[ISA_AVX2] = (struct loops){add_avx2, stamp_portable};
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("avx512bw"))
        available[ISA_AVX512] = (struct loops){add_avx2, stamp_avx512};
#endif
    if (*isa == ISA_AUTO)
        for (*isa = ISA_AVX512; !available[*isa].add;)
            --*isa;
    if (!available[*isa].add)
        skip("this CPU has no %s; use --isa auto", isa_names[*isa]);
    return available[*isa];
}
