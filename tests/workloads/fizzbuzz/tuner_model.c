/*
 * Runs the tuner against a made-up machine, on which one setting is 10% faster than any other.
 * The machine drifts, each batch is noisy, and some stall. Prints, for each seed, whether that
 * setting won and how many milliseconds it took.
 */
#include "tuner.h"

#include <stdio.h>
#include <stdlib.h>

static double bytes_per_ns(struct setting setting)
{
    return 25 * (setting.blocks == 2 && setting.slots == 3 ? 1.1 : 1) *
           (setting.loop == LOOP_ADD && !setting.prefetch ? 1.1 : 1) *
           (setting.wait == WAIT_SLEEP ? 1.1 : 1);
}

int main(void)
{
    struct choices choices = {.forced = {OPEN, OPEN, OPEN, OPEN, OPEN, OPEN},
                              .isa = ISA_PORTABLE,
                              .recycling = RECYCLE_WHEN_TAKEN};
    for (int seed = 0; seed < 100; seed++) {
        srand48(seed);
        struct tuner tuner = {0};
        struct progress now = {0};
        double drift = 0.005 * (2 * drand48() - 1); /* each millisecond */
        for (tuner_start(&tuner, &choices, 1, 120000000, now); tuner.running;
             tuner_observe(&tuner, now)) {
            uint64_t bytes = 90000 * (uint64_t)tuner.setting.blocks;
            double ns = bytes / bytes_per_ns(tuner.setting) * (0.8 + 0.4 * drand48());
            ns *= 1 + drift * now.ns / 1e6;
            now.ns += (uint64_t)ns + (drand48() < ns / 10e6 ? 500000 : 0);
            now.bytes += bytes;
        }
        printf("%d %.1f\n", bytes_per_ns(tuner.setting) > 33, now.ns / 1e6);
    }
    return 0;
}
