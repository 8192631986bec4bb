/* The whole life of a process or a thread: it is made, runs, exits, and is waited for. */
#include "fail.h"
#include "loop.h"

#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOT_EXECUTED 127

static void reap(pid_t child)
{
    int status;
    if (child < 0)
        fail_errno("fork");
    if (waitpid(child, &status, 0) != child)
        fail_errno("waitpid");
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_EXECUTED)
        fail("a child could not execute /proc/self/exe");
    if (status)
        fail("a child ended with the wait status %#x", status);
}

static void fork_and_exit(struct worker *worker, uint64_t count)
{
    (void)worker;
    while (count--) {
        pid_t child = fork();
        if (!child)
            _exit(0);
        reap(child);
    }
}

/* The environment is empty, since exec copies it and its size differs from user to user. */
static void fork_and_exec(struct worker *worker, uint64_t count)
{
    (void)worker;
    while (count--) {
        pid_t child = fork();
        if (!child) {
            execle("/proc/self/exe", "kernel-loop", EXIT_AT_ONCE, NULL, (char *[]){NULL});
            _exit(NOT_EXECUTED);
        }
        reap(child);
    }
}

static void *give_back(void *argument)
{
    return argument;
}

static void create_and_join(struct worker *worker, uint64_t count)
{
    while (count--) {
        pthread_t thread;
        void *result = NULL;
        if ((errno = pthread_create(&thread, NULL, give_back, worker)))
            fail_errno("pthread_create");
        if (pthread_join(thread, &result) || result != worker)
            fail("a thread did not run to its end");
    }
}

const struct operation fork_exit = {"fork", .repeat = fork_and_exit};
const struct operation fork_exec = {"exec", .repeat = fork_and_exec};
const struct operation thread_exit = {"thread", .repeat = create_and_join};
