/* What /proc says of a process, above all of one that has just begun a new program. */
#include "watch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* False unless it leads to a path, as a pipe's descriptor does not. */
bool proc_link(pid_t tid, const char *name, char target[PATH_MAX])
{
    char link[64];
    snprintf(link, sizeof(link), "/proc/%d/%s", tid, name);
    ssize_t size = readlink(link, target, PATH_MAX - 1);
    if (size < 0 && errno == EACCES)
        note("unseen", "one of its programs forbids being looked at", "");
    target[size > 0 && target[0] == '/' ? size : 0] = '\0';
    return target[0];
}

bool fd_link(pid_t tid, int fd, char target[PATH_MAX])
{
    char name[24];
    snprintf(name, sizeof(name), "fd/%d", fd);
    return proc_link(tid, name, target);
}

/* Calls `visit` with each item of the file until it returns false. */
static void each_item(pid_t tid, const char *name, int separator, const char *program,
                      bool (*visit)(pid_t tid, char *item, int number, const char *program))
{
    char path[64], *item = NULL;
    size_t size = 0;
    snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
    FILE *file = fopen(path, "re");
    for (int number = 0; file && getdelim(&item, &size, separator, file) > 0; number++)
        if (!visit(tid, item, number, program))
            break;
    free(item);
    if (file)
        fclose(file);
}

/* The kernel maps the dynamic loader without any system call. */
static bool note_loader(pid_t tid, char *line, int number, const char *program)
{
    (void)tid, (void)number;
    line[strcspn(line, "\n")] = '\0';
    const char *path = strchr(line, '/');
    if (path && strcmp(path, program))
        note("map", path, program);
    return true;
}

static void note_from_cwd(pid_t tid, const char *kind, const char *path, const char *program)
{
    char cwd[PATH_MAX] = "", *whole;
    if (path[0] != '/')
        proc_link(tid, "cwd", cwd);
    if (asprintf(&whole, "%s%s%s", cwd, cwd[0] ? "/" : "", path) < 0)
        return;
    note(kind, whole, program);
    free(whole);
}

static bool note_loader_variable(pid_t tid, char *item, int number, const char *program)
{
    (void)number;
    const char *name = strsep(&item, "=");
    bool preloads = !strcmp(name, "LD_PRELOAD");
    if (!preloads && strcmp(name, "LD_LIBRARY_PATH"))
        return true;
    for (const char *entry; (entry = strsep(&item, preloads ? ": " : ":;"));) {
        if (entry[0] && preloads)
            note("preload", entry, program);
        else if (entry[0])
            note_from_cwd(tid, "search", entry, program);
    }
    return true;
}

/* An interpreter's first operand is the script that it runs. */
static bool note_first_operand(pid_t tid, char *word, int number, const char *program)
{
    if (!number || word[0] == '-')
        return true;
    if (strlen(word) < PATH_MAX)
        note_from_cwd(tid, "operand", word, program);
    return false;
}

void note_image(pid_t tid)
{
    char program[PATH_MAX];
    if (!proc_link(tid, "exe", program))
        return;
    note("exec", program, "");
    each_item(tid, "maps", '\n', program, note_loader);
    each_item(tid, "environ", '\0', program, note_loader_variable);
    each_item(tid, "cmdline", '\0', program, note_first_operand);
}

/* A watched process gets no privilege from the file that it executes, so sudo would fail. */
bool gains_privilege(const char *program)
{
    struct stat status;
    if (!geteuid() || stat(program, &status) || !S_ISREG(status.st_mode))
        return false;
    return status.st_mode & (S_ISUID | S_ISGID) ||
           getxattr(program, "security.capability", NULL, 0) > 0;
}
