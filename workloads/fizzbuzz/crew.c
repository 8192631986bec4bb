#include "crew.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SPIN_NS 200000
#define STACK_BYTES (256 << 10)

enum job_progress { DEALT, TAKEN, DONE };

static uint64_t state_of(uint64_t number, int filler, enum job_progress progress)
{
    return (number * MAX_THREADS + (uint64_t)filler) * 4 + progress;
}

static int filler_of(const struct crew *crew, uint64_t number)
{
    return crew->threads > 1 ? (int)(number % (uint64_t)(crew->threads - 1)) : 0;
}

static bool is_done(const struct crew *crew, uint64_t number)
{
    return __atomic_load_n(&crew->tickets[number % MAX_JOBS].state, __ATOMIC_ACQUIRE) ==
           state_of(number, filler_of(crew, number), DONE);
}

static bool try_job(struct crew *crew, uint64_t number, int filler, struct converter *converter);

/* The wait is for at most one batch of each other thread. */
static void do_chore(struct crew *crew, uint64_t number, struct converter *converter)
{
    const struct ticket *ticket = &crew->tickets[number % MAX_JOBS];
    bool all_staged = true;
    for (uint64_t earlier = ticket->oldest; earlier < number; earlier++) {
        if (try_job(crew, earlier, filler_of(crew, earlier), converter))
            bell_ring(&crew->bell);
        while (!is_done(crew, earlier))
            sched_yield();
        const struct job *job = &crew->tickets[earlier % MAX_JOBS].job;
        all_staged &= job->staged == job->length;
    }
    if (all_staged)
        ticket->job.chore(ticket->job.context);
}

/* False if the job is another filler's, or has been taken. The number in the state keeps a late
 * filler from taking a newer job in the same ticket. */
static bool try_job(struct crew *crew, uint64_t number, int filler, struct converter *converter)
{
    struct ticket *ticket = &crew->tickets[number % MAX_JOBS];
    uint64_t dealt = state_of(number, filler, DEALT);
    if (__atomic_load_n(&ticket->state, __ATOMIC_RELAXED) != dealt ||
        !__atomic_compare_exchange_n(&ticket->state, &dealt, state_of(number, filler, TAKEN), false,
                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return false;
    if (ticket->job.chore)
        do_chore(crew, number, converter);
    else
        job_fill(&ticket->job, converter);
    __atomic_store_n(&ticket->state, state_of(number, filler, DONE), __ATOMIC_RELEASE);
    return true;
}

static uint64_t spin_ns(const struct crew *crew)
{
    return __atomic_load_n(&crew->crowded, __ATOMIC_RELAXED) ? 0 : SPIN_NS;
}

static void *do_jobs(void *argument)
{
    struct filler *filler = argument;
    struct crew *crew = filler->crew;
    for (uint64_t next = 0;;) {
        uint32_t heard = bell_rings(&filler->bell);
        if (__atomic_load_n(&crew->dismissed, __ATOMIC_RELAXED))
            return NULL;
        uint64_t dealt = __atomic_load_n(&crew->dealt, __ATOMIC_ACQUIRE);
        for (next = dealt - next > MAX_JOBS ? dealt - MAX_JOBS : next; next < dealt; next++)
            if (try_job(crew, next, filler->index, &filler->converter))
                bell_ring(&crew->bell);
        bell_await(&filler->bell, heard, spin_ns(crew));
    }
}

static int start_filler(struct crew *crew)
{
    struct filler *filler = aligned_alloc(_Alignof(struct filler), sizeof(*filler));
    if (!filler)
        return ENOMEM;
    memset(filler, 0, offsetof(struct filler, converter.seeds));
    filler->crew = crew;
    filler->index = crew->started;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&filler->thread, &attributes, do_jobs, filler);
    pthread_attr_destroy(&attributes);
    if (error) {
        free(filler);
        return error;
    }
    cpus_move(crew->cpus, filler->thread, OTHER_CPUS);
    crew->fillers[crew->started++] = filler;
    return 0;
}

void crew_init(struct crew *crew, struct cpus *cpus)
{
    crew->cpus = cpus;
    crew->threads = 1;
}

bool crew_suits(const struct crew *crew, struct setting setting)
{
    return crew->threads == setting.threads && crew->seat == setting.seat &&
           crew->survey == crew->cpus->surveys;
}

int crew_arrange(struct crew *crew, struct setting setting)
{
    struct cpus *cpus = crew->cpus;
    if (cpus_were_changed(cpus))
        cpus_survey(cpus);
    bool shares = setting.seat == SEAT_READER;
    for (int i = 0; i < crew->started && crew->survey != cpus->surveys; i++)
        cpus_move(cpus, crew->fillers[i]->thread, OTHER_CPUS);
    crew->survey = cpus->surveys;
    crew->threads = setting.threads;
    crew->seat = setting.seat;
    __atomic_store_n(&crew->crowded, setting.threads - shares > cpus->spare, __ATOMIC_RELAXED);
    int error = 0;
    while (!error && crew->started < setting.threads - 1)
        error = start_filler(crew);

    cpus_move(cpus, pthread_self(), shares ? READERS_CPU : OTHER_CPUS);
    if (is_alone(setting)) /* it has left the reader's CPU, and the scheduler takes over */
        cpus_move(cpus, pthread_self(), ANY_CPU);
    return error;
}

bool crew_is_open(const struct crew *crew)
{
    uint64_t newest = crew->dealt - 1;
    if (!crew_pending(crew))
        return true;
    return crew_pending(crew) + 2 <= MAX_JOBS &&
           (!crew->tickets[newest % MAX_JOBS].job.chore || is_done(crew, newest));
}

void crew_deal(struct crew *crew, const struct job *job)
{
    uint64_t number = crew->dealt;
    int filler = filler_of(crew, number);
    struct ticket *ticket = &crew->tickets[number % MAX_JOBS];
    bool alone = crew->threads == 1;
    ticket->job = *job;
    ticket->oldest = crew->collected;
    if (alone)
        job_fill(&ticket->job, &crew->converter);
    __atomic_store_n(&ticket->state, state_of(number, filler, alone ? DONE : DEALT),
                     __ATOMIC_RELEASE);
    __atomic_store_n(&crew->dealt, number + 1, __ATOMIC_RELEASE);
    if (!alone && filler < crew->started)
        bell_ring(&crew->fillers[filler]->bell);
}

const struct job *crew_collect(struct crew *crew)
{
    if (!is_done(crew, crew->collected))
        return NULL;
    return &crew->tickets[crew->collected++ % MAX_JOBS].job;
}

/* The newest job is the one that its filler would reach last. A chore is left to its filler while
 * there may be text to send beside it. */
bool crew_help(struct crew *crew)
{
    for (uint64_t number = crew->dealt; number-- > crew->collected;) {
        bool left = crew->tickets[number % MAX_JOBS].job.chore && number > crew->collected;
        if (!left && try_job(crew, number, filler_of(crew, number), &crew->converter))
            return true;
    }
    return false;
}

void crew_wait(struct crew *crew, bool may_spin)
{
    uint32_t heard = bell_rings(&crew->bell);
    if (!is_done(crew, crew->collected))
        bell_await(&crew->bell, heard, may_spin ? spin_ns(crew) : 0);
}

void crew_dismiss(struct crew *crew)
{
    __atomic_store_n(&crew->dismissed, true, __ATOMIC_RELAXED);
    for (int i = 0; i < crew->started; i++) {
        bell_ring(&crew->fillers[i]->bell);
        pthread_join(crew->fillers[i]->thread, NULL);
        free(crew->fillers[i]);
    }
}
