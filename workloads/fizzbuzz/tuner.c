#include "tuner.h"

#include <stdlib.h>

#define WARM_NS 100000
#define MOVED_WARM_NS 400000 /* the scheduler may have to move the reader too */
#define TRIAL_NS 300000
#define CREW_TRIAL_NS 700000 /* a crew sends in bursts */
#define ROUND_NS 6000000
#define FINAL_ROUND_NS 10000000
#define REMATCH_NS 200000000ull /* doubled after each rematch with the same winner */
#define MOST_DOUBLINGS 3
#define FEWEST_PASSES 2
#define MOST_PASSES 8
#define LONGEST_CHARGE_NS 10000000 /* so that one stall does not use up the budget */
#define HOPELESS 0.8               /* of the best speed; tuning does not make up for less */
#define CLOSE 0.9                  /* of the other side's speed, for a side to be worth tuning */
#define CREW_MARGIN 1.03           /* more threads must gain enough to be worth their CPUs */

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

/* Whether one thread runs against crews. */
static bool is_contest(const struct tuner *tuner)
{
    return tuner->stage == STAGE_CREWS || tuner->stage == STAGE_FINAL;
}

static struct side *side_of(struct tuner *tuner, struct setting setting)
{
    return is_alone(setting) ? &tuner->alone : &tuner->crew;
}

static void list_stage(struct tuner *tuner, struct candidates *list)
{
    const struct choices *choices = tuner->choices;
    const struct side *alone = &tuner->alone, *crew = &tuner->crew;
    enum tuning_stage stage = tuner->stage;
    bool tunes_alone = alone->is_worth_tuning && !tuner->is_rematch;
    if (stage == STAGE_RINGS && tunes_alone)
        list_rings(list, choices, alone->best);
    if (is_contest(tuner) && alone->best.threads)
        list->items[list->count++] = alone->best;
    if (stage == STAGE_CREWS)
        list_crews(list, choices, alone->best.threads ? alone->best : crew->best);
    if (stage == STAGE_CREW_RINGS && crew->is_worth_tuning)
        list_rings(list, choices, crew->best);
    if (stage == STAGE_CREW_LOOPS && crew->is_worth_tuning)
        list_loops(list, choices, crew->best);
    if (stage == STAGE_CREW_SENDS && crew->is_worth_tuning)
        list_sends(list, choices, crew->best);
    for (size_t i = 0; stage == STAGE_LOOPS && tunes_alone && i < tuner->ring_count; i++)
        list_loops(list, choices, tuner->rings[i]);
    if (stage == STAGE_SENDS && tunes_alone)
        list_sends(list, choices, alone->best);
    if (stage == STAGE_FINAL && crew->is_worth_tuning)
        list->items[list->count++] = crew->best;
}

/* The entrants are in order, the fastest first. */
static void take_results(struct tuner *tuner)
{
    const struct entrant *first = &tuner->entrants[0];
    for (size_t i = tuner->count; i--;) {
        const struct entrant *entrant = &tuner->entrants[i];
        side_of(tuner, entrant->setting)->best = entrant->setting;
        if (tuner->stage == STAGE_CREWS)
            side_of(tuner, entrant->setting)->is_worth_tuning =
                score(entrant) >= CLOSE * score(first);
        if (tuner->stage == STAGE_RINGS && i < RINGS_KEPT)
            tuner->rings[i] = entrant->setting;
    }
    if (tuner->stage == STAGE_RINGS)
        tuner->ring_count = tuner->count < RINGS_KEPT ? tuner->count : RINGS_KEPT;
    if (is_contest(tuner)) {
        bool crew_won = !is_alone(first->setting);
        tuner->repeats = crew_won == tuner->crew_leads ? tuner->repeats + tuner->is_rematch : 0;
        tuner->crew_leads = crew_won;
    }
}

static void finish(struct tuner *tuner)
{
    tuner->setting = tuner->crew_leads ? tuner->crew.best : tuner->alone.best;
    tuner->running = false;
}

/* A stage with no choice to make is passed over. */
static void begin_stage(struct tuner *tuner, enum tuning_stage stage)
{
    for (tuner->stage = stage; tuner->stage <= STAGE_FINAL; tuner->stage++) {
        struct candidates list = {0};
        list_stage(tuner, &list);
        tuner->count = list.count;
        for (size_t i = 0; i < list.count; i++)
            tuner->entrants[i] = (struct entrant){.setting = list.items[i]};
        if (list.count > 1)
            return;
        if (list.count)
            take_results(tuner);
    }
    finish(tuner);
}

/* The one thread stays to the end of a contest, as the measure of the crews. */
static void drop_the_slower_half(struct tuner *tuner)
{
    size_t kept = 0, half = (tuner->count + 1) / 2;
    double least = HOPELESS * score(&tuner->entrants[0]);
    for (size_t i = 0; i < tuner->count; i++) {
        const struct entrant *entrant = &tuner->entrants[i];
        bool first_of_its_side =
            is_contest(tuner) &&
            is_alone(entrant->setting) != is_alone(tuner->entrants[0].setting) &&
            (is_alone(entrant->setting) || i == 1);
        if ((i < half && score(entrant) >= least) || first_of_its_side)
            tuner->entrants[kept++] = *entrant;
    }
    tuner->count = kept;
}

static void end_round(struct tuner *tuner)
{
    qsort(tuner->entrants, tuner->count, sizeof(*tuner->entrants), faster_first);
    tuner->passes = 0;
    tuner->round_began_ns = tuner->spent_ns;
    size_t before = tuner->count;
    drop_the_slower_half(tuner);
    size_t wanted = tuner->stage == STAGE_RINGS ? RINGS_KEPT : 1 + is_contest(tuner);
    if (tuner->count <= wanted || tuner->count == before) {
        take_results(tuner);
        begin_stage(tuner, tuner->stage + 1);
    }
}

/* Passes go forth and back, so that a steady drift favours nobody. */
static struct entrant *on_trial(struct tuner *tuner)
{
    return &tuner->entrants[tuner->passes % 2 ? tuner->count - 1 - tuner->tried : tuner->tried];
}

/* A new ring's first lap formats its text, and a crew is dealt up to a lap more than it has sent.
 */
static void begin_trial(struct tuner *tuner, struct progress now)
{
    struct setting previous = tuner->setting;
    tuner->setting = on_trial(tuner)->setting;
    uint64_t lap = (uint64_t)tuner->setting.slots;
    tuner->warm_batches =
        (tuner->setting.threads > 1 ? lap : 1) + (same_ring(previous, tuner->setting) ? 0 : lap);
    tuner->warm_ns = same_crew(previous, tuner->setting) ? WARM_NS : MOVED_WARM_NS;
    tuner->warming = true;
    tuner->batches = 0;
    tuner->trial_began = now;
}

/* Their trials then cost much of the speed, so one pass must do. A rematch mends a mistake. */
static bool crews_are_hopeless(const struct tuner *tuner)
{
    const struct entrant *first = &tuner->entrants[0];
    if (!is_contest(tuner) || !is_alone(first->setting))
        return false;
    for (size_t i = 1; i < tuner->count; i++)
        if (score(&tuner->entrants[i]) >= HOPELESS * score(first))
            return false;
    return true;
}

static void end_trial(struct tuner *tuner, struct progress now)
{
    double speed = (double)(now.bytes - tuner->mark.bytes) / (double)(now.ns - tuner->mark.ns);
    add_speed(on_trial(tuner), is_alone(tuner->setting) ? speed : speed / CREW_MARGIN);
    uint64_t took_ns = now.ns - tuner->trial_began.ns;
    tuner->spent_ns += took_ns < LONGEST_CHARGE_NS ? took_ns : LONGEST_CHARGE_NS;
    tuner->trials++;

    if (tuner->spent_ns >= tuner->budget_ns) {
        qsort(tuner->entrants, tuner->count, sizeof(*tuner->entrants), faster_first);
        take_results(tuner);
        finish(tuner);
    } else if (++tuner->tried == tuner->count) {
        tuner->tried = 0;
        uint64_t round_ns = tuner->stage == STAGE_FINAL ? FINAL_ROUND_NS : ROUND_NS;
        bool long_enough = tuner->spent_ns - tuner->round_began_ns >= round_ns;
        if (++tuner->passes == MOST_PASSES || (tuner->passes >= FEWEST_PASSES && long_enough) ||
            crews_are_hopeless(tuner))
            end_round(tuner);
    }
    if (tuner->running)
        begin_trial(tuner, now);
}

static void run_from(struct tuner *tuner, enum tuning_stage stage, struct progress now)
{
    tuner->running = true;
    tuner->spent_ns = tuner->round_began_ns = tuner->tried = tuner->passes = 0;
    begin_stage(tuner, stage);
    if (tuner->running)
        begin_trial(tuner, now);
}

void tuner_start(struct tuner *tuner, const struct choices *choices, uint64_t budget_ns,
                 struct progress now)
{
    *tuner = (struct tuner){.choices = choices, .budget_ns = budget_ns, .trials = tuner->trials};
    struct setting first = first_setting(choices);
    *side_of(tuner, first) = (struct side){.best = first, .is_worth_tuning = true};
    run_from(tuner, STAGE_RINGS, now);
}

uint64_t tuner_rematch_after_ns(const struct tuner *tuner)
{
    if (tuner->stage <= STAGE_FINAL || !tuner->alone.best.threads || !tuner->crew.best.threads)
        return 0;
    return REMATCH_NS << (tuner->repeats < MOST_DOUBLINGS ? tuner->repeats : MOST_DOUBLINGS);
}

void tuner_rematch(struct tuner *tuner, struct progress now)
{
    tuner->is_rematch = true;
    run_from(tuner, tuner->crew.is_worth_tuning ? STAGE_FINAL : STAGE_CREWS, now);
}

/* A trial is timed over whole laps, since some work is done once a lap. */
void tuner_observe(struct tuner *tuner, struct progress now)
{
    tuner->batches++;
    if (!tuner->warming) {
        bool is_short = is_alone(tuner->setting) && !is_contest(tuner);
        bool long_enough = now.ns - tuner->mark.ns >= (is_short ? TRIAL_NS : CREW_TRIAL_NS);
        if (long_enough && tuner->batches % (uint64_t)tuner->setting.slots == 0)
            end_trial(tuner, now);
    } else if (tuner->batches >= tuner->warm_batches &&
               now.ns - tuner->trial_began.ns >= tuner->warm_ns) {
        tuner->warming = false;
        tuner->batches = 0;
        tuner->mark = now;
    }
}
