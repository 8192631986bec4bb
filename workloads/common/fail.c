#include "fail.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static __attribute__((noreturn)) void leave(int status, const char *cause, const char *format,
                                            va_list args)
{
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, args);
    fprintf(stderr, "%s%s\n", cause ? ": " : "", cause ? cause : "");
    exit(status);
}

void fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    leave(1, NULL, format, args);
}

void fail_errno(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    leave(1, strerror(errno), format, args);
}

void fail_usage(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    leave(2, NULL, format, args);
}

void skip(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    leave(77, NULL, format, args);
}
