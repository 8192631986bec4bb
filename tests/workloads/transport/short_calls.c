/*
 * Linked into the transport programs with --wrap. With $SHORT_CALLS set, every call that moves
 * bytes is cut to an odd length. With $FLIP_A_BYTE set, what is received arrives damaged. With
 * $BURN_NS set, every read uses that much CPU time.
 */
#include <fcntl.h>
#include <liburing.h>
#include <linux/fiemap.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define WRAP(name, ...)                                                                            \
    __typeof__(name) __real_##name, __wrap_##name;                                                 \
    ssize_t __wrap_##name(__VA_ARGS__)

static size_t cut(size_t size)
{
    static unsigned calls;
    return getenv("SHORT_CALLS") && size ? 1 + ++calls * 7919u % size : size;
}

static ssize_t damaged(void *data, ssize_t got)
{
    if (got > 1 && getenv("FLIP_A_BYTE"))
        ((char *)data)[1] ^= 1;
    return got;
}

WRAP(read, int fd, void *data, size_t size)
{
    const char *burn = getenv("BURN_NS");
    for (clock_t began = clock(); burn && (clock() - began) * 1000 <= atol(burn);)
        continue;
    return damaged(data, __real_read(fd, data, cut(size)));
}

WRAP(pread, int fd, void *data, size_t size, off_t at)
{
    return damaged(data, __real_pread(fd, data, cut(size), at));
}

WRAP(recv, int fd, void *data, size_t size, int flags)
{
    return damaged(data, __real_recv(fd, data, cut(size), flags));
}

WRAP(write, int fd, const void *data, size_t size)
{
    return __real_write(fd, data, fd == STDERR_FILENO ? size : cut(size));
}

WRAP(send, int fd, const void *data, size_t size, int flags)
{
    return __real_send(fd, data, cut(size), flags);
}

WRAP(vmsplice, int fd, const struct iovec *parts, size_t count, unsigned flags)
{
    return __real_vmsplice(fd, &(struct iovec){parts->iov_base, cut(parts->iov_len)}, count, flags);
}

WRAP(sendfile, int to, int from, off_t *at, size_t size)
{
    return __real_sendfile(to, from, at, cut(size));
}

WRAP(splice, int from, loff_t *from_at, int to, loff_t *to_at, size_t size, unsigned flags)
{
    return __real_splice(from, from_at, to, to_at, cut(size), flags);
}

WRAP(copy_file_range, int from, loff_t *from_at, int to, loff_t *to_at, size_t size, unsigned flags)
{
    if (getenv("SERVER_COPIES")) /* the file grows, and none of it enters the page cache */
        return ftruncate(to, *from_at += (loff_t)size) ? -1 : (ssize_t)size;
    return __real_copy_file_range(from, from_at, to, to_at, cut(size), flags);
}

__typeof__(io_uring_submit_and_wait) __real_io_uring_submit_and_wait;

int __wrap_io_uring_submit_and_wait(struct io_uring *ring, unsigned count)
{
    for (unsigned i = ring->sq.sqe_head; i != ring->sq.sqe_tail; i++) {
        struct io_uring_sqe *entry = &ring->sq.sqes[i & *ring->sq.kring_mask];
        entry->len = (unsigned)cut(entry->len);
    }
    return __real_io_uring_submit_and_wait(ring, count);
}

/* Stands in for a file system with reflinks; the programs' only ioctl is FIEMAP. */
int __wrap_ioctl(int fd, unsigned long request, struct fiemap *map)
{
    (void)fd;
    (void)request;
    map->fm_mapped_extents = 1;
    map->fm_extents[0].fe_flags = getenv("SHARED_EXTENTS") ? FIEMAP_EXTENT_SHARED : 0;
    return 0;
}
