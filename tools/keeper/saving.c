/*
 * Saves what a build is about to replace or remove outside its tree. If the build is then stopped
 * at the fence, the lab puts it all back (runner/bytelab/revisions/builds/undo.py).
 */
#include "watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_BYTES = 1 << 30 };

static bool copy_file(const char *from, const char *to, const struct stat *status)
{
    int in = open(from, O_RDONLY | O_CLOEXEC), out = creat(to, 0600);
    ssize_t sent = in < 0 || out < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(out, in, NULL, MAX_BYTES);
    struct timespec times[] = {status->st_atim, status->st_mtim};
    bool whole = !sent && !fchmod(out, status->st_mode) && !futimens(out, times);
    close(in), close(out);
    return whole;
}

void save_original(const char *path, const char *folder)
{
    static unsigned saved;
    char copy[PATH_MAX], target[PATH_MAX] = "";
    struct stat status;
    if (was_noted("touched", path) || lstat(path, &status))
        return;
    note("touched", path, "");
    snprintf(copy, sizeof(copy), "%s/%u", folder, saved++);
    bool kept = false;
    if (S_ISLNK(status.st_mode))
        kept = readlink(path, target, sizeof(target) - 1) > 0 && !symlink(target, copy);
    else if (S_ISREG(status.st_mode) && status.st_size <= MAX_BYTES)
        kept = copy_file(path, copy, &status);
    if (kept)
        note("saved", path, copy);
}
