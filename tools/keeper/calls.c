/* The system calls that make a footprint, and what is noted of each. */
#include "watch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE 0 /* every call counts as foreign, and so as unseen */
#endif

/* These are newer than some C libraries, and the same on every CPU. */
enum { IO_URING_SETUP = 425, OPENAT2 = 437, FACCESSAT2 = 439 };

enum action {
    LOOKS,
    EXECUTES,
    OPENS,         /* its flags follow the path */
    OPENS_BY_HOW,  /* a pointer to its flags follows the path */
    CREATES,       /* as an open that truncates */
    CHANGES,       /* every path that it names */
    MAKES_FOLDER,  /* from here on, up to MAKES_SYMLINK, it fails if the path exists */
    MAKES_FILE,    /* or a hard link */
    MAKES_SYMLINK, /* to its first argument */
    MAPS,
    BINDS,
    CONNECTS,
    AIMS_AT_PROCESS,
    COUNTS_CPUS,
    STARTS_KERNEL_THREADS,
    CHANGES_SYSTEM,
    TRACES,
    NAMES_TRACER,
};

/* A path is in the argument of that number, counted from 1. AT puts a folder's descriptor first. */
#define AT(number) (-(number))

static const struct signature {
    long number;
    enum action action;
    int paths[2];
} signatures[] = {
#ifdef SYS_open
    {SYS_open, OPENS, {1}},
    {SYS_creat, CREATES, {1}},
    {SYS_stat, LOOKS, {1}},
    {SYS_lstat, LOOKS, {1}},
    {SYS_access, LOOKS, {1}},
    {SYS_readlink, LOOKS, {1}},
    {SYS_unlink, CHANGES, {1}},
    {SYS_rmdir, CHANGES, {1}},
    {SYS_chmod, CHANGES, {1}},
    {SYS_rename, CHANGES, {1, 2}},
    {SYS_mkdir, MAKES_FOLDER, {1}},
    {SYS_mknod, MAKES_FILE, {1}},
    {SYS_link, MAKES_FILE, {2}},
    {SYS_symlink, MAKES_SYMLINK, {2}},
#endif
#ifdef SYS_renameat
    {SYS_renameat, CHANGES, {AT(2), AT(4)}},
#endif
#ifdef SYS_newfstatat
    {SYS_newfstatat, LOOKS, {AT(2)}},
#endif
    {SYS_openat, OPENS, {AT(2)}},
    {OPENAT2, OPENS_BY_HOW, {AT(2)}},
    {SYS_statx, LOOKS, {AT(2)}},
    {SYS_faccessat, LOOKS, {AT(2)}},
    {FACCESSAT2, LOOKS, {AT(2)}},
    {SYS_readlinkat, LOOKS, {AT(2)}},
    {SYS_chdir, LOOKS, {1}},
    {SYS_execve, EXECUTES, {1}},
    {SYS_execveat, EXECUTES, {AT(2)}},
    {SYS_unlinkat, CHANGES, {AT(2)}},
    {SYS_truncate, CHANGES, {1}},
    {SYS_fchmodat, CHANGES, {AT(2)}},
    {SYS_utimensat, CHANGES, {AT(2)}},
    {SYS_setxattr, CHANGES, {1}},
    {SYS_renameat2, CHANGES, {AT(2), AT(4)}},
    {SYS_mkdirat, MAKES_FOLDER, {AT(2)}},
    {SYS_mknodat, MAKES_FILE, {AT(2)}},
    {SYS_linkat, MAKES_FILE, {AT(4)}},
    {SYS_symlinkat, MAKES_SYMLINK, {AT(3)}},
    {SYS_mmap, MAPS, {0}},
    {SYS_bind, BINDS, {0}},
    {SYS_connect, CONNECTS, {0}},
    {SYS_kill, AIMS_AT_PROCESS, {0}},
    {SYS_sched_setaffinity, AIMS_AT_PROCESS, {0}},
    {SYS_sched_getaffinity, COUNTS_CPUS, {0}},
    {IO_URING_SETUP, STARTS_KERNEL_THREADS, {0}},
    {SYS_mount, CHANGES_SYSTEM, {0}},
    {SYS_umount2, CHANGES_SYSTEM, {0}},
    {SYS_swapon, CHANGES_SYSTEM, {0}},
    {SYS_swapoff, CHANGES_SYSTEM, {0}},
    {SYS_finit_module, CHANGES_SYSTEM, {0}},
    {SYS_delete_module, CHANGES_SYSTEM, {0}},
    {SYS_shmget, CHANGES_SYSTEM, {0}},
    {SYS_semget, CHANGES_SYSTEM, {0}},
    {SYS_msgget, CHANGES_SYSTEM, {0}},
    {SYS_ptrace, TRACES, {0}},
    {SYS_prctl, NAMES_TRACER, {0}},
};
enum { SIGNATURES = sizeof(signatures) / sizeof(*signatures) };

bool is_native(uint32_t architecture)
{
    return architecture == ARCHITECTURE;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define JUMP(test, value, yes, no) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, yes, no)
#define RETURN(what) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##what)

/* With it, only the calls above stop the process. It stays for good, so no server may get it. */
bool install_filter(void)
{
    enum { HEAD = 9 };
    struct sock_filter code[HEAD + SIGNATURES + 2] = {
        LOAD(arch),
        JUMP(BPF_JEQ, ARCHITECTURE, 1, 0),
        RETURN(TRACE),
        LOAD(nr),
        JUMP(BPF_JEQ, SYS_mmap, 0, 4),
        LOAD(args[2]),
        JUMP(BPF_JSET, PROT_EXEC, 0, 1),
        RETURN(TRACE),
        RETURN(ALLOW),
        [HEAD + SIGNATURES] = RETURN(ALLOW),
        RETURN(TRACE),
    };
    for (int i = 0; i < SIGNATURES; i++)
        code[HEAD + i] = (struct sock_filter)JUMP(BPF_JEQ, signatures[i].number, SIGNATURES - i, 0);
    struct sock_fprog filter = {sizeof(code) / sizeof(*code), code};
    return !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) ||
           (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
            !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

/* Reads whole aligned words, which never reach into a page that the data does not. */
static bool peek(pid_t tid, uint64_t address, void *into, size_t size, bool is_text)
{
    char *bytes = into;
    for (size_t done = 0; done < size;) {
        size_t skipped = (address + done) % sizeof(long);
        errno = 0;
        long word = ptrace(PTRACE_PEEKDATA, tid, address + done - skipped, 0);
        if (errno)
            return false;
        for (size_t at = skipped; at < sizeof(word) && done < size; at++)
            if (!(bytes[done++] = ((char *)&word)[at]) && is_text)
                return true;
    }
    return !is_text;
}

static void join(char path[PATH_MAX], const char *folder, const char *name)
{
    bool alone = name[0] == '/';
    if (snprintf(path, PATH_MAX, "%s%s%s", alone ? "" : folder, alone ? "" : "/", name) >= PATH_MAX)
        path[0] = '\0';
}

static void make_absolute(pid_t tid, int folder_fd, const char *name, char path[PATH_MAX])
{
    char folder[PATH_MAX] = "";
    if (name[0] == '/' ||
        (folder_fd == AT_FDCWD ? proc_link(tid, "cwd", folder) : fd_link(tid, folder_fd, folder)))
        join(path, folder, name);
}

static void read_path(pid_t tid, const struct call *call, int where, char path[PATH_MAX])
{
    char name[PATH_MAX];
    int at = abs(where) - 1;
    path[0] = '\0';
    if (!where || !call->args[at])
        return;
    if (!peek(tid, call->args[at], name, sizeof(name), true))
        proc_link(tid, "exe", name); /* notes it if the process cannot be looked at */
    else if (name[0])
        make_absolute(tid, where < 0 ? (int)call->args[at - 1] : AT_FDCWD, name, path);
}

/* Resolves the links on the way to the path's last name, and returns its folder. */
static void resolve_folder(char path[PATH_MAX], char folder[PATH_MAX])
{
    char copy[PATH_MAX];
    size_t size = strlen(strcpy(copy, path));
    while (size > 1 && copy[size - 1] == '/')
        copy[--size] = '\0';
    char *slash = strrchr(copy, '/');
    *slash = '\0';
    if (slash > copy && realpath(copy, folder))
        join(path, folder, slash + 1);
    else
        strcpy(folder, copy);
}

static bool opens_to_write(const struct call *call)
{
    int flags = call->args[abs(call->signature->paths[0])];
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_CREAT;
}

/* Logs and databases are changed in place, and others may be using them meanwhile. */
static bool replaces(const struct call *call)
{
    enum action action = call->signature->action;
    return action == CHANGES ||
           (action <= CREATES && call->args[abs(call->signature->paths[0])] & O_TRUNC);
}

static enum next_step before_change(pid_t tid, struct call *call)
{
    enum action action = call->signature->action;
    for (int i = 0; i < 2 && call->paths[i][0]; i++) {
        char *path = call->paths[i], folder[PATH_MAX], text[PATH_MAX], target[PATH_MAX] = "";
        struct stat status;
        resolve_folder(path, folder);
        call->existed[i] = !lstat(path, &status);
        bool will_fail =
            action >= MAKES_FOLDER ? call->existed[i] : action == CHANGES && !call->existed[0];
        if (action == MAKES_SYMLINK && peek(tid, call->args[0], text, sizeof(text), true)) {
            join(target, folder, text);
            if (realpath(target, text))
                strcpy(target, text);
        }
        if (!will_fail && crosses_fence(path, target)) {
            proc_link(tid, "exe", text);
            note("fenced", path, text);
            return END_ALL;
        }
    }
    for (int i = 0; i < 2 && call->paths[i][0] && replaces(call); i++)
        before_replacing(call->paths[i], i ? "" : call->paths[1]);
    return AWAIT_RESULT;
}

/* A socket is named by its path, by @ and its abstract name, or by its port alone. */
static void read_address(pid_t tid, const struct call *call, char name[PATH_MAX])
{
    union {
        struct sockaddr_un local;
        struct sockaddr_in inet; /* IPv6 has its port in the same place */
        char bytes[sizeof(struct sockaddr_un) + 1];
    } address = {0};
    size_t size = (socklen_t)call->args[2];
    name[0] = '\0';
    if (size >= sizeof(address.bytes) || !peek(tid, call->args[1], &address, size, false))
        return;
    int family = address.local.sun_family, port = ntohs(address.inet.sin_port);
    const char *path = address.bytes + offsetof(struct sockaddr_un, sun_path);
    if ((family == AF_INET || family == AF_INET6) && port)
        sprintf(name, "port %d", port);
    else if (family == AF_UNIX && path[0])
        make_absolute(tid, AT_FDCWD, path, name);
    else if (family == AF_UNIX && path[1])
        sprintf(name, "@%s", path + 1);
    else if (family == AF_NETLINK)
        strcpy(name, "netlink");
}

static enum next_step hindered(const char *why)
{
    note("hindered", why, "");
    return LET_GO;
}

/* Whether call_entered can find that the process must be let go. */
bool may_be_hindered(long number)
{
    return number == SYS_execve || number == SYS_execveat || number == SYS_ptrace ||
           number == SYS_prctl;
}

enum next_step call_entered(pid_t tid, long number, struct call *call)
{
    const struct signature *signature = signatures;
    while (signature->number != number)
        if (++signature == signatures + SIGNATURES)
            return CARRY_ON;
    call->signature = signature;
    for (int i = 0; i < 2; i++)
        read_path(tid, call, signature->paths[i], call->paths[i]);
    char *path = call->paths[0], program[PATH_MAX];
    uint64_t *args = call->args, *flags = &args[abs(signature->paths[0])];
    if (signature->paths[0] && !path[0])
        return CARRY_ON;

    switch (signature->action) {
    case LOOKS:
        note("look", path, "");
        return CARRY_ON;
    case EXECUTES:
        note("look", path, "");
        return gains_privilege(path) ? hindered("it runs a set-user-ID program") : AWAIT_RESULT;
    case CREATES:
        *flags = O_WRONLY | O_CREAT | O_TRUNC;
        return before_change(tid, call);
    case OPENS_BY_HOW:
        peek(tid, *flags, flags, sizeof(*flags), false);
        /* fall through */
    case OPENS:
        return opens_to_write(call) ? before_change(tid, call) : AWAIT_RESULT;
    case CHANGES ... MAKES_SYMLINK:
        return before_change(tid, call);
    case MAPS:
        if (args[2] & PROT_EXEC && !(args[3] & MAP_ANONYMOUS) && fd_link(tid, args[4], path) &&
            proc_link(tid, "exe", program))
            note("map", path, program);
        return CARRY_ON;
    case BINDS: /* a bind that fails shows a clash all the more */
        read_address(tid, call, path);
        if (path[0])
            note("bind", path, "");
        return CARRY_ON;
    case CONNECTS:
        read_address(tid, call, path);
        return path[0] ? AWAIT_RESULT : CARRY_ON;
    case COUNTS_CPUS: /* pthread_getattr_np asks by thread id, as every Rust program starts */
        if (!(pid_t)args[0])
            rule_out_serial(); /* on one CPU it might do other work */
        return CARRY_ON;
    case STARTS_KERNEL_THREADS:
        rule_out_serial();
        return CARRY_ON;
    case AIMS_AT_PROCESS:
        if (number == SYS_sched_setaffinity)
            rule_out_serial();
        return args[0] && args[1] && !is_watched(abs((pid_t)args[0])) ? AWAIT_RESULT : CARRY_ON;
    case CHANGES_SYSTEM:
        return AWAIT_RESULT;
    case NAMES_TRACER: /* as LeakSanitizer does, before it traces its own process */
        if ((int)args[0] != PR_SET_PTRACER)
            return CARRY_ON;
        /* fall through */
    case TRACES:
        return hindered("it uses ptrace itself");
    }
    return CARRY_ON;
}

static void note_opened(pid_t tid, const struct call *call, int fd)
{
    char path[PATH_MAX];
    struct stat status;
    int flags = call->args[abs(call->signature->paths[0])];
    if (!fd_link(tid, fd, path) || stat(path, &status))
        return; /* a pipe, or a file without a name */
    if (strcmp(path, call->paths[0]))
        note("via", call->paths[0], "");
    if (flags & O_PATH)
        note("look", path, "");
    else if (S_ISDIR(status.st_mode))
        note("list", path, "");
    else if (!opens_to_write(call))
        note("read", path, "");
    else if (S_ISFIFO(status.st_mode))
        note("connect", path, "");
    else {
        if (!call->existed[0])
            note("new", path, "");
        bool keeps = call->existed[0] && !(flags & O_TRUNC);
        bool reads = (flags & O_ACCMODE) != O_WRONLY;
        note(keeps && reads ? "update" : flags & O_APPEND ? "append" : "write", path, "");
    }
}

void call_returned(pid_t tid, const struct call *call, int64_t result)
{
    enum action action = call->signature->action;
    if (action == CONNECTS) {
        if (!result || result == -EINPROGRESS)
            note("connect", call->paths[0], "");
    } else if (result < 0) {
        if (call->paths[0][0])
            note("look", call->paths[0], "");
    } else if (action == AIMS_AT_PROCESS || action == CHANGES_SYSTEM) {
        note("outside", "", "");
    } else if (action == EXECUTES) {
        note("exec", call->paths[0], ""); /* a script, unless it is the program noted already */
    } else if (action <= CREATES) {
        note_opened(tid, call, result);
    } else {
        for (int i = 0; i < 2 && call->paths[i][0]; i++) {
            if (!call->existed[i])
                note("new", call->paths[i], "");
            if (action != MAKES_FOLDER)
                note("write", call->paths[i], "");
        }
    }
}
