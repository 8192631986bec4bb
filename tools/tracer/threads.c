/* The living threads, and what /proc says of each. A thread may die or hide itself at any time. */
#include "fail.h"
#include "watch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct thread *threads;

static int open_proc(pid_t tid, const char *name)
{
    char path[96];
    snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", tid, tid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static size_t read_text(int fd, char *text, size_t size)
{
    ssize_t got = pread(fd, text, size - 1, 0);
    text[got > 0 ? got : 0] = '\0';
    return got > 0 ? (size_t)got : 0;
}

size_t read_proc(pid_t tid, const char *name, char *text, size_t size)
{
    int fd = open_proc(tid, name);
    size_t got = read_text(fd, text, size);
    close(fd);
    return got;
}

size_t read_memory(pid_t tid, uint64_t address, void *into, size_t size)
{
    struct iovec ours = {into, size}, theirs = {(void *)address, size};
    ssize_t got = process_vm_readv(tid, &ours, 1, &theirs, 1, 0);
    return got > 0 ? (size_t)got : 0;
}

bool write_memory(pid_t tid, uint64_t address, const void *from, size_t size)
{
    struct iovec ours = {(void *)from, size}, theirs = {(void *)address, size};
    return process_vm_writev(tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

uint64_t read_status(pid_t tid, const char *field, int base)
{
    static char status[1 << 20]; /* the list of groups, which can be long, precedes the signals */
    read_proc(tid, "status", status, sizeof(status));
    const char *line = strstr(status, field);
    return line ? strtoull(line + strlen(field), NULL, base) : 0;
}

struct thread *thread_find(pid_t tid)
{
    struct thread *thread = threads;
    while (thread && thread->tid != tid)
        thread = thread->next;
    return thread;
}

static pid_t status_field(const char *status, const char *name)
{
    const char *line = strstr(status, name);
    return line ? atoi(line + strlen(name)) : 0;
}

struct thread *thread_add(pid_t tid)
{
    struct thread *thread = calloc(1, sizeof(*thread));
    if (!thread)
        fail_errno("calloc");
    char status[512];
    read_proc(tid, "status", status, sizeof(status));
    thread->tid = tid;
    thread->pid = status_field(status, "\nTgid:") ?: tid;
    thread->schedstat_fd = open_proc(tid, "schedstat");
    thread->io_fd = open_proc(tid, "io");
    thread->stat_fd = open_proc(tid, "stat");
    thread->syscall_fd = open_proc(tid, "syscall");
    thread->next = threads;
    threads = thread;

    event_begin("Born", tid);
    event_int("pid", thread->pid);
    event_int("parent", status_field(status, "\nPPid:"));
    event_end();
    return thread;
}

void thread_remove(struct thread *thread)
{
    struct thread **link = &threads;
    while (*link != thread)
        link = &(*link)->next;
    *link = thread->next;
    close(thread->schedstat_fd);
    close(thread->io_fd);
    close(thread->stat_fd);
    close(thread->syscall_fd);
    free(thread->repair);
    free(thread);
}

struct clocks read_clocks(int schedstat_fd)
{
    char text[96];
    struct clocks clocks = {0};
    read_text(schedstat_fd, text, sizeof(text));
    sscanf(text, "%" SCNu64 " %" SCNu64 " %" SCNu64, &clocks.cpu_ns, &clocks.queued_ns,
           &clocks.slices);
    return clocks;
}

struct io_counts read_io(const struct thread *thread)
{
    char text[256];
    struct io_counts io = thread->io;
    read_text(thread->io_fd, text, sizeof(text));
    sscanf(text,
           "rchar: %" SCNu64 " wchar: %" SCNu64 " syscr: %" SCNu64 " syscw: %" SCNu64
           " read_bytes: %" SCNu64,
           &io.read_bytes, &io.written_bytes, &io.reads, &io.writes, &io.fetched_bytes);
    return io;
}

struct thread_stat read_stat(const struct thread *thread)
{
    char text[512];
    struct thread_stat stat = {0};
    read_text(thread->stat_fd, text, sizeof(text));
    const char *after_name = strrchr(text, ')');
    if (after_name)
        sscanf(after_name,
               ") %c %*s %*s %*s %*s %*s %*s %" SCNu64 " %*s %" SCNu64 " %*s %*s %" SCNu64,
               &stat.state, &stat.faults, &stat.major_faults, &stat.system_ticks);
    return stat;
}
