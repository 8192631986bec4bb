/* Lets go of what cannot be traced unharmed, and of what outlives the command. */
#include "watch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MOST_NAMES (16 << 20) /* the bytes of a table of imported names that are searched */

/* Its account ends here, and it is detached at the first stop that allows it. */
void release(struct thread *thread, const char *reason)
{
    if (thread->released)
        return;
    event_begin("Released", thread->tid);
    event_text("reason", reason);
    event_end();
    report_end(thread);
    thread->released = true;
}

/*
 * When we exit, the kernel detaches the rest without waking them. That harms only a thread that is
 * about to stop, or whose call we have yet to add up.
 */
bool needs_tracer(const struct thread *thread)
{
    return thread->stop_due || repair_needs_tracer(thread) ||
           ((thread->watched || thread->repair) && !thread->entered);
}

/* Whether executing `path` would raise the thread's privileges, which tracing prevents. */
static bool gains_privilege(pid_t tid, const char *path)
{
    struct stat file;
    struct statvfs mount;
    if (!geteuid() || stat(path, &file) || !S_ISREG(file.st_mode))
        return false;
    bool gains = (file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
                 (file.st_mode & S_ISGID && file.st_gid != getegid()) ||
                 getxattr(path, "security.capability", NULL, 0) > 0;
    return gains && !read_status(tid, "\nNoNewPrivs:", 10) &&
           (statvfs(path, &mount) || !(mount.f_flag & ST_NOSUID));
}

/* /proc and its memory are closed to us, so its calls could not be repaired. */
bool is_hidden(const struct thread *thread)
{
    char link[64], target;
    snprintf(link, sizeof(link), "/proc/%d/exe", thread->tid);
    return readlink(link, &target, 1) < 0 && errno == EACCES;
}

/* For set_exec_again: puts `code` at the program's entry, and gives the arguments of execve. */
bool stage_exec(const struct thread *thread, const char *path, size_t size, const void *code,
                struct place *place, uint64_t args[3])
{
    long words[EXEC_CODE_SIZE / sizeof(long)];
    uint64_t argc;
    if (!read_place(thread, place) || place->foreign ||
        !read_memory(thread->tid, place->sp, &argc, 8) ||
        !write_memory(thread->tid, place->sp - size, path, size))
        return false;
    memcpy(words, code, sizeof(words));
    for (size_t i = 0; i < sizeof(words) / sizeof(long); i++)
        if (ptrace(PTRACE_POKETEXT, thread->tid, place->ip + sizeof(long) * i, words[i]))
            return false;
    args[0] = place->sp - size;
    args[1] = place->sp + 8;
    args[2] = place->sp + 8 * (argc + 2);
    return true;
}

void release_at_exec(struct thread *thread, const char *executable)
{
    struct place place;
    if (gains_privilege(thread->tid, executable) &&
        set_exec_again(thread, executable, strlen(executable) + 1))
        release(thread, "privileged");
    else if (read_place(thread, &place) && place.foreign)
        release(thread, "foreign");
}

static void release_for_tracer(struct thread *target)
{
    release(target, "ptrace");
    target->wanted = true;
    interrupt(target);
}

/*
 * At the entry of a watched call. A thread can have one tracer only, so one that the program is
 * about to trace is let go first. A released caller is detached here, since its call cannot block.
 */
void release_at_call(struct thread *thread)
{
    const struct call *call = &thread->call;
    char path[512];
    if (call->number == SYS_execve) {
        describe_path(thread->tid, &(struct call){SYS_chdir, {call->args[0]}}, path, sizeof(path));
        if (gains_privilege(thread->tid, path))
            release(thread, "privileged");
    } else if (call->number == SYS_clone && call->args[0] & CLONE_UNTRACED) {
        /* As LeakSanitizer does, for a helper that then traces every thread. */
        for (struct thread *other = threads; other; other = other->next)
            if (other->pid == thread->pid && other != thread)
                release_for_tracer(other);
        release(thread, "ptrace");
    } else if (call->number == SYS_ptrace) {
        struct thread *target = thread_find((pid_t)call->args[1]);
        thread->watched_until_ns = UINT64_MAX;
        if (call->args[0] == PTRACE_TRACEME)
            release(thread, "ptrace");
        else if ((call->args[0] == PTRACE_ATTACH || call->args[0] == PTRACE_SEIZE) && target &&
                 target->pid != thread->pid)
            release_for_tracer(target);
        else
            return;
    } else {
        return;
    }
    thread->held_back = true;
}

/* A caller stays stopped until every thread that is wanted by another tracer is gone. */
void resume_held_back(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next)
        if (thread->wanted && !thread->held_back)
            return;
    for (struct thread *thread = threads, *next; thread; thread = next) {
        next = thread->next;
        if (!thread->held_back)
            continue;
        thread->held_back = false;
        if (!thread->released)
            ptrace(PTRACE_SYSCALL, thread->tid, 0, 0);
        else if (!ptrace(PTRACE_DETACH, thread->tid, 0, 0))
            thread_remove(thread);
    }
}

static bool read_section(int fd, const Elf64_Ehdr *header, size_t index, Elf64_Shdr *section)
{
    off_t at = (off_t)(header->e_shoff + index * sizeof(*section));
    return index < header->e_shnum && pread(fd, section, sizeof(*section), at) == sizeof(*section);
}

/* Whether its program imports ptrace or a leak checker. A free thread's call would go unseen. */
bool may_use_ptrace(const struct thread *thread)
{
    char link[64], *table = NULL;
    Elf64_Ehdr header = {0};
    Elf64_Shdr section = {0};
    ssize_t size = 0;
    snprintf(link, sizeof(link), "/proc/%d/exe", thread->tid);
    int fd = open(link, O_RDONLY);
    if (read(fd, &header, sizeof(header)) == sizeof(header))
        for (size_t i = 0; section.sh_type != SHT_DYNSYM && i < header.e_shnum; i++)
            read_section(fd, &header, i, &section);
    if (section.sh_type == SHT_DYNSYM && read_section(fd, &header, section.sh_link, &section) &&
        section.sh_size <= MOST_NAMES && (table = calloc(1, section.sh_size + 1)))
        size = pread(fd, table, section.sh_size, (off_t)section.sh_offset);
    bool found = false;
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(table + at) + 1)
        found |= !strcmp(table + at, "ptrace") || !strncmp(table + at, "libasan.so", 10) ||
                 !strncmp(table + at, "liblsan.so", 10);
    free(table);
    close(fd);
    return found;
}
