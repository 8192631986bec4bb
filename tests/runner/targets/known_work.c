/* known-work marked|unmarked|overmarked: a sweep whose instructions can be counted by hand. */
#include "record.h"
#include "timed.h"

#include <stdlib.h>
#include <string.h>

static char from[1 << 20], to[1 << 20];

/* Two instructions a step, then one that copies 8 bytes for every 16 steps. */
static void work(uint64_t steps)
{
    uint64_t left = steps, words = steps / 16;
    char *source = from, *target = to;
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(left));
    __asm__ volatile("rep movsq" : "+S"(source), "+D"(target), "+c"(words) : : "memory");
}

int main(int argc, char **argv)
{
    (void)argc;
    records_to(atoi(getenv("BYTELAB_REPORT_FD")));
    work(2000000);
    for (uint64_t steps = 1000000; steps <= 2000000; steps *= 2) {
        struct record record = {.ops = 1, .ns = 1000};
        if (strcmp(argv[1], "unmarked")) {
            uint64_t start = timed_begin();
            work(steps);
            uint64_t ns = timed_end() - start;
            record.ns = strcmp(argv[1], "overmarked") ? ns : ns / 2;
        }
        point_int(&record, "steps", steps);
        record_emit(&record);
    }
    return 0;
}
