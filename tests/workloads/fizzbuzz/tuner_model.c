/*
 * Runs the tuner against a made-up machine, on which one ring, one loop and one wait are each 10%
 * faster than any other. The machine drifts, each batch is noisy, and some stall.
 *
 * Arguments: the spare CPUs, a crew's speed over one thread's for each thread that it has, the most
 * threads that gain, and the largest pipe in MiB. Prints for each seed how much faster than plain
 * the winner is, its threads, its pipe, and how many milliseconds the choice took.
 */
#include "tuner.h"

#include <stdio.h>
#include <stdlib.h>

static double for_each_thread;
static int most_that_gain;

static double gain(struct setting setting)
{
    int excess = setting.threads > most_that_gain ? setting.threads - most_that_gain : 0;
    double crew = for_each_thread * (setting.threads - excess) / (1 + 0.2 * excess);
    bool best_ring = setting.threads > 1 ? setting.blocks == 6 : setting.blocks == 2;
    return (is_alone(setting) ? 1 : crew) * (best_ring ? 1.1 : 1) *
           (setting.loop == LOOP_ADD && !setting.prefetch ? 1.1 : 1) *
           (setting.wait == WAIT_SLEEP ? 1.1 : 1) * (setting.pipe_mib == 4 ? 1.3 : 1);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    for_each_thread = atof(argv[2]);
    most_that_gain = atoi(argv[3]);
    struct choices choices = {
        .forced = {.blocks = OPEN,
                   .slots = OPEN,
                   .renew = OPEN,
                   .loop = OPEN,
                   .prefetch = OPEN,
                   .wait = OPEN,
                   .route = OPEN,
                   .threads = OPEN,
                   .seat = OPEN},
        .isa = ISA_PORTABLE,
        .recycling = RECYCLE_WHEN_TAKEN,
        .room = SIZE_MAX,
        .largest_pipe = (size_t)atoi(argv[4]) << 20,
        .spare_cpus = atoi(argv[1]),
        .reader_shares_cpus = atoi(argv[1]) > 0,
    };
    for (int seed = 0; seed < 100; seed++) {
        srand48(seed);
        struct tuner tuner = {0};
        struct progress now = {0};
        double drift = 0.003 * (2 * drand48() - 1); /* each millisecond */
        for (tuner_start(&tuner, &choices, 250000000, now); tuner.running;
             tuner_observe(&tuner, now)) {
            uint64_t bytes = 90000 * (uint64_t)tuner.setting.blocks;
            double ns = bytes / (25 * gain(tuner.setting)) * (0.8 + 0.4 * drand48());
            ns *= 1 + drift * now.ns / 1e6;
            now.ns += (uint64_t)ns + (drand48() < ns / 10e6 ? 500000 : 0);
            now.bytes += bytes;
        }
        printf("%.2f %d %d %.1f\n", gain(tuner.setting), tuner.setting.threads,
               tuner.setting.pipe_mib, now.ns / 1e6);
    }
    return 0;
}
