/* What a descriptor or a path in a call stands for. */
#include "watch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MEMORY_DEVICES 1 /* the major number of /dev/null, /dev/zero and /dev/urandom */

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static void read_link(const char *link, char *target, size_t size)
{
    ssize_t length = readlink(link, target, size - 1);
    target[length > 0 ? length : 0] = '\0';
}

/* Terminals, event descriptors, folders, /proc and /sys are of the kind "other". */
static const char *kind_of(const struct stat *status, const char *path)
{
    if (S_ISFIFO(status->st_mode))
        return "pipe";
    if (S_ISSOCK(status->st_mode))
        return "socket";
    if (S_ISCHR(status->st_mode) && major(status->st_rdev) == MEMORY_DEVICES)
        return "device";
    bool made_up = *path != '/' || starts_with(path, "/proc/") || starts_with(path, "/sys/");
    return (S_ISREG(status->st_mode) || S_ISBLK(status->st_mode)) && !made_up ? "file" : "other";
}

/* Opens the end that the thread holds already, so the other end sees no change. */
static int pipe_size(const char *link, int flags)
{
    int fd = open(link, (flags & O_ACCMODE) | O_NONBLOCK);
    int size = fcntl(fd, F_GETPIPE_SZ);
    close(fd);
    return size > 0 ? size : 0;
}

void describe_fd(pid_t tid, int fd, struct file *file)
{
    char link[64];
    struct stat status;
    *file = (struct file){.fd = fd};
    snprintf(link, sizeof(link), "/proc/%d/fd/%d", tid, fd);
    if (fd < 0 || stat(link, &status))
        return;
    read_link(link, file->path, sizeof(file->path));
    file->kind = kind_of(&status, file->path);
    file->character = S_ISCHR(status.st_mode);
    file->device = status.st_dev;
    file->inode = status.st_ino;
    file->size = (uint64_t)status.st_size;
    file->changed_ns = (uint64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    if (S_ISSOCK(status.st_mode)) { /* its protocol, such as TCP or UNIX-STREAM */
        memset(file->path, 0, 32);
        getxattr(link, "system.sockprotoname", file->path, 31);
    }
}

bool is_kind(const struct file *file, const char *kind)
{
    return file->kind && !strcmp(file->kind, kind);
}

bool is_unix_socket(const struct file *file)
{
    return is_kind(file, "socket") && starts_with(file->path, "UNIX");
}

static void add_state(pid_t tid, struct file *file)
{
    char name[64], text[128];
    snprintf(name, sizeof(name), "fdinfo/%d", file->fd);
    read_proc(tid, name, text, sizeof(text));
    sscanf(text, "pos: %" SCNu64 " flags: %o", &file->position, (unsigned *)&file->flags);
    snprintf(name, sizeof(name), "/proc/%d/fd/%d", tid, file->fd);
    if (!strcmp(file->kind, "pipe"))
        file->pipe_size = pipe_size(name, file->flags);
}

/* The descriptor that a call is about. With `detailed`, also its position, flags and capacity. */
void describe_subject(pid_t tid, const struct call *call, struct file *file, bool detailed)
{
    unsigned shape = shape_of(call->number);
    struct pollfd first = {.fd = -1};
    if (shape & POLLS && call->args[1])
        read_memory(tid, call->args[0], &first, sizeof(first));
    if (call->number == SYS_mmap && !(call->args[3] & MAP_ANONYMOUS))
        first.fd = (int)call->args[4];
    describe_fd(tid, shape & (FD | PATH_AT) ? (int)call->args[0] : first.fd, file);
    if (detailed && file->kind && shape & (READS | WRITES | SPLICES))
        add_state(tid, file);
}

/* The second descriptor of a splice, sendfile or copy_file_range. */
void describe_other_end(pid_t tid, const struct call *call, struct file *file, bool detailed)
{
    struct call other = {call->number, {call->args[call->number == SYS_sendfile ? 1 : 2]}};
    describe_subject(tid, &other, file, detailed);
}

/* Made absolute, since the same relative name in two folders is two files. */
void describe_path(pid_t tid, const struct call *call, char *path, size_t size)
{
    unsigned shape = shape_of(call->number);
    char given[256] = "", link[64], folder[255] = "";
    if (shape & (PATH | PATH_AT))
        read_memory(tid, call->args[shape & PATH ? 0 : 1], given, sizeof(given) - 1);
    if (*given && *given != '/') {
        if (shape & PATH || (int)call->args[0] == AT_FDCWD)
            snprintf(link, sizeof(link), "/proc/%d/cwd", tid);
        else
            snprintf(link, sizeof(link), "/proc/%d/fd/%d", tid, (int)call->args[0]);
        read_link(link, folder, sizeof(folder));
    }
    /* A name that was cut short could be taken for another file's. */
    if (strlen(given) == sizeof(given) - 1 || strlen(folder) == sizeof(folder) - 1)
        *path = '\0';
    else
        snprintf(path, size, "%s%s%s", folder, *folder ? "/" : "", given);
}

void emit_file(const char *key, const struct file *file)
{
    if (!file->kind)
        return;
    event_raw(",\"%s\":{\"kind\":\"%s\",\"fd\":%d", key, file->kind, file->fd);
    event_text("path", file->path);
    event_int("device", (int64_t)file->device);
    event_int("inode", (int64_t)file->inode);
    event_int("size", (int64_t)file->size);
    event_int("changed_ns", (int64_t)file->changed_ns);
    event_int("position", (int64_t)file->position);
    event_int("flags", file->flags);
    event_int("pipe_size", file->pipe_size);
    event_raw("}");
}
