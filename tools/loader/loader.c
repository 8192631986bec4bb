/*
 * Preloaded in a run on another libc. A program names its loader by a full path, so the programs
 * that a cell starts in turn would go back to the host's libc. This starts them as the lab starts
 * the first (runner/bytelab/execute/processes/user_space.py):
 *
 *     $BYTELAB_LOADER --library-path $BYTELAB_LIBC:$LD_LIBRARY_PATH PROGRAM ARGUMENTS...
 *
 * It does so if the path of the program's own loader ends in $BYTELAB_LOADER_FOR. What it misses
 * shows in the cell's footprint. It may be called after vfork, so it allocates nothing.
 */
#undef _FORTIFY_SOURCE /* whose readlink is inline */
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma weak dlsym /* before glibc 2.34 it is in a library of its own */

enum { FIRST_LINE = 256 }; /* as much of a script as Linux reads */

struct spawn {
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static const char *variable(char *const envp[], const char *name)
{
    size_t length = strlen(name);
    for (; envp && *envp; envp++)
        if (!strncmp(*envp, name, length) && (*envp)[length] == '=')
            return *envp + length + 1;
    return "";
}

static bool has_loader(const char *program, const char *ending)
{
    char loader[PATH_MAX] = "";
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    int fd = open(program, O_RDONLY | O_CLOEXEC);
    bool is_elf = read(fd, &header, sizeof(header)) == sizeof(header) &&
                  !memcmp(header.e_ident, ELFMAG "\2", SELFMAG + 1);
    for (int n = 0; is_elf && n < header.e_phnum && !loader[0]; n++) {
        off_t at = header.e_phoff + n * sizeof(segment);
        if (pread(fd, &segment, sizeof(segment), at) != sizeof(segment))
            break;
        if (segment.p_type == PT_INTERP && pread(fd, loader, PATH_MAX - 1, segment.p_offset) < 0)
            break;
    }
    close(fd);
    size_t length = strlen(loader), wanted = strlen(ending);
    return length && length >= wanted && !strcmp(loader + length - wanted, ending);
}

/* Adds a script's interpreter and its one argument to `words`, and returns their new end. */
static const char **add_interpreter(const char *path, char line[FIRST_LINE], const char **words)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, line, FIRST_LINE - 1);
    close(fd);
    if (size < 2 || memcmp(line, "#!", 2))
        return words;
    line[size] = '\0';
    char *end = line + strcspn(line, "\n"), *rest = line + 2 + strspn(line + 2, " \t");
    while (end[-1] == ' ' || end[-1] == '\t')
        end--;
    *end = '\0';
    *words++ = strsep(&rest, " \t");
    if (rest)
        *words++ = rest + strspn(rest, " \t");
    return words;
}

/* Replaces this process, unless there is `spawn`. */
static int start(const char *path, char *const argv[], char *const envp[], struct spawn *spawn)
{
    size_t count = 0;
    while (argv[count])
        count++;
    const char *libc = variable(envp, "BYTELAB_LIBC"), *own = variable(envp, "LD_LIBRARY_PATH");
    char line[FIRST_LINE], folders[strlen(libc) + strlen(own) + 2];
    snprintf(folders, sizeof(folders), "%s%s%s", libc, own[0] ? ":" : "", own);

    /* The program's words are put in first, and the loader's before them. */
    const char *loader = variable(envp, "BYTELAB_LOADER"), *room[count + 10], **words = room + 5;
    char real[PATH_MAX];
    if (loader[0] && count && strchr(path, '/') && !access(path, X_OK)) {
        const char **end = add_interpreter(path, line, words), *program;
        *end++ = path;
        memcpy(end, argv + 1, count * sizeof(*argv));
        if (has_loader(program = words[0], variable(envp, "BYTELAB_LOADER_FOR"))) {
            if (variable(envp, "BYTELAB_LOADER_ARGV0")[0] && realpath(program, real))
                words[0] = real, *--words = program, *--words = "--argv0";
            *--words = folders, *--words = "--library-path", *--words = loader;
            path = loader, argv = (char *const *)words;
        }
    }
    if (!spawn)
        return syscall(SYS_execve, path, argv, envp);
    __typeof__(posix_spawn) *next = dlsym ? dlsym(RTLD_NEXT, "posix_spawn") : NULL;
    return next ? next(spawn->pid, path, spawn->actions, spawn->attributes, argv, envp) : ENOSYS;
}

static const char *on_path(const char *name, char found[PATH_MAX])
{
    if (strchr(name, '/'))
        return name;
    for (const char *folder = getenv("PATH") ?: "/bin:/usr/bin";; folder++) {
        int length = strcspn(folder, ":");
        snprintf(found, PATH_MAX, "%.*s/%s", length ?: 1, length ? folder : ".", name);
        int directory = open(found, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (directory < 0 && !access(found, X_OK))
            return found;
        close(directory);
        if (!*(folder += length))
            return ""; /* for which Linux says ENOENT */
    }
}

/* Java finds its files through /proc/self/exe, and Node starts itself by it, but it is the loader.
 */
ssize_t readlink(const char *path, char *target, size_t size)
{
    char program[PATH_MAX];
    bool is_program = !strcmp(path, "/proc/self/exe") && !has_loader(path, "");
    if (!is_program || !realpath(program_invocation_name, program))
        return syscall(SYS_readlinkat, AT_FDCWD, path, target, size);
    size = strnlen(program, size);
    memcpy(target, program, size);
    return size;
}

int execve(const char *path, char *const argv[], char *const envp[])
{
    return start(path, argv, envp, NULL);
}

int execv(const char *path, char *const argv[])
{
    return start(path, argv, environ, NULL);
}

int execvpe(const char *name, char *const argv[], char *const envp[])
{
    char found[PATH_MAX];
    const char *path = on_path(name, found);
    start(path, argv, envp, NULL);
    if (errno != ENOEXEC || !argv[0])
        return -1;
    /* POSIX gives a script without #! to the shell. */
    size_t count = 1;
    while (argv[count])
        count++;
    const char *words[count + 2];
    words[0] = "/bin/sh", words[1] = path;
    memcpy(words + 2, argv + 1, count * sizeof(*argv));
    return start(words[0], (char *const *)words, envp, NULL);
}

int execvp(const char *name, char *const argv[])
{
    return execvpe(name, argv, environ);
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    return start(path, argv, envp, &(struct spawn){pid, actions, attributes});
}

int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    char found[PATH_MAX];
    return start(on_path(name, found), argv, envp, &(struct spawn){pid, actions, attributes});
}
