/* fsread-trace: how long a command's large read() calls take, as the kernel sees them. */
#include "fail.h"
#include "file.h"
#include "options.h"
#include "record.h"
#include "tracepoints.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SKIP 77

static uint64_t least = 512 * KIB;

static const struct option_row options[] = {
    {"least", "ignore calls that return fewer bytes, as a loader's do (default: 512K)",
     .size = &least},
    {0},
};

/* The child waits for a byte on `gate`, and leaves quietly if the parent does first. */
static pid_t start_held(char **command, int *gate)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        fail_errno("pipe");
    pid_t pid = fork();
    if (pid < 0)
        fail_errno("fork");
    if (pid) {
        *gate = ends[1];
        return pid;
    }
    char go;
    close(ends[1]);
    if (read(ends[0], &go, 1) != 1)
        _exit(0);
    execvp(command[0], command);
    if (errno == ENOENT)
        skip("%s was not found; install or build it", command[0]);
    fail_errno("%s", command[0]);
}

static void run_traced(char **command)
{
    int gate, status;
    pid_t pid = start_held(command, &gate);
    trace_reads(pid);
    if (write(gate, "", 1) != 1 || waitpid(pid, &status, 0) < 0)
        fail_errno("running %s", command[0]);
    if (WIFSIGNALED(status))
        fail("%s was killed: %s", command[0], strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) == EXIT_SKIP)
        exit(EXIT_SKIP);
    if (WEXITSTATUS(status))
        fail("%s exited with status %d", command[0], WEXITSTATUS(status));
}

int main(int argc, char **argv)
{
    int own = 1;
    while (own < argc && strcmp(argv[own], "--"))
        own++;
    parse_options(own, argv,
                  "Runs the command that follows --, and reports the time between the tracepoints\n"
                  "at the entry and the exit of its main thread's read() calls.",
                  options);
    if (own + 1 >= argc)
        fail_usage("give a command after --");
    run_traced(argv + own + 1);

    struct record record = {0};
    for (struct read_call call; next_read(&call);) {
        if (call.result <= 0 || (uint64_t)call.result < least)
            continue;
        if (!record.ops++) {
            record.start_ns = call.start_ns;
            fact_int(&record, "buffer_offset", call.buffer % PAGE);
        }
        record.bytes += (uint64_t)call.result;
        record.ns += call.ns;
    }
    if (!record.ops)
        fail("%s made no read() of %ju bytes or more", argv[own + 1], (uintmax_t)least);
    fact_int(&record, "calls", record.ops);
    record_emit(&record);
    return 0;
}
