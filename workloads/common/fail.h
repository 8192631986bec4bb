/* The ways out of a workload. Each prints one line on stderr. */
#pragma once

#define FAIL_FORMAT __attribute__((noreturn, format(printf, 1, 2)))

/* Exit 1: the work went wrong. */
FAIL_FORMAT void fail(const char *format, ...);
/* Exit 1, naming the call and errno. */
FAIL_FORMAT void fail_errno(const char *format, ...);
/* Exit 2: the command line is wrong. */
FAIL_FORMAT void fail_usage(const char *format, ...);
/* Exit 77: this cannot run here. Give the reason and the remedy. */
FAIL_FORMAT void skip(const char *format, ...);
