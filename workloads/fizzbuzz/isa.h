/* Chooses the hot loops for this CPU, at run time. */
#pragma once

#include "add.h"
#include "stamp.h"

enum isa { ISA_AUTO, ISA_PORTABLE, ISA_AVX2, ISA_AVX512 };
extern const char *const isa_names[];

struct loops {
    add_function *add;
    stamp_function *stamp;
};

/* Replaces ISA_AUTO with the best that this CPU has. Skips if it lacks the one asked for. */
struct loops choose_loops(int *isa);
