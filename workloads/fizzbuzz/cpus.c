#include "cpus.h"

#include "cgroups.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIELDS_FROM_NAME_TO_CPU 37 /* in /proc/PID/stat */

/* The youngest process of our session that has the pipe as its stdin, or 0. A shell that started
 * the reader holds the pipe too, but is older. */
static pid_t find_reader(const struct stat *pipe)
{
    pid_t reader = 0, session = getsid(0);
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = atoi(entry->d_name);
        if (pid <= 0 || getsid(pid) != session)
            continue;
        char path[32];
        struct stat input;
        snprintf(path, sizeof(path), "/proc/%d/fd/0", pid);
        if (!stat(path, &input) && input.st_ino == pipe->st_ino && input.st_dev == pipe->st_dev)
            reader = pid;
    }
    if (processes)
        closedir(processes);
    return reader;
}

/* The CPU that a process last ran on, or -1. */
static int last_cpu(pid_t pid)
{
    char path[32], line[1024];
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    char *field = file && fgets(line, sizeof(line), file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_CPU; i++)
        field = strchr(field + 1, ' ');
    return field ? atoi(field) : -1;
}

/* A reader that cannot be seen is taken to run where we do not, as the scheduler keeps busy
 * processes apart. If that is wrong, the tuner finds the settings that rest on it slow. */
static int readers_cpu(const cpu_set_t *allowed, pid_t reader)
{
    int cpu = reader ? last_cpu(reader) : -1;
    if (cpu >= 0)
        return cpu < CPU_SETSIZE && CPU_ISSET(cpu, allowed) ? cpu : -1;
    int ours = sched_getcpu();
    for (cpu = CPU_SETSIZE - 1; cpu >= 0 && (cpu == ours || !CPU_ISSET(cpu, allowed));)
        cpu--;
    return cpu;
}

bool cpus_were_changed(const struct cpus *cpus)
{
    cpu_set_t now;
    return !sched_getaffinity(0, sizeof(now), &now) && !CPU_EQUAL(&now, &cpus->own);
}

void cpus_survey(struct cpus *cpus)
{
    if (cpus_were_changed(cpus) && !sched_getaffinity(0, sizeof(cpus->own), &cpus->own))
        cpus->allowed = cpus->own;
    int count = CPU_COUNT(&cpus->allowed);
    cpus->surveys++;
    cpus->reader = -1;
    cpus->spare = 1;
    if (count <= 1)
        return;
    struct stat output;
    bool piped = !fstat(STDOUT_FILENO, &output) && S_ISFIFO(output.st_mode);
    pid_t reader = piped ? find_reader(&output) : 0;
    cpu_set_t readers;
    cpus->pinned =
        reader && !sched_getaffinity(reader, sizeof(readers), &readers) && CPU_COUNT(&readers) == 1;
    if (piped)
        cpus->reader = readers_cpu(&cpus->allowed, reader);
    /* A trial is too short to meet a quota's throttling, so the tuner would not see it. */
    int quota = cpus_in_quota() - piped, free_cpus = count - (cpus->reader >= 0);
    cpus->spare = quota < free_cpus ? quota : free_cpus;
    cpus->spare = cpus->spare > 0 ? cpus->spare : 0;
}

void cpus_move(struct cpus *cpus, pthread_t thread, enum cpu_choice choice)
{
    cpu_set_t set = cpus->allowed;
    if (choice == READERS_CPU && cpus->reader >= 0) {
        CPU_ZERO(&set);
        CPU_SET(cpus->reader, &set);
    } else if (choice == OTHER_CPUS && cpus->reader >= 0) {
        CPU_CLR(cpus->reader, &set);
    }
    pthread_setaffinity_np(thread, sizeof(set), &set);
    if (pthread_equal(thread, pthread_self()))
        sched_getaffinity(0, sizeof(cpus->own), &cpus->own);
}
