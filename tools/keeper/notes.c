/* Writes each distinct note once, up to a limit that bounds the lab's memory. */
#include "watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 1 << 20, MAX_NOTES = SLOTS / 2, MAX_BYTES = 48 << 20 };

unsigned long notes_made;
static FILE *out;
static uint64_t *hashes;
static size_t bytes;

void notes_to(int fd)
{
    out = fdopen(fd, "w");
    hashes = calloc(SLOTS, sizeof(*hashes));
    if (!out || !hashes)
        exit(1);
}

static uint64_t hash_of(const char *const fields[3])
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (int i = 0; i < 3; i++)
        for (size_t at = 0, size = strlen(fields[i]); at <= size; at++)
            hash = (hash ^ (unsigned char)fields[i][at]) * 0x100000001b3;
    return hash | 1;
}

static uint64_t *slot_for(uint64_t hash)
{
    size_t at = (hash >> 20) % SLOTS;
    while (hashes[at] && hashes[at] != hash)
        at = (at + 1) % SLOTS;
    return &hashes[at];
}

static void write_once(const char *const fields[3])
{
    uint64_t hash = hash_of(fields), *slot = slot_for(hash);
    if (*slot)
        return;
    *slot = hash;
    notes_made++;
    for (int i = 0; i < 3; i++)
        bytes += fwrite(fields[i], 1, strlen(fields[i]) + 1, out);
}

void note(const char *kind, const char *subject, const char *detail)
{
    if (!out) /* the run is only tallied */
        return;
    if ((notes_made < MAX_NOTES && bytes < MAX_BYTES) || !strcmp(kind, "fenced"))
        write_once((const char *[]){kind, subject, detail});
    else
        write_once((const char *[]){"unseen", "it uses too many files", ""});
}

bool was_noted(const char *kind, const char *subject)
{
    return *slot_for(hash_of((const char *[]){kind, subject, ""}));
}

void flush_notes(void)
{
    if (out)
        fflush(out);
}
