/* The CPUs that the generator may use, and the one of them that its reader runs on. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

struct cpus {
    cpu_set_t allowed; /* as the program was started, or as somebody has confined it since */
    cpu_set_t own;     /* the main thread's, when we last set or read them */
    int reader;        /* the reader's CPU if that is an allowed one, or -1 */
    bool pinned;       /* the reader can run on no other CPU */
    int spare;         /* how many threads can run beside the reader without waiting for a CPU */
    uint64_t surveys;
};

enum cpu_choice { ANY_CPU, READERS_CPU, OTHER_CPUS };

/* Takes zeros at first. A later call finds the reader anew. */
void cpus_survey(struct cpus *cpus);

/* Whether somebody else has changed the main thread's CPUs, so that a survey is due. */
bool cpus_were_changed(const struct cpus *cpus);

/* Confines a thread. The caller is the main one. This is only for speed, so a refusal is ignored.
 */
void cpus_move(struct cpus *cpus, pthread_t thread, enum cpu_choice choice);
