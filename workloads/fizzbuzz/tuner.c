#include "tuner.h"

#include <stdlib.h>

#define WARM_NS 100000
#define TRIAL_NS 300000
#define ROUND_NS 6000000
#define FEWEST_PASSES 2
#define MOST_PASSES 8
#define RINGS_KEPT 3
#define LONGEST_CHARGE_NS 10000000 /* so that one stall does not use up the budget */

/* The upper median: noise mostly slows a trial. */
static double score(const struct entrant *entrant)
{
    return entrant->trial_count ? entrant->speeds[entrant->trial_count / 2] : 0;
}

static void add_speed(struct entrant *entrant, double speed)
{
    if (entrant->trial_count == MAX_TRIALS)
        return;
    size_t at = entrant->trial_count++;
    for (; at && entrant->speeds[at - 1] > speed; at--)
        entrant->speeds[at] = entrant->speeds[at - 1];
    entrant->speeds[at] = speed;
}

static int faster_first(const void *one, const void *other)
{
    return (score(one) < score(other)) - (score(one) > score(other));
}

static void enter(struct tuner *tuner, const struct candidates *list)
{
    tuner->count = list->count;
    for (size_t i = 0; i < list->count; i++)
        tuner->entrants[i] = (struct entrant){.setting = list->items[i]};
}

static void finish(struct tuner *tuner)
{
    tuner->setting = tuner->entrants[0].setting;
    tuner->running = false;
}

/* The entrants are in order, the fastest first. A stage with a single candidate is passed over. */
static void next_stage(struct tuner *tuner)
{
    do {
        struct candidates list = {0};
        if (tuner->stage == STAGE_WAITS) {
            finish(tuner);
            return;
        }
        if (tuner->stage++ == STAGE_RINGS)
            for (size_t i = 0; i < tuner->count && i < RINGS_KEPT; i++)
                list_loops(&list, tuner->choices, tuner->entrants[i].setting);
        else
            list_waits(&list, tuner->choices, tuner->entrants[0].setting);
        enter(tuner, &list);
    } while (tuner->count == 1);
}

static void end_round(struct tuner *tuner)
{
    qsort(tuner->entrants, tuner->count, sizeof(*tuner->entrants), faster_first);
    tuner->passes = 0;
    tuner->round_began_ns = tuner->spent_ns;
    tuner->count = (tuner->count + 1) / 2;
    if (tuner->count == 1 || (tuner->stage == STAGE_RINGS && tuner->count <= RINGS_KEPT))
        next_stage(tuner);
}

/* Passes go forth and back, so that a steady drift favours nobody. */
static struct entrant *on_trial(struct tuner *tuner)
{
    return &tuner->entrants[tuner->passes % 2 ? tuner->count - 1 - tuner->tried : tuner->tried];
}

static uint64_t batches_a_lap(const struct tuner *tuner)
{
    return (uint64_t)tuner->setting.slots * tuner->threads;
}

/* A new ring's first lap formats its text, and each thread still has a batch of the old setting. */
static void begin_trial(struct tuner *tuner, struct progress now)
{
    struct setting previous = tuner->setting;
    tuner->setting = on_trial(tuner)->setting;
    tuner->warm_batches =
        tuner->threads + (same_ring(previous, tuner->setting) ? 0 : batches_a_lap(tuner));
    tuner->warming = true;
    tuner->batches = 0;
    tuner->trial_began = now;
}

static void end_trial(struct tuner *tuner, struct progress now)
{
    add_speed(on_trial(tuner),
              (double)(now.bytes - tuner->mark.bytes) / (double)(now.ns - tuner->mark.ns));
    uint64_t took_ns = now.ns - tuner->trial_began.ns;
    tuner->spent_ns += took_ns < LONGEST_CHARGE_NS ? took_ns : LONGEST_CHARGE_NS;
    tuner->trials++;

    if (tuner->spent_ns >= tuner->budget_ns) {
        qsort(tuner->entrants, tuner->count, sizeof(*tuner->entrants), faster_first);
        finish(tuner);
    } else if (++tuner->tried == tuner->count) {
        tuner->tried = 0;
        bool long_enough = tuner->spent_ns - tuner->round_began_ns >= ROUND_NS;
        if (++tuner->passes == MOST_PASSES || (tuner->passes >= FEWEST_PASSES && long_enough))
            end_round(tuner);
    }
    if (tuner->running)
        begin_trial(tuner, now);
}

void tuner_start(struct tuner *tuner, const struct choices *choices, uint64_t threads,
                 uint64_t budget_ns, struct progress now)
{
    *tuner = (struct tuner){.choices = choices,
                            .threads = threads,
                            .budget_ns = budget_ns,
                            .running = true,
                            .trials = tuner->trials};
    struct candidates list = {0};
    list_rings(&list, choices);
    enter(tuner, &list);
    if (tuner->count == 1)
        next_stage(tuner);
    if (tuner->running)
        begin_trial(tuner, now);
}

/* A trial is timed over whole laps, since some work is done once a lap. */
void tuner_observe(struct tuner *tuner, struct progress now)
{
    tuner->batches++;
    if (!tuner->warming) {
        if (tuner->batches % batches_a_lap(tuner) == 0 && now.ns - tuner->mark.ns >= TRIAL_NS)
            end_trial(tuner, now);
    } else if (tuner->batches >= tuner->warm_batches && now.ns - tuner->trial_began.ns >= WARM_NS) {
        tuner->warming = false;
        tuner->batches = 0;
        tuner->mark = now;
    }
}
