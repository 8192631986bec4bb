/* habits NAME: what `bytelab explain` finds, at a size that suits an emulator. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static char block[1 << 16];

int main(int argc, char **argv)
{
    int log = creat("log", 0600);
    for (int i = 0; !strcmp(argv[1], "frequent-sync") && i < 40; i++) {
        write(log, block, 64);
        fsync(log); /* frequent-sync */
    }
    for (int i = 0; !strcmp(argv[1], "metadata") && i < 300; i++)
        stat("log", &(struct stat){0}); /* metadata */
    setlinebuf(stdout);
    for (int i = 0; !strcmp(argv[1], "small-io") && i < 10000; i++)
        printf("line %d\n", i); /* small-io */
    while (!strcmp(argv[1], "user-copy") && clock() < CLOCKS_PER_SEC)
        for (int i = 0; i < 100; i++)
            memmove(block, block + 64, sizeof(block) - 32 * argc); /* user-copy */
}
