/* The hybrid for a kernel, which may not touch vector registers without saving them. */
#pragma GCC target("general-regs-only")
#define WIDTH 8
#define TARGET
#include "loops.h"

#ifdef __x86_64__
#include "rep.h"

#define STRING_THRESHOLD 512 /* below it, starting rep movsb costs more than it saves */
#define LINE 64

/* Microcode moves whole lines, unless the two pointers look as if they might overlap. */
static inline int suits_microcode(const void *dst, const void *src)
{
    size_t distance = ((uintptr_t)dst - (uintptr_t)src) % PAGE;
    return !distance || (distance >= LINE && distance <= PAGE - LINE);
}
#endif

void *copy_hybrid_gpr(void *dst, const void *src, size_t size)
{
#ifdef __x86_64__
    if (size >= STRING_THRESHOLD && suits_microcode(dst, src)) {
        size_t lead = -(uintptr_t)dst % LINE;
        move_short_8(dst, src, lead);
        void *to = (uint8_t *)dst + lead;
        const void *from = (const uint8_t *)src + lead;
        rep_movsb(&to, &from, size - lead);
        return dst;
    }
#endif
    move_unaliased_8(dst, src, size);
    return dst;
}
