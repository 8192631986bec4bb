/* Command lines from a table, which also yields --help. Every program gets --report-fd. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Sizes separated by commas; an item may be a range, FIRST..LAST or FIRST..LAST/STEP. */
struct size_list {
    uint64_t *items;
    size_t count;
};

/* One option. Set exactly one of the pointers; what it points to holds the default. */
struct option_row {
    const char *name;
    const char *help;
    bool *flag;
    uint64_t *size; /* 4096, 0x20, 256K, 256KiB, 1m: units are powers of 1,024 */
    struct size_list *sizes;
    const char **text;
    int *choice;                /* becomes an index into `choices` */
    const char *const *choices; /* ends with NULL */
};

/* Exits 0 after --help and 2 on a mistake. `rows` ends with a row of zeros. */
void parse_options(int argc, char **argv, const char *summary, const struct option_row *rows);

/* `option` names the culprit in an error. */
uint64_t parse_size(const char *option, const char *text);
struct size_list parse_size_list(const char *option, const char *text);
