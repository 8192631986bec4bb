/* For a skip to name the setting behind a refusal, and a remedy that runs as it is printed. */
#pragma once

#include <stdio.h>

#define LOCK_MORE "run `sudo prlimit --pid $$ --memlock=unlimited`"

/* `name` is like "fs/pipe-max-size". A sysctl that this kernel lacks reads as 0. */
static inline long read_sysctl(const char *name)
{
    char path[128];
    long value = 0;
    snprintf(path, sizeof(path), "/proc/sys/%s", name);
    FILE *file = fopen(path, "re");
    if (file && fscanf(file, "%ld", &value) != 1)
        value = 0;
    if (file)
        fclose(file);
    return value;
}
