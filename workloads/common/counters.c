#include "counters.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EMPTY_PARTS = 5 };

static int fds[MAX_COUNTERS], count = -1;
static struct counts at_begin, at_end, pending;
static uint64_t of_reading[MAX_COUNTERS];

static void find_counters(void)
{
    const char *text = getenv("BYTELAB_COUNTER_FDS");
    count = 0;
    for (int length; text && count < MAX_COUNTERS; text += length, count++)
        if (sscanf(text, "%d%n", &fds[count], &length) != 1)
            break;
}

/* A counter that cannot be read stays at 0, which the lab does not take for a count. */
static void read_all(struct counts *into)
{
    for (int i = 0; i < count; i++)
        if (read(fds[i], into->words[i], sizeof(into->words[i])) != sizeof(into->words[i]))
            memset(into->words[i], 0, sizeof(into->words[i]));
}

/* The readings around a part are partly counted with it. An empty part shows by how much. */
static void count_empty_parts(void)
{
    for (int part = 0; part < EMPTY_PARTS; part++) {
        read_all(&at_begin);
        read_all(&at_end);
        for (int i = 0; i < count; i++) {
            uint64_t counted = at_end.words[i][0] - at_begin.words[i][0];
            if (!part || counted < of_reading[i])
                of_reading[i] = counted;
        }
    }
}

void counters_begin(void)
{
    if (count < 0) {
        find_counters();
        count_empty_parts();
    }
    read_all(&at_begin);
}

void counters_end(uint64_t ns)
{
    if (count <= 0)
        return;
    read_all(&at_end);
    pending.parts++;
    pending.ns += ns;
    for (int i = 0; i < count; i++) {
        at_begin.words[i][0] += of_reading[i];
        for (int word = 0; word < COUNTER_WORDS; word++)
            if (at_end.words[i][word] > at_begin.words[i][word])
                pending.words[i][word] += at_end.words[i][word] - at_begin.words[i][word];
    }
}

void counters_take(struct counts *into)
{
    if (!pending.parts)
        return;
    into->parts += pending.parts;
    into->ns += pending.ns;
    for (int i = 0; i < count; i++)
        for (int word = 0; word < COUNTER_WORDS; word++)
            into->words[i][word] += pending.words[i][word];
    pending = (struct counts){0};
}

void counters_print(const struct counts *counts, FILE *out)
{
    if (!counts->parts)
        return;
    fprintf(out, "\"counters\":[%" PRIu64 ",%" PRIu64, counts->parts, counts->ns);
    for (int i = 0; i < count; i++)
        for (int word = 0; word < COUNTER_WORDS; word++)
            fprintf(out, ",%" PRIu64, counts->words[i][word]);
    fputs("],", out);
}
