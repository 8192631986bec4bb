/* Reads a whole file into memory, the way anyone would. Try: bytelab explain -- ./slurp FILE */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: %s FILE", argv[0]);
    struct stat file;
    int fd = open(argv[1], O_RDONLY);
    if (fd < 0 || fstat(fd, &file))
        err(1, "%s", argv[1]);
    size_t size = (size_t)file.st_size;

    char *buffer = malloc(size);
    if (!buffer)
        err(1, "no memory for %zu bytes", size);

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
