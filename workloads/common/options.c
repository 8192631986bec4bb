#include "options.h"

#include "fail.h"
#include "record.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_LIST_ITEMS (1 << 20)

/* The power of two that a unit stands for, or -1. */
static int unit_shift(const char *unit)
{
    static const char prefixes[] = "kmgt";
    if (!*unit || !strcasecmp(unit, "b"))
        return 0;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    if (!prefix || (unit[1] && strcasecmp(unit + 1, "b") && strcasecmp(unit + 1, "ib")))
        return -1;
    return 10 * (int)(prefix - prefixes + 1);
}

uint64_t parse_size(const char *option, const char *text)
{
    char *unit;
    errno = 0;
    uint64_t value = strtoull(text, &unit, strncasecmp(text, "0x", 2) ? 10 : 16);
    int shift = unit_shift(unit + strspn(unit, " "));
    if (!isdigit((unsigned char)*text) || shift < 0)
        fail_usage("--%s: '%s' is not a size; write it like 4096, 0x20 or 256K", option, text);
    if (errno || value > UINT64_MAX >> shift)
        fail_usage("--%s: '%s' is too large", option, text);
    return value << shift;
}

static void append_range(struct size_list *list, const char *option, char *item)
{
    char *step_text = strchr(item, '/'), *last_text = strstr(item, "..");
    if (step_text)
        *step_text++ = '\0';
    if (last_text) {
        *last_text = '\0';
        last_text += 2;
    }
    uint64_t first = parse_size(option, item);
    uint64_t last = last_text ? parse_size(option, last_text) : first;
    uint64_t step = step_text ? parse_size(option, step_text) : 1;
    if (!step || last < first || (last - first) / step >= MAX_LIST_ITEMS - list->count)
        fail_usage("--%s: a range must rise, and a list holds at most %d items", option,
                   MAX_LIST_ITEMS);
    size_t added = (last - first) / step + 1;
    list->items = realloc(list->items, (list->count + added) * sizeof(*list->items));
    if (!list->items)
        fail_errno("realloc");
    for (size_t i = 0; i < added; i++)
        list->items[list->count++] = first + i * step;
}

struct size_list parse_size_list(const char *option, const char *text)
{
    struct size_list list = {0};
    char *copy = strdup(text), *rest = copy;
    if (!copy)
        fail_errno("strdup");
    while (rest)
        append_range(&list, option, strsep(&rest, ","));
    free(copy);
    return list;
}

static const char *value_name(const struct option_row *row)
{
    static char joined[512];
    if (!row->choices)
        return row->flag ? "" : row->size ? "N" : row->sizes ? "LIST" : "TEXT";
    size_t used = 0;
    for (int i = 0; row->choices[i] && used < sizeof(joined); i++)
        used += snprintf(joined + used, sizeof(joined) - used, i ? "|%s" : "%s", row->choices[i]);
    return joined;
}

static void print_help(const char *summary, const struct option_row *const tables[2])
{
    printf("Usage: %s [OPTIONS]\n\n%s\n\nOptions:\n", program_invocation_short_name, summary);
    for (int table = 0; table < 2; table++)
        for (const struct option_row *row = tables[table]; row->name; row++)
            printf("  --%s %s\n        %s\n", row->name, value_name(row), row->help);
}

static void store(const struct option_row *row, const char *value)
{
    if (row->size) {
        *row->size = parse_size(row->name, value);
    } else if (row->sizes) {
        *row->sizes = parse_size_list(row->name, value);
    } else if (row->text) {
        *row->text = value;
    } else {
        for (*row->choice = 0; row->choices[*row->choice]; ++*row->choice)
            if (!strcmp(row->choices[*row->choice], value))
                return;
        fail_usage("--%s: '%s' is not one of %s", row->name, value, value_name(row));
    }
}

static const struct option_row *find_row(const struct option_row *const tables[2], const char *word)
{
    size_t length = strcspn(word, "=");
    for (int table = 0; table < 2 && !strncmp(word, "--", 2); table++)
        for (const struct option_row *row = tables[table]; row->name; row++)
            if (strlen(row->name) == length - 2 && !strncmp(row->name, word + 2, length - 2))
                return row;
    fail_usage("unknown option '%s'; see --help", word);
}

void parse_options(int argc, char **argv, const char *summary, const struct option_row *rows)
{
    const char *report_fd = getenv("BYTELAB_REPORT_FD");
    const struct option_row shared[] = {
        {"report-fd", "where JSON records go (default: $BYTELAB_REPORT_FD, else stderr)",
         .text = &report_fd},
        {0},
    };
    const struct option_row *const tables[2] = {rows, shared};

    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) {
            print_help(summary, tables);
            exit(0);
        }
        const struct option_row *row = find_row(tables, argv[i]);
        const char *attached = strchr(argv[i], '=');
        if (row->flag && attached)
            fail_usage("--%s takes no value", row->name);
        else if (row->flag)
            *row->flag = true;
        else if (attached || i + 1 < argc)
            store(row, attached ? attached + 1 : argv[++i]);
        else
            fail_usage("--%s needs a value", row->name);
    }
    if (report_fd)
        records_to((int)parse_size("report-fd", report_fd));
}
