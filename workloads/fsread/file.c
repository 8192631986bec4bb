#include "file.h"

#include "fail.h"
#include "memory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct file open_file(const char *path)
{
    if (!path)
        fail_usage("--file is needed; fsread-make writes one");
    struct stat status;
    int fd = open(path, O_RDONLY | O_NONBLOCK); /* a FIFO must not hang us */
    if (fd < 0 || fstat(fd, &status))
        fail_errno("%s", path);
    if (!S_ISREG(status.st_mode))
        fail_usage("--file: %s is not a regular file", path);
    return (struct file){fd, (size_t)status.st_size};
}

void read_exactly(int fd, uint8_t *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read(fd, buffer + done, size - done);
        if (got < 0)
            fail_errno("read");
        if (!got)
            fail("the file ended %zu bytes early", size - done);
        done += (size_t)got;
    }
}

void require_pattern(const uint8_t *data, size_t size, uint64_t position)
{
    size_t wrong = pattern_mismatch(data, size, position);
    if (wrong < size)
        fail("wrong bytes: byte %ju is not the pattern's", (uintmax_t)(position + wrong));
}
