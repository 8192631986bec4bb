/* fsread-make: the file that every reader reads. */
#include "fail.h"
#include "memory.h"
#include "options.h"
#include "pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The size of a write bounds the page cache's folios, and so affects every later read. */
#define WRITE_SIZE MIB

static const char *path;
static uint64_t size = 64 * MIB;

static const struct option_row options[] = {
    {"file", "where to write; a file that is already there is never changed", .text = &path},
    {"bytes", "its size (default: 64M)", .size = &size},
    {0},
};

static void require_same_size(void)
{
    struct stat status;
    if (stat(path, &status))
        fail_errno("%s", path);
    if ((uint64_t)status.st_size != size)
        fail_usage("--file: %s exists and has another size; remove it or choose another", path);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Writes a file whose byte i is i % 251, and syncs it.", options);
    if (!path)
        fail_usage("--file is needed");
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (fd < 0 && errno != EEXIST)
        fail_errno("%s", path);
    if (fd < 0) {
        require_same_size();
        return 0;
    }
    int error = size ? posix_fallocate(fd, 0, (off_t)size) : 0;
    if (error) {
        unlink(path);
        skip("no room for a file of %ju MiB (%s); free some disk space", (uintmax_t)(size >> 20),
             strerror(error));
    }
    uint8_t *block = map_buffer(WRITE_SIZE, false);
    for (uint64_t done = 0; done < size; done += WRITE_SIZE) {
        size_t length = size - done < WRITE_SIZE ? size - done : WRITE_SIZE;
        pattern_fill(block, length, done);
        write_all(fd, block, length);
    }
    /* Writeback must not run during a measurement, and dirty pages cannot be evicted. */
    if (fdatasync(fd))
        fail_errno("fdatasync");
    return 0;
}
