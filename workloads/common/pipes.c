#include "pipes.h"

#include "clock.h"
#include "fail.h"
#include "restrictions.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool is_pipe(int fd)
{
    struct stat status;
    return !fstat(fd, &status) && S_ISFIFO(status.st_mode);
}

static __attribute__((noreturn)) void skip_pipe_size(size_t size)
{
    if (errno == ENOMEM)
        skip("no memory for a pipe of %zu KiB; free some", size >> 10);
    size_t most = (size_t)read_sysctl("fs/pipe-max-size"), usual = 1 << 20;
    if (size > most)
        skip("a pipe of %zu KiB was refused, as fs.pipe-max-size is %zu KiB; run "
             "`sudo sysctl fs.pipe-max-size=%zu`",
             size >> 10, most >> 10, size > usual ? size : usual);
    skip("a pipe of %zu KiB was refused, as this user's pipes hold all the pages that they may; "
         "run `sudo sysctl fs.pipe-user-pages-soft=0 fs.pipe-user-pages-hard=0`",
         size >> 10);
}

size_t require_pipe_size(int fd, size_t size)
{
    if (!is_pipe(fd))
        fail_usage("%s is not a pipe", fd == STDIN_FILENO ? "stdin" : "stdout");
    if (size > INT_MAX || size & (size - 1))
        fail_usage("--pipe-size: the kernel grants only powers of two, up to 1G");
    int granted = size ? fcntl(fd, F_SETPIPE_SZ, (int)size) : fcntl(fd, F_GETPIPE_SZ);
    if (granted < 0 && (errno == EPERM || errno == ENOMEM))
        skip_pipe_size(size);
    if (granted < 0)
        fail_errno("F_SETPIPE_SZ");
    if (size && (size_t)granted != size)
        skip("asked for a pipe of %zu bytes and got %d; ask for whole pages", size, granted);
    return (size_t)granted;
}

size_t grow_pipe(int fd, size_t size)
{
    size_t current = require_pipe_size(fd, 0);
    for (; size > current; size /= 2) {
        int granted = fcntl(fd, F_SETPIPE_SZ, (int)size);
        if (granted > 0)
            return (size_t)granted;
    }
    return current;
}

void fail_splicing(const char *call)
{
    if (errno == EPERM || errno == ENOSYS)
        skip("%s is refused here (%s); allow it in the seccomp or container profile", call,
             strerror(errno));
    fail_errno("%s", call);
}

bool write_all(int fd, const void *data, size_t size)
{
    for (const char *next = data; size;) {
        ssize_t written = write(fd, next, size);
        if (written >= 0) {
            next += written;
            size -= (size_t)written;
        } else if (errno == EPIPE) {
            return false;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            fail_errno("write");
        }
    }
    return true;
}

void spin_for(uint64_t ns)
{
    for (uint64_t end = ns ? now_ns() + ns : 0; ns && now_ns() < end;)
        continue;
}
