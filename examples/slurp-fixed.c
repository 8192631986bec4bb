/* slurp.c with the two fixes that `bytelab explain` proposes. */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HUGE_PAGE ((size_t)2 << 20)

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: %s FILE", argv[0]);
    struct stat file;
    int fd = open(argv[1], O_RDONLY);
    if (fd < 0 || fstat(fd, &file))
        err(1, "%s", argv[1]);
    size_t size = (size_t)file.st_size;

    /* offset-cliff: the buffer now starts a page, as the file's bytes do. */
    size_t rounded = (size / HUGE_PAGE + 1) * HUGE_PAGE;
    char *buffer = aligned_alloc(HUGE_PAGE, rounded);
    if (!buffer)
        err(1, "no memory for %zu bytes", size);
    /* page-faults: one fault for each 2 MiB instead of each 4 KiB. */
    if (madvise(buffer, rounded, MADV_HUGEPAGE))
        warn("no huge pages");

    for (size_t done = 0; done < size;) {
        ssize_t got = read(fd, buffer + done, size - done);
        if (got < 0)
            err(1, "read");
        if (got == 0)
            errx(1, "%s has shrunk", argv[1]);
        done += (size_t)got;
    }
    free(buffer);
    return 0;
}
