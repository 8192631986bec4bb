/*
 * musl-gcc links a libgcc that was built for glibc. On AArch64 its atomics call glibc's private
 * name for getauxval, which older versions of musl lack.
 */
#include <sys/auxv.h>

#if defined(__aarch64__) && !defined(__GLIBC__)
__attribute__((weak)) unsigned long __getauxval(unsigned long type)
{
    return getauxval(type);
}
#endif
