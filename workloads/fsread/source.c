#include "source.h"

#include "fail.h"
#include "memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>

#define ATTEMPTS 3 /* a page that is busy survives one eviction */

const uint8_t *map_file(struct file file, int flags)
{
    const uint8_t *data = mmap(NULL, file.size, PROT_READ, MAP_SHARED | flags, file.fd, 0);
    if (data == MAP_FAILED)
        skip("the file cannot be mapped (%m); use a local disk, or raise ulimit -v");
    return data;
}

/* A memfd lives on the kernel's own tmpfs: it needs no mount and leaves nothing behind. */
static struct file copy_to_tmpfs(struct file file)
{
    require_memory(file.size);
    struct file copy = {memfd_create("fsread", 0), file.size};
    if (copy.fd < 0)
        fail_errno("memfd_create");
    for (off_t done = 0; (size_t)done < file.size;)
        if (sendfile(copy.fd, file.fd, &done, file.size - (size_t)done) <= 0)
            fail_errno("copying the file to tmpfs");
    close(file.fd);
    return copy;
}

struct file open_source(const char *path, enum source source)
{
    struct file file = open_file(path);
    if (!file.size)
        fail_usage("--file: %s is empty", path);
    if (source == SOURCE_TMPFS)
        return copy_to_tmpfs(file);
    struct statfs system;
    if (fstatfs(file.fd, &system))
        fail_errno("fstatfs");
    if (source != SOURCE_ANY && (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC))
        skip("the file is in a memory file system; set XDG_CACHE_HOME to a folder on a disk");
    return file;
}

/* How many of the file's pages are not in the wanted state. */
static size_t pages_astray(struct file file, bool cached)
{
    size_t page = (size_t)getpagesize(), pages = round_up(file.size, page) / page, astray = 0;
    void *mapping = (void *)map_file(file, 0);
    unsigned char *resident = malloc(pages);
    if (!resident || mincore(mapping, file.size, resident))
        fail_errno("mincore");
    for (size_t i = 0; i < pages; i++)
        astray += (resident[i] & 1) != cached;
    free(resident);
    munmap(mapping, file.size);
    return astray;
}

void ready_source(struct file file, enum source source)
{
    if (lseek(file.fd, 0, SEEK_SET))
        fail_errno("lseek");
    bool cached = source != SOURCE_COLD;
    for (int attempt = 0; pages_astray(file, cached); attempt++) {
        if (attempt == ATTEMPTS)
            skip(cached ? "the file does not stay in the page cache; free some memory"
                        : "the file's pages could not be evicted; use your own file on a local "
                          "disk, which nothing else has mapped");
        if (cached) {
            munmap((void *)map_file(file, MAP_POPULATE), file.size);
        } else {
            fdatasync(file.fd);
            posix_fadvise(file.fd, 0, 0, POSIX_FADV_DONTNEED);
        }
    }
}
