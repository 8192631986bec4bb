/* The implementations of memcpy. Each takes any size and alignment; buffers must not overlap. */
#pragma once

#include <stddef.h>

/* The low 12 bits, by which a CPU matches a load with earlier stores. */
#define PAGE ((size_t)4096)
#define CACHE_LINE 64

typedef void *copy_function(void *dst, const void *src, size_t size);

/* Every name, ending with NULL. */
const char *const *copy_names(void);
/* Skips if this CPU lacks what the implementation needs. */
copy_function *require_copy(const char *name);

/* vectors.c */
copy_function copy_forward_16, copy_hybrid_16;
/* registers.c */
copy_function copy_hybrid_gpr;
/* serenity.c */
copy_function copy_serenity_shift;

#ifdef __x86_64__
/* vectors.c */
copy_function copy_forward_32, copy_hybrid_32, copy_forward_64, copy_hybrid_64, copy_stream,
    copy_rep_lines;
/* strings.c */
copy_function copy_rep_movsb, copy_rep_movsq;
/* serenity.c */
copy_function copy_serenity_current, copy_serenity_align, copy_serenity_threshold;
#endif
