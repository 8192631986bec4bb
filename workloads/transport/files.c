#include "files.h"

#include "fail.h"
#include "memory.h"
#include "options.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define ATTEMPTS 5 /* a page that is busy survives an eviction */
#define MOVE_SCRATCH "set XDG_CACHE_HOME to a folder on a local disk"

void skip_if_full(void)
{
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)
        skip("no room for the file (%m); free some disk space, or raise the quota or ulimit -f");
}

void skip_direct(void)
{
    skip("the file system does not honour O_DIRECT; " MOVE_SCRATCH " with ext4 or XFS");
}

static bool write_noise(int fd, uint64_t size)
{
    static uint64_t block[MIB / sizeof(uint64_t)];
    uint64_t state = 1;
    for (uint64_t done = 0; done < size;) {
        for (size_t i = 0; i < COUNT_OF(block); i++) { /* xorshift64 */
            state ^= state << 13;
            state ^= state >> 7;
            block[i] = state ^= state << 17;
        }
        ssize_t written = write(fd, block, size - done < MIB ? size - done : MIB);
        if (written < 0)
            return false;
        done += (uint64_t)written;
    }
    /* Writeback must not run during a measurement, and dirty pages cannot be evicted. */
    return !fdatasync(fd);
}

void make_source(const char *path, uint64_t size)
{
    struct stat status;
    if (!stat(path, &status)) {
        if ((uint64_t)status.st_size != size)
            fail_usage("--file: %s exists and has another size; remove it or choose another", path);
        return;
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0 && write_noise(fd, size) && !close(fd))
        return;
    int error = errno;
    if (fd >= 0)
        unlink(path);
    errno = error;
    skip_if_full();
    fail_errno("%s", path);
}

int open_nameless(const char *folder)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof(path), "%s/transport-XXXXXX", folder) >= PATH_MAX)
        fail_usage("--into: the path is too long");
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EOPNOTSUPP && (fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    if (fd < 0) {
        skip_if_full();
        fail_errno("making a file in %s", folder);
    }
    return fd;
}

uint8_t *map_whole(int fd, uint64_t size)
{
    uint8_t *data = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        skip("the file cannot be mapped (%m); use a local disk, or raise ulimit -v");
    return data;
}

static uint64_t pages_in(uint64_t size)
{
    return round_up(size, (size_t)getpagesize()) / (size_t)getpagesize();
}

uint64_t cached_pages(int fd, uint64_t size)
{
    uint64_t pages = pages_in(size), cached = 0;
    uint8_t *mapping = map_whole(fd, size), *resident = malloc(pages);
    if (!resident || mincore(mapping, size, resident))
        fail_errno("mincore");
    for (uint64_t page = 0; page < pages; page++)
        cached += resident[page] & 1;
    free(resident);
    munmap(mapping, size);
    return cached;
}

static void evict(int fd)
{
    struct statfs system;
    if (!fstatfs(fd, &system) && (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC))
        skip("a file in memory cannot be cold, nor read with O_DIRECT; " MOVE_SCRATCH);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

void require_cache(int fd, uint64_t size, bool cached)
{
    for (int attempt = 0; cached_pages(fd, size) != (cached ? pages_in(size) : 0); attempt++) {
        if (attempt == ATTEMPTS)
            skip(cached ? "the file does not stay in the page cache; free some memory"
                        : "the file's pages could not be evicted; use your own file on a local "
                          "disk, which nothing else has mapped");
        if (cached) {
            munmap(mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0), size);
            continue;
        }
        /* Syncing flushes the disk's cache, so it is kept for pages that may be dirty. */
        if (attempt)
            fdatasync(fd);
        evict(fd);
    }
}

bool shares_extents(int fd)
{
    union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + sizeof(struct fiemap_extent)];
    } query = {.room = {0}};
    query.map.fm_length = FIEMAP_MAX_OFFSET;
    query.map.fm_extent_count = 1;
    return !ioctl(fd, FS_IOC_FIEMAP, &query) && query.map.fm_mapped_extents &&
           query.map.fm_extents[0].fe_flags & FIEMAP_EXTENT_SHARED;
}

void require_same_bytes(int source, int copy, uint64_t size)
{
    struct stat status;
    if (fstat(copy, &status))
        fail_errno("fstat");
    if ((uint64_t)status.st_size != size)
        fail("the copy has %jd bytes of %ju", (intmax_t)status.st_size, (uintmax_t)size);
    uint8_t *wanted = map_whole(source, size), *got = map_whole(copy, size);
    if (memcmp(wanted, got, size))
        fail("the copy differs from the file");
    munmap(wanted, size);
    munmap(got, size);
}
