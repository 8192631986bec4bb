/*
 * Look-ups of one cached path, which all threads share. The path is relative, so that the depth of
 * --folder adds nothing to it.
 */
#include "fail.h"
#include "loop.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH "usr/share/doc/bytelab/README"

static const char *const folders[] = {"usr", "usr/share", "usr/share/doc", "usr/share/doc/bytelab"};
static const int depth = sizeof(folders) / sizeof(*folders);
static char top_path[PATH_MAX];
static int top;
static ino_t inode;

static void remove_tree(void)
{
    unlinkat(top, PATH, 0);
    for (int i = depth; i--;)
        unlinkat(top, folders[i], AT_REMOVEDIR);
    rmdir(top_path);
}

static void prepare_tree(struct worker *worker)
{
    if (worker->number)
        return;
    snprintf(top_path, sizeof(top_path), "%s/kernel-loop-XXXXXX", folder);
    if (!mkdtemp(top_path) || (top = open(top_path, O_PATH)) < 0)
        fail_errno("a temporary folder in %s", folder);
    atexit(remove_tree);
    for (int i = 0; i < depth; i++)
        if (mkdirat(top, folders[i], 0700))
            fail_errno("making %s/%s", top_path, folders[i]);
    struct stat status;
    int fd = openat(top, PATH, O_WRONLY | O_CREAT, 0600);
    if (fd < 0 || fstat(fd, &status) || close(fd))
        fail_errno("making %s/%s", top_path, PATH);
    inode = status.st_ino;
}

/* Growing the table of descriptors later, when threads share it, would wait for RCU. */
static void prepare_descriptors(struct worker *worker)
{
    prepare_tree(worker);
    int highest = top + BATCH * (worker->number + 1) + 1, fd = fcntl(top, F_DUPFD, highest);
    if (fd < 0)
        skip("these threads need over %d descriptors; raise `ulimit -n`", highest);
    close(fd);
}

static void open_and_close(struct worker *worker, uint64_t count)
{
    (void)worker;
    for (int fds[BATCH], batch; (batch = next_batch(&count));) {
        for (int i = 0; i < batch; i++)
            if ((fds[i] = openat(top, PATH, O_RDONLY)) < 0)
                fail_errno("opening %s", PATH);
        for (int i = 0; i < batch; i++)
            if (close(fds[i]))
                fail_errno("closing %s", PATH);
    }
}

static void stat_file(struct worker *worker, uint64_t count)
{
    (void)worker;
    while (count--) {
        struct stat status;
        if (fstatat(top, PATH, &status, 0))
            fail_errno("stat of %s", PATH);
        if (status.st_ino != inode)
            fail("stat found another file than the one that was made");
    }
}

const struct operation open_close = {"open", prepare_descriptors, .repeat = open_and_close};
const struct operation stat_path = {"stat", prepare_tree, .repeat = stat_file};
