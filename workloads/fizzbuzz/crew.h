/*
 * The threads that do jobs. The sender deals jobs to its fillers in rotation, and collects them in
 * order. A filler goes on to its next job without waiting for any other thread. If the ring's slots
 * are a multiple of the fillers, each keeps to the same memory, which stays in its own cache.
 *
 * When the sender has nothing to send, it takes a job that a filler has not begun. So the work
 * spreads itself over the CPUs, whether filling or sending costs more.
 *
 * Only the sender calls these functions. With one thread, it does each job as it deals it.
 */
#pragma once

#include "bell.h"
#include "cpus.h"
#include "job.h"

#define MAX_JOBS 128 /* that have been dealt and not collected */

struct filler {
    struct bell bell; /* a job was dealt to it, or it is dismissed */
    struct crew *crew;
    pthread_t thread;
    int index;
    struct converter converter;
};

struct crew {
    struct ticket {
        _Alignas(64) uint64_t state; /* the job's number, its filler and how far it has got */
        struct job job;
        uint64_t oldest; /* of the jobs that were pending when this one was dealt */
    } tickets[MAX_JOBS];
    struct bell bell; /* a filler has done a job */
    _Alignas(64) uint64_t dealt;
    bool crowded; /* the threads outnumber their CPUs, so none spins */
    bool dismissed;

    /* The rest is the sender's own. */
    _Alignas(64) uint64_t collected;
    struct cpus *cpus;
    uint64_t survey; /* of the CPUs, by which the threads were placed */
    int threads, seat;
    int started;
    struct filler *fillers[MAX_THREADS];
    struct converter converter;
};

/* Takes zeros. */
void crew_init(struct crew *crew, struct cpus *cpus);

/* Whether there are as many threads as the setting wants, and on the right CPUs. */
bool crew_suits(const struct crew *crew, struct setting setting);

/* Makes it so, while no job is pending. Returns 0, or the error of a thread that could not be
 * started. The sender then does that thread's jobs. */
int crew_arrange(struct crew *crew, struct setting setting);

static inline size_t crew_pending(const struct crew *crew)
{
    return crew->dealt - crew->collected;
}

/* Whether a job, and a chore after it, may be dealt now. */
bool crew_is_open(const struct crew *crew);
void crew_deal(struct crew *crew, const struct job *job);

/* The oldest pending job if it is done, or NULL. It is valid until the next deal. */
const struct job *crew_collect(struct crew *crew);

/* For when nothing can be collected. The first does a pending job, and is false if all are taken.
 * The second then waits until the oldest may be done. */
bool crew_help(struct crew *crew);
void crew_wait(struct crew *crew, bool may_spin);

void crew_dismiss(struct crew *crew);
