/* A string instruction and nothing else, as a kernel's copy_to_user() is on most x86 CPUs. */
#include "copies.h"

#ifdef __x86_64__
#include "rep.h"

void *copy_rep_movsb(void *dst, const void *src, size_t size)
{
    void *next = dst;
    rep_movsb(&next, &src, size);
    return dst;
}

void *copy_rep_movsq(void *dst, const void *src, size_t size)
{
    void *next = dst;
    rep_movsq(&next, &src, size);
    return dst;
}
#endif
