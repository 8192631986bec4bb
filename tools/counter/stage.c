/*
 * count-stage START_NS PROGRAM [ARGUMENT...]
 *
 * Runs one stage of a pipeline in a counted guest. The counter sees the whole machine, so nothing
 * else may run meanwhile: the stage starts at a set time, when the agent has gone to sleep, and its
 * exit reaches the agent only after the other stages have had time to end.
 */
#include "clock.h"
#include "fail.h"
#include "marks.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define NS_PER_S 1000000000
#define LINGER_S 2 /* idle time costs a counted guest nothing */

int main(int argc, char **argv)
{
    if (argc < 3)
        fail_usage("give the time to start at, and a program");
    uint64_t start_ns = strtoull(argv[1], NULL, 10);
    if (now_ns() >= start_ns)
        fail("the stage was started too late to be counted");
    struct timespec start = {.tv_sec = start_ns / NS_PER_S, .tv_nsec = start_ns % NS_PER_S};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &start, NULL);

    MARK(MARK_PROCESS_START);
    pid_t child = vfork();
    if (!child) {
        execvp(argv[2], argv + 2);
        _exit(127);
    }
    /* The neighbours in the pipeline must see its end when the program ends. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        fail_errno("running %s", argv[2]);
    MARK(MARK_PROCESS_EXIT);

    sleep(LINGER_S);
    if (WIFSIGNALED(status)) {
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    return WEXITSTATUS(status);
}
