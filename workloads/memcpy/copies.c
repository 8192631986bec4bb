#include "copies.h"

#include "fail.h"
#include "hybrid.h"
#include "options.h"

#include <string.h>

#ifdef __x86_64__
#define ON_X86(function) function
#define HAS(feature) __builtin_cpu_supports(feature)
#else
#define ON_X86(function) NULL
#define HAS(feature) false
#endif

enum need { ANY_CPU, X86_64, AVX2, AVX512 };
static const char *const need_names[] = {"", "x86-64", "AVX2", "AVX-512"};

static const struct {
    const char *name;
    copy_function *function;
    enum need need;
} copies[] = {
    {"libc", memcpy, ANY_CPU},
    {"rep-movsb", ON_X86(copy_rep_movsb), X86_64},
    {"rep-movsq", ON_X86(copy_rep_movsq), X86_64},
    {"serenity-current", ON_X86(copy_serenity_current), X86_64},
    {"serenity-align", ON_X86(copy_serenity_align), X86_64},
    {"serenity-shift", copy_serenity_shift, ANY_CPU},
    {"serenity-threshold", ON_X86(copy_serenity_threshold), X86_64},
    {"sse2", copy_forward_16, X86_64},
    {"avx2", ON_X86(copy_forward_32), AVX2},
    {"avx512", ON_X86(copy_forward_64), AVX512},
    {"stream", ON_X86(copy_stream), X86_64},
    {"hybrid", NULL, ANY_CPU}, /* known once it is calibrated */
    {"hybrid-gpr", copy_hybrid_gpr, ANY_CPU},
};

const char *const *copy_names(void)
{
    static const char *names[COUNT_OF(copies) + 1];
    for (size_t row = 0; row < COUNT_OF(copies); row++)
        names[row] = copies[row].name;
    return names;
}

copy_function *require_copy(const char *name)
{
    const bool met[] = {
        [ANY_CPU] = true, [X86_64] = HAS("sse2"), [AVX2] = HAS("avx2"), [AVX512] = HAS("avx512f")};
    for (size_t row = 0; row < COUNT_OF(copies); row++) {
        if (strcmp(copies[row].name, name))
            continue;
        if (!met[copies[row].need])
            skip("%s needs a CPU with %s", name, need_names[copies[row].need]);
        return copies[row].function ? copies[row].function : calibrated_hybrid();
    }
    fail_usage("there is no copy called '%s'; see --help", name);
}
