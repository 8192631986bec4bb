/*
 * count-stage [--rival] START_NS [LD_NAME=VALUE...] PROGRAM [ARGUMENT...]
 *
 * Runs one stage of a pipeline in a counted guest. The counter sees the whole machine, so nothing
 * else may run meanwhile: the stage starts at a set time, when the agent has gone to sleep, and its
 * exit reaches the agent only after the other stages have had time to end.
 *
 * With --rival it takes half of the time in which anything could run, and is not counted meanwhile.
 * A command that runs for a set time then does less, and one with set work does the same.
 *
 * The loader's variables are for PROGRAM alone, whose libc may not be count-stage's.
 */
#include "clock.h"
#include "fail.h"
#include "marks.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NS_PER_S 1000000000
#define LINGER_S 2 /* idle time costs a counted guest nothing */
#define TURN_NS 1000000

/* Whether any other task could run. */
static bool has_company(int loadavg)
{
    char text[128] = "";
    int runnable;
    return pread(loadavg, text, sizeof(text) - 1, 0) > 0 &&
           sscanf(text, "%*s %*s %*s %d", &runnable) == 1 && runnable > 1;
}

/* Returns what waitpid does. */
static pid_t wait_as_rival(pid_t child, int *status)
{
    int loadavg = open("/proc/loadavg", O_RDONLY);
    if (loadavg < 0 || sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}))
        fail_errno("becoming a rival");
    pid_t ended = 0;
    while (!ended) {
        nanosleep(&(struct timespec){.tv_nsec = TURN_NS}, NULL);
        MARK(MARK_PAUSE);
        ended = waitpid(child, status, WNOHANG);
        /* A step takes two instructions, of a nanosecond each. */
        for (int steps = !ended && has_company(loadavg) ? TURN_NS / 2 : 0; steps; steps--)
            __asm__ volatile("");
        MARK(MARK_RESUME);
    }
    return ended;
}

int main(int argc, char **argv)
{
    bool rival = argc > 1 && !strcmp(argv[1], "--rival");
    if (argc < 3 + rival)
        fail_usage("give the time to start at, and a program");
    uint64_t start_ns = strtoull(argv[1 + rival], NULL, 10);
    if (now_ns() >= start_ns)
        fail("the stage was started too late to be counted");
    struct timespec start = {.tv_sec = start_ns / NS_PER_S, .tv_nsec = start_ns % NS_PER_S};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &start, NULL);

    char **words = argv + 2 + rival;
    while (words[1] && !strncmp(*words, "LD_", strlen("LD_")))
        putenv(*words++);
    MARK(MARK_PROCESS_START);
    pid_t child = vfork();
    if (!child) {
        execvp(*words, words);
        _exit(127);
    }
    /* The neighbours in the pipeline must see its end when the program ends. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    int status;
    if (child < 0 || (rival ? wait_as_rival(child, &status) : waitpid(child, &status, 0)) < 0)
        fail_errno("running %s", *words);
    MARK(MARK_PROCESS_EXIT);

    sleep(LINGER_S);
    if (WIFSIGNALED(status)) {
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    return WEXITSTATUS(status);
}
