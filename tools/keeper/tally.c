/* Counts the system calls of a tallied run, by number. */
#include "watch.h"

#include <stdio.h>

enum { NUMBERS = 1024 }; /* Linux has fewer than half as many */

static unsigned long long counts[NUMBERS];
static bool begun, cut_short;

void tally_call(uint64_t number)
{
    begun = true;
    if (number < NUMBERS)
        counts[number]++;
}

void tally_cut_short(void)
{
    cut_short = true;
}

void report_tally(void)
{
    for (int number = 0; number < NUMBERS; number++)
        if (counts[number])
            printf("calls %d %llu\n", number, counts[number]);
    if (begun && !cut_short)
        printf("tallied\n");
}
