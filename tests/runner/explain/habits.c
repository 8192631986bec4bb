/* Small programs with one bad habit each, and their twins: habits HABIT bad|good FILE */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define BLOCK (128 << 10)
#define SIZE (4 << 20) /* of FILE */

static _Alignas(4096) char block[BLOCK + 4096];
static bool bad;
static int file;

static char *map(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

static void must(ssize_t result)
{
    if (result < 0)
        err(1, "a call failed");
}

/* The reading end is a child that throws the bytes away. */
static int drained_pipe(int size)
{
    int ends[2];
    must(pipe(ends));
    if (size)
        must(fcntl(ends[1], F_SETPIPE_SZ, size));
    if (!fork()) {
        close(ends[1]);
        while (read(ends[0], block, BLOCK) > 0)
            continue;
        _exit(0);
    }
    return ends[1];
}

static void offset(void)
{
    while (read(file, block + (bad ? 16 : 0), BLOCK) > 0)
        continue;
}

/* Here the aligned buffer is the slow one, because of the file position. */
static void position(void)
{
    must(lseek(file, 4080, SEEK_SET));
    while (read(file, block + (bad ? 0 : 4080), BLOCK) > 0)
        continue;
}

static void vectored(void)
{
    struct iovec parts[] = {{block, 4096}, {block + 4096 + (bad ? 16 : 0), BLOCK - 4096}};
    while (readv(file, parts, 2) > 0)
        continue;
}

static void *offset_in_thread(void *unused)
{
    offset();
    return unused;
}

static void thread(void)
{
    pthread_t other;
    pthread_create(&other, NULL, offset_in_thread, NULL);
    pthread_join(other, NULL);
}

static void small_reads(void)
{
    for (int done = 0, step = bad ? 256 : BLOCK; done < BLOCK; done += step)
        must(read(file, block, step));
}

/* Small reads from all over a file cannot be joined. */
static void scattered(void)
{
    for (int i = 0; i < 512; i++)
        must(pread(file, block, 256, i * (bad ? 256 : 8192)));
}

static void small_pipe(void)
{
    int out = drained_pipe(bad ? 0 : 1 << 20);
    for (int done = 0; done < SIZE; done += BLOCK)
        must(write(out, block, BLOCK));
}

static void fresh_memory(void)
{
    char *memory = map(SIZE);
    for (int done = 0; done < SIZE; done += BLOCK)
        must(read(file, memory + (bad ? done : 0), BLOCK));
}

static void relay(void)
{
    ssize_t got;
    while (bad && (got = read(file, block, BLOCK)) > 0)
        must(write(STDOUT_FILENO, block, got));
    while (!bad && copy_file_range(file, NULL, STDOUT_FILENO, NULL, SIZE, 0) > 0)
        continue;
}

/* The same calls either way: only the bytes tell these two apart. */
static void edit(void)
{
    for (ssize_t got; (got = read(file, block, BLOCK)) > 0;) {
        block[got / 2] ^= !bad;
        must(write(STDOUT_FILENO, block, got));
    }
}

static void vmsplice_again(void)
{
    int out = drained_pipe(1 << 20);
    char *memory = map(BLOCK);
    for (int i = 0; i < 4; i++) {
        memset(memory, i, BLOCK);
        must(vmsplice(out, &(struct iovec){memory, BLOCK}, 1, 0));
        if (!bad)
            must(madvise(memory, BLOCK, MADV_DONTNEED));
    }
}

static void resize(void)
{
    fcntl(bad ? file : drained_pipe(0), F_SETPIPE_SZ, 65536);
}

static void advise(void)
{
    madvise(map(SIZE) + (bad ? 16 : 0), BLOCK, MADV_SEQUENTIAL);
}

static void vmsplice_file(void)
{
    if (vmsplice(bad ? STDOUT_FILENO : drained_pipe(0), &(struct iovec){block, 1}, 1, 0) < 0)
        must(write(STDOUT_FILENO, block, 1));
}

static const struct {
    const char *name;
    void (*run)(void);
} habits[] = {
    {"offset", offset},
    {"position", position},
    {"vectored", vectored},
    {"thread", thread},
    {"small-reads", small_reads},
    {"scattered", scattered},
    {"small-pipe", small_pipe},
    {"fresh-memory", fresh_memory},
    {"relay", relay},
    {"edit", edit},
    {"vmsplice-again", vmsplice_again},
    {"resize", resize},
    {"advise", advise},
    {"vmsplice-file", vmsplice_file},
};

int main(int argc, char **argv)
{
    if (argc != 4 || (file = open(argv[3], O_RDONLY)) < 0)
        errx(2, "usage: habits HABIT bad|good FILE");
    bad = !strcmp(argv[2], "bad");
    for (size_t i = 0; i < sizeof(habits) / sizeof(habits[0]); i++)
        if (!strcmp(argv[1], habits[i].name)) {
            habits[i].run();
            return 0;
        }
    errx(2, "no such habit");
}
