/* Programs that lose their time in one way each, and their twins: waits HABIT bad|good */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define RECORD 256
#define RECORDS 60
#define NAPS 20
#define NAP_MS 20

static char block[1 << 20];
static bool bad;

static long must(long result)
{
    if (result < 0)
        err(1, "a call failed");
    return result;
}

static int scratch_file(int flags)
{
    return must(open("scratch", O_CREAT | O_TRUNC | O_RDWR | flags, 0600));
}

static void store(int flags, int (*sync_call)(int))
{
    int fd = scratch_file(bad ? flags : 0);
    for (int i = 0; i < RECORDS; i++) {
        must(write(fd, block, RECORD));
        if (sync_call && (bad || i == RECORDS - 1))
            must(sync_call(fd));
    }
}

static void by_fsync(void)
{
    store(0, fsync);
}

static void by_fdatasync(void)
{
    store(0, fdatasync);
}

static void by_o_sync(void)
{
    store(O_SYNC, NULL);
}

static void by_o_dsync(void)
{
    store(O_DSYNC, NULL);
}

static void by_msync(void)
{
    int fd = scratch_file(0);
    must(ftruncate(fd, RECORDS * RECORD));
    char *map = mmap(NULL, RECORDS * RECORD, PROT_WRITE, MAP_SHARED, fd, 0);
    for (int i = 0; i < RECORDS; i++) {
        memset(map + i * RECORD, 1, RECORD);
        must(msync(map, RECORDS * RECORD, bad ? MS_SYNC : MS_ASYNC));
    }
}

static void by_usleep(void)
{
    for (int i = 0; i < NAPS; i++) {
        must(write(STDOUT_FILENO, block, RECORD));
        if (bad)
            usleep(NAP_MS * 1000);
    }
}

static void by_poll(void)
{
    for (int i = 0; i < NAPS; i++) {
        must(write(STDOUT_FILENO, block, RECORD));
        poll(NULL, 0, bad * NAP_MS);
    }
}

static void by_select(void)
{
    for (int i = 0; i < NAPS; i++) {
        must(write(STDOUT_FILENO, block, RECORD));
        select(0, NULL, NULL, NULL, &(struct timeval){0, bad * NAP_MS * 1000});
    }
}

/* The client sends a request in two parts, and the server answers once it has both. */
static void split_request(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = must(socket(AF_INET, SOCK_STREAM, 0));
    must(bind(listener, (void *)&address, sizeof(address)));
    must(listen(listener, 1));
    must(getsockname(listener, (void *)&address, &(socklen_t){sizeof(address)}));
    if (!fork()) {
        int client = must(accept(listener, NULL, NULL));
        while (recv(client, block, 2 * RECORD, MSG_WAITALL) > 0)
            must(write(client, block, RECORD));
        _exit(0);
    }
    int fd = must(socket(AF_INET, SOCK_STREAM, 0));
    must(connect(fd, (void *)&address, sizeof(address)));
    if (!bad)
        must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    struct msghdr part = {.msg_iov = &(struct iovec){block, RECORD}, .msg_iovlen = 1};
    for (int i = 0; i < 12; i++) {
        for (int half = 0; half < 2; half++)
            must(sendmsg(fd, &part, 0));
        must(recv(fd, block, RECORD, MSG_WAITALL));
    }
    close(fd);
    wait(NULL);
}

/* The stalls come when the program is no longer watched, and it is hardly ever on a CPU. */
static void late_request(void)
{
    for (int i = 0; i < 5000; i++)
        getppid();
    split_request();
}

static void few_long_naps(void)
{
    for (int i = 0; i < 4; i++) {
        must(write(STDOUT_FILENO, block, RECORD));
        if (bad)
            usleep(5 * NAP_MS * 1000);
    }
}

/* As a rate limiter does: too many calls to watch, and then a nap that looks like any poll. */
static void bursts(void)
{
    for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 2000; j++)
            must(write(STDOUT_FILENO, block, 1));
        poll(NULL, 0, bad * 10 * NAP_MS);
    }
}

static void tiny_pipe(void)
{
    must(fcntl(STDOUT_FILENO, F_SETPIPE_SZ, bad ? 4096 : 1 << 20));
    for (int i = 0; i < 200; i++)
        must(write(STDOUT_FILENO, block, 128 << 10));
}

static void splice_cached(void)
{
    int fd = scratch_file(0);
    must(write(fd, block, sizeof(block)));
    for (loff_t at = 0; must(splice(fd, &at, STDOUT_FILENO, NULL, sizeof(block), 0));)
        continue;
}

/* An event loop first polls without waiting, and then waits for its pipe. Neither is a nap. */
static void event_loop(void)
{
    int ends[2], idle = must(epoll_create1(0)), events = must(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    must(pipe(ends));
    if (!fork()) {
        for (int i = 0; i < 2000; i++) {
            for (volatile int j = 0; j < 100000; j++)
                continue;
            must(write(ends[1], block, RECORD));
        }
        _exit(0);
    }
    close(ends[1]);
    must(epoll_ctl(events, EPOLL_CTL_ADD, ends[0], &event));
    do {
        must(epoll_wait(idle, &event, 1, 0));
        epoll_wait(events, &event, 1, -1);
    } while (must(read(ends[0], block, sizeof(block))));
    wait(NULL);
}

static void whole_file_again(void)
{
    int fd = scratch_file(0);
    must(write(fd, block, 64 << 10));
    for (int i = 0; i < (bad ? 3000 : 1); i++)
        must(preadv(fd, &(struct iovec){block, 64 << 10}, 1, 0));
}

static void stat_again(void)
{
    struct stat status;
    scratch_file(0);
    for (int i = 0; i < (bad ? 30000 : 1); i++)
        must(stat("scratch", &status));
}

static void many_again(void)
{
    char name[32];
    for (int i = 0; i < (bad ? 100 : 1) * 3000; i++) {
        snprintf(name, sizeof(name), "missing-%d", i % 3000);
        if (!access(name, F_OK))
            errx(1, "%s exists", name);
    }
}

static void seek_in_place(void)
{
    int fd = scratch_file(0);
    for (int i = 0; i < (bad ? 60000 : 1); i++)
        must(lseek(fd, 0, SEEK_CUR));
}

/* Takes records off the front of a buffer by moving the rest. */
static void move_to_front(void)
{
    size_t size = must(read(must(open("/dev/zero", O_RDONLY)), block, sizeof(block)));
    for (; bad && size; size -= 64) {
        memmove(block, block + 64, size - 64);
        __asm__ volatile("" : : : "memory");
    }
}

static void line_by_line(void)
{
    setvbuf(stdout, NULL, bad ? _IOLBF : _IOFBF, BUFSIZ);
    for (int i = 0; i < 30000; i++)
        printf("line %d\n", i);
}

static void compute(void)
{
    for (volatile long i = 0; i < 300000000; i++)
        continue;
}

/* Calls that a stop would cut short or fail, in a program that is entitled to expect neither. */
static void whole_calls(void)
{
    int ends[2], zero = must(open("/dev/zero", O_RDONLY)), events = must(epoll_create1(0)), status;
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    for (int i = 0; i < 1000; i++) /* uses up the watching that a new program gets */
        getppid();
    bool child = !fork();
    struct iovec parts[] = {{block, 1000}, {block + 1000, sizeof(block) - 1000}};
    for (int i = 0; i < 600; i++) {
        if (read(zero, block, sizeof(block)) != sizeof(block))
            errx(1, "a short read");
        for (size_t at = 0; !child && at < sizeof(block); at += 4096)
            block[at] = (char)(at / 4096 + i);
        ssize_t moved = child   ? recv(ends[0], block, sizeof(block), MSG_WAITALL)
                        : i % 2 ? write(ends[1], block, sizeof(block))
                                : writev(ends[1], parts, 2);
        if (moved != sizeof(block))
            errx(1, "a short transfer");
        for (size_t at = 0; at < sizeof(block); at += 4096)
            if (block[at] != (char)(at / 4096 + i))
                errx(1, "wrong bytes");
        for (int j = 0; j < 30; j++)
            must(epoll_wait(events, &(struct epoll_event){0}, 1, !j && !(i % 8)));
    }
    if (!child && (wait(&status) < 0 || status))
        exit(1);
}

static const struct {
    const char *name;
    void (*run)(void);
} habits[] = {
    {"by_fsync", by_fsync},
    {"by_fdatasync", by_fdatasync},
    {"by_o_sync", by_o_sync},
    {"by_o_dsync", by_o_dsync},
    {"by_msync", by_msync},
    {"by_usleep", by_usleep},
    {"by_poll", by_poll},
    {"by_select", by_select},
    {"split_request", split_request},
    {"late_request", late_request},
    {"few_long_naps", few_long_naps},
    {"tiny_pipe", tiny_pipe},
    {"bursts", bursts},
    {"splice_cached", splice_cached},
    {"event_loop", event_loop},
    {"many_again", many_again},
    {"seek_in_place", seek_in_place},
    {"whole_file_again", whole_file_again},
    {"stat_again", stat_again},
    {"move_to_front", move_to_front},
    {"line_by_line", line_by_line},
    {"compute", compute},
    {"whole_calls", whole_calls},
};

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: waits HABIT bad|good");
    bad = !strcmp(argv[2], "bad");
    for (size_t i = 0; i < sizeof(habits) / sizeof(habits[0]); i++)
        if (!strcmp(argv[1], habits[i].name)) {
            habits[i].run();
            return 0;
        }
    errx(2, "no such habit");
}
