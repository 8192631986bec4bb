/* The hybrid for a kernel, which may not touch vector registers without saving them. */
#if defined(__SSE__) || defined(__ARM_NEON)
#error "compile this file with -mgeneral-regs-only"
#endif

#define WIDTH 8
#define TARGET
#include "loops.h"

#ifdef __x86_64__
#include "rep.h"

#define STRING_THRESHOLD 256 /* below it, starting rep movsb costs more than it saves */
#define MICROCODE_STRIDE 32

/*
 * Microcode falls back to narrow moves when the pointers look as if they overlap. AMD's compares
 * their low 12 bits, for a destination just ahead; Intel's their low 32, for one just behind.
 */
static inline bool suits_microcode(const void *dst, const void *src)
{
    uintptr_t ahead = (uintptr_t)dst - (uintptr_t)src;
    return (ahead - 1) % PAGE >= MICROCODE_STRIDE - 1 && (uint32_t)-ahead >= CACHE_LINE;
}
#endif

void *copy_hybrid_gpr(void *dst, const void *src, size_t size)
{
#ifdef __x86_64__
    if (size >= STRING_THRESHOLD && suits_microcode(dst, src)) {
        size_t lead = -(uintptr_t)dst % CACHE_LINE;
        move_short_8(dst, src, lead);
        void *to = (uint8_t *)dst + lead;
        const void *from = (const uint8_t *)src + lead;
        rep_movsb(&to, &from, size - lead);
        return dst;
    }
#endif
    return move_carefully_8(dst, src, size);
}
