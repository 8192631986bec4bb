/*
 * blocking STEP...: makes calls that a signal can cut short, and prints what they return, which
 * does not depend on timing. A step is CALL:NOISE:WAY. Without steps, it lists the calls.
 *
 * The noises `child`, `winch`, `ignored` and `cont` are signals that the program ignores, and
 * `handled` is one that it heeds. The way is `watched`, `free` (after so many calls that the tracer
 * only samples) or `threads` (free, beside a thread that keeps making calls).
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#define SIZE (1 << 20)
#ifndef PAUSE_US
#define PAUSE_US 3000
#endif
#define REPEATS 12 /* of a call that runs for long, but never sleeps */
#define MESSAGES 4

static char pattern[SIZE], got[SIZE];
static const char *noise, *way;
static bool heeded; /* then the call gets no help, and only the signal can end it */
static int ours, theirs, timeout_ms;
static pid_t peer, noisy;
static struct timespec began, timeout;
static atomic_bool over;

static long must(long result)
{
    if (result < 0)
        err(1, "a call failed");
    return result;
}

static pid_t spawn(void)
{
    pid_t pid = must(fork());
    if (!pid)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

static void *keep_calling(void *unused)
{
    while (!over)
        usleep(50);
    return unused;
}

/* Starts the noise, and a peer that does its part of the call and exits with its verdict. */
static void begin(int (*part)(void))
{
    pid_t program = getpid();
    int number = heeded                      ? SIGUSR1
                 : !strcmp(noise, "winch")   ? SIGWINCH
                 : !strcmp(noise, "ignored") ? SIGUSR2
                 : !strcmp(noise, "cont")    ? SIGCONT
                                             : 0;
    if (part && !heeded && !(peer = spawn())) {
        close(ours);
        usleep(3 * PAUSE_US);
        _exit(part());
    }
    if (peer)
        close(theirs);
    for (int i = 1; !strcmp(noise, "child") && i <= 6; i++)
        if (!spawn()) {
            closefrom(3);
            _exit(usleep(i * PAUSE_US));
        }
    if (number && !(noisy = spawn()))
        for (closefrom(3);; usleep(PAUSE_US / 4))
            kill(program, number);
    for (int i = 0; strcmp(way, "watched") && i < 200; i++)
        getppid();
    clock_gettime(CLOCK_MONOTONIC, &began);
}

static void report(long result, long whole)
{
    if (heeded && (result < 0 ? errno == EINTR : result < whole))
        printf(" cut");
    else
        printf(" %ld %s", result, result < 0 ? strerrorname_np(errno) : "");
}

static void report_timeout(long result)
{
    struct timespec now;
    report(result, 0);
    clock_gettime(CLOCK_MONOTONIC, &now);
    long ms = (now.tv_sec - began.tv_sec) * 1000 + (now.tv_nsec - began.tv_nsec) / 1000000;
    if (!heeded && ms < timeout_ms / 2) /* a socket counts in ticks of up to 10 ms */
        printf(" early");
}

static void report_bytes(long result, long whole)
{
    report(result, whole);
    if (result > 0 && memcmp(got, pattern, result))
        printf(" garbled");
}

static void make_pipe(bool writing)
{
    int ends[2];
    must(pipe(ends));
    ours = ends[writing], theirs = ends[!writing];
}

static void make_unix(int type)
{
    int ends[2];
    must(socketpair(AF_UNIX, type, 0, ends));
    ours = ends[0], theirs = ends[1];
}

static int listen_on_loopback(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = must(socket(AF_INET, SOCK_STREAM, 0));
    must(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){128 << 10}, sizeof(int)));
    must(bind(listener, (void *)address, sizeof(*address)));
    must(listen(listener, 0));
    must(getsockname(listener, (void *)address, &(socklen_t){sizeof(*address)}));
    return listener;
}

static void make_tcp(void)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    ours = must(socket(AF_INET, SOCK_STREAM, 0));
    must(setsockopt(ours, SOL_SOCKET, SO_SNDBUF, &(int){128 << 10}, sizeof(int)));
    must(connect(ours, (void *)&address, sizeof(address)));
    theirs = must(accept(listener, NULL, NULL));
}

static void make_terminal(int least, int tenths)
{
    struct termios modes;
    theirs = must(posix_openpt(O_RDWR | O_NOCTTY));
    must(unlockpt(theirs));
    ours = must(open(ptsname(theirs), O_RDWR | O_NOCTTY));
    must(tcgetattr(ours, &modes));
    cfmakeraw(&modes);
    modes.c_cc[VMIN] = least, modes.c_cc[VTIME] = tenths;
    must(tcsetattr(ours, TCSANOW, &modes));
}

static int make_file(void)
{
    int fd = must(open(".", O_TMPFILE | O_RDWR, 0600));
    for (long done = 0; done < SIZE;)
        done += must(pwrite(fd, pattern + done, SIZE - done, done));
    return fd;
}

static void set_timeout(int fd, int option)
{
    struct timeval time = {timeout.tv_sec, timeout.tv_nsec / 1000};
    must(setsockopt(fd, SOL_SOCKET, option, &time, sizeof(time)));
}

static int drain(void)
{
    long done = 0, result;
    while (done < SIZE && (result = read(theirs, got + done, SIZE - done)) > 0)
        done += result;
    return done != SIZE || memcmp(got, pattern, SIZE);
}

static int send_parts(size_t size, int parts)
{
    for (int i = 0; i < parts; i++, usleep(PAUSE_US))
        must(write(theirs, pattern + i * size, size));
    return 0;
}

static int feed(void)
{
    return send_parts(SIZE / MESSAGES, MESSAGES);
}

static int trickle(void)
{
    return send_parts(8, MESSAGES);
}

static int type_and_stay(void)
{
    return trickle() || read(theirs, got, 1) > 0;
}

static int hang_up(void)
{
    return setsockopt(theirs, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

static int trickle_and_reset(void)
{
    return trickle() || hang_up();
}

static int trickle_a_descriptor(void)
{
    char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {NULL, 0, &(struct iovec){pattern + 32, 8}, 1, control, sizeof(control),
                             0};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    return trickle() || sendmsg(theirs, &message, 0) != 8;
}

static struct iovec *parts_of(char *bytes)
{
    static struct iovec parts[3];
    parts[0] = (struct iovec){bytes, 1000};
    parts[1] = (struct iovec){bytes + 1000, SIZE / 2};
    parts[2] = (struct iovec){bytes + 1000 + SIZE / 2, SIZE / 2 - 1000};
    return parts;
}

static void write_pipe(void)
{
    make_pipe(true), begin(drain);
    report(write(ours, pattern, SIZE), SIZE);
}

static void writev_pipe(void)
{
    make_pipe(true), begin(drain);
    report(writev(ours, parts_of(pattern), 3), SIZE);
}

static void write_terminal(void)
{
    make_terminal(1, 0), begin(drain);
    report(write(ours, pattern, SIZE), SIZE);
}

static void send_tcp(void)
{
    make_tcp(), begin(drain);
    report(send(ours, pattern, SIZE, 0), SIZE);
}

static void sendmsg_unix(void)
{
    make_unix(SOCK_STREAM), begin(drain);
    report(sendmsg(ours, &(struct msghdr){.msg_iov = parts_of(pattern), .msg_iovlen = 3}, 0), SIZE);
}

static void sendmmsg_unix(void)
{
    struct iovec *parts = parts_of(pattern);
    struct mmsghdr messages[] = {{{.msg_iov = parts, .msg_iovlen = 2}, 0},
                                 {{.msg_iov = parts + 2, .msg_iovlen = 1}, 0}};
    make_unix(SOCK_STREAM), begin(drain);
    long result = sendmmsg(ours, messages, 2, 0);
    report(result == 2 ? messages[0].msg_len + messages[1].msg_len : result, SIZE);
}

static void sendfile_tcp(void)
{
    int file = make_file();
    make_tcp(), begin(drain);
    report(sendfile(ours, file, &(off_t){0}, SIZE), SIZE);
}

static void splice_unix(void)
{
    int ends[2];
    must(pipe(ends));
    must(fcntl(ends[1], F_SETPIPE_SZ, SIZE));
    must(write(ends[1], pattern, SIZE));
    make_unix(SOCK_STREAM), begin(drain);
    report(splice(ends[0], NULL, ours, NULL, 2 * SIZE, 0), SIZE);
}

/* These three move what fits, and must not be made to wait for more. */
static void fill_pipes(void)
{
    int file = make_file(), copy[2], mapped[2];
    make_pipe(false), begin(NULL);
    must(pipe(copy)), must(pipe(mapped));
    report(splice(file, &(loff_t){0}, theirs, NULL, SIZE, 0), 0);
    report(tee(ours, copy[1], SIZE, 0), 0);
    report(vmsplice(mapped[1], &(struct iovec){pattern, SIZE}, 1, 0) < SIZE, 0);
}

static void read_pipe(void)
{
    make_pipe(false), begin(trickle);
    report_bytes(read(ours, got, 8), 8);
    for (int i = 1; !heeded && i < MESSAGES; i++)
        must(read(ours, got, 8));
}

static void recv_all(void)
{
    make_tcp(), begin(feed);
    report_bytes(recv(ours, got, SIZE, MSG_WAITALL), SIZE);
}

static void recv_peek(void)
{
    make_tcp(), begin(trickle);
    report_bytes(recv(ours, got, 32, MSG_WAITALL | MSG_PEEK), 32);
}

static void recvmsg_all(void)
{
    make_unix(SOCK_STREAM), begin(feed);
    struct msghdr message = {.msg_iov = parts_of(got), .msg_iovlen = 3};
    report_bytes(recvmsg(ours, &message, MSG_WAITALL), SIZE);
}

static void recvmsg_descriptor(void)
{
    char control[64];
    struct msghdr message = {NULL, 0, &(struct iovec){got, 40}, 1, control, sizeof(control), 0};
    make_unix(SOCK_STREAM);
    recvmsg(ours, &message, MSG_DONTWAIT); /* shows the tracer the size of the control buffer */
    begin(trickle_a_descriptor);
    report_bytes(recvmsg(ours, &message, MSG_WAITALL), 40);
    printf(" %zu %d", message.msg_controllen, message.msg_flags);
}

static void recv_reset(void)
{
    make_tcp(), begin(trickle_and_reset);
    report_bytes(recv(ours, got, SIZE, MSG_WAITALL), SIZE);
    report(recv(ours, got, SIZE, 0), SIZE);
}

/* SIGPIPE would end the program. The peer waits for bytes, so that some are always sent. */
static int take_one_and_reset(void)
{
    return read(theirs, got, 1) != 1 || usleep(PAUSE_US) || hang_up();
}

static void send_reset(void)
{
    make_tcp(), begin(take_one_and_reset);
    long result = send(ours, pattern, SIZE, 0);
    printf(" %d", heeded || (result > 0 && result < SIZE));
    report(send(ours, pattern, SIZE, 0), SIZE);
}

static void read_low_water(void)
{
    make_unix(SOCK_STREAM);
    must(setsockopt(ours, SOL_SOCKET, SO_RCVLOWAT, &(int){32}, sizeof(int)));
    begin(trickle);
    report_bytes(read(ours, got, SIZE), 32);
}

static void read_terminal(void)
{
    make_terminal(32, 0), begin(type_and_stay);
    report_bytes(read(ours, got, 64), 32);
}

static void recvmmsg_all(void)
{
    struct mmsghdr messages[MESSAGES];
    struct iovec parts[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        parts[i] = (struct iovec){got + 8 * i, 8};
        messages[i] = (struct mmsghdr){{.msg_iov = parts + i, .msg_iovlen = 1}, 0};
    }
    make_unix(SOCK_DGRAM), begin(trickle);
    long result = recvmmsg(ours, messages, MESSAGES, 0, NULL);
    report_bytes(result < 0 ? result : 8 * result, 32);
    report(recv(ours, got, 1, MSG_DONTWAIT), 0);
}

static void epoll_event(void)
{
    int events = must(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    make_unix(SOCK_STREAM);
    must(epoll_ctl(events, EPOLL_CTL_ADD, ours, &event));
    begin(trickle);
    report(epoll_wait(events, &event, 1, -1), 1);
    if (!heeded)
        report(recv(ours, got, 32, MSG_WAITALL), 32);
}

static void epoll_timeouts(void)
{
    int events = must(epoll_create1(0));
    struct epoll_event event;
    sigset_t mask;
    sigemptyset(&mask);
    begin(NULL);
    report_timeout(epoll_pwait(events, &event, 1, timeout_ms, &mask));
    report(syscall(SYS_epoll_pwait2, events, &event, 1, &timeout, NULL, 0), 0);
}

static void poll_timeout(void)
{
    begin(NULL);
    report_timeout(poll(NULL, 0, timeout_ms));
}

static void sleep_timeout(void)
{
    begin(NULL);
    report_timeout(nanosleep(&timeout, NULL));
}

static void signal_timeout(void)
{
    sigset_t awaited;
    sigemptyset(&awaited), sigaddset(&awaited, SIGPWR);
    begin(NULL);
    report_timeout(sigtimedwait(&awaited, NULL, &timeout));
}

static void semaphore_timeout(void)
{
    int set = must(semget(IPC_PRIVATE, 1, 0600));
    begin(NULL);
    report_timeout(semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &timeout));
    semctl(set, 0, IPC_RMID);
}

static void recv_timeout(void)
{
    make_tcp(), set_timeout(ours, SO_RCVTIMEO), begin(NULL);
    report_timeout(recv(ours, got, 1, 0));
}

static void send_timeout(void)
{
    make_unix(SOCK_STREAM), set_timeout(ours, SO_SNDTIMEO), begin(NULL);
    long result = send(ours, pattern, SIZE, 0);
    report_timeout(heeded ? (errno = EINTR, -1) : result);
}

static void accept_timeout(void)
{
    int listener = listen_on_loopback(&(struct sockaddr_in){0});
    set_timeout(listener, SO_RCVTIMEO), begin(NULL);
    report_timeout(accept(listener, NULL, NULL));
}

/* The first connection fills the listener's queue. */
static void connect_timeout(void)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    must(connect(must(socket(AF_INET, SOCK_STREAM, 0)), (void *)&address, sizeof(address)));
    must(poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1));
    ours = must(socket(AF_INET, SOCK_STREAM, 0));
    set_timeout(ours, SO_SNDTIMEO), begin(NULL);
    report_timeout(connect(ours, (void *)&address, sizeof(address)));
}

static void terminal_timeout(void)
{
    make_terminal(0, heeded ? 255 : 1), begin(NULL);
    report_timeout(read(ours, got, 1));
}

/* One event is ready at once, and the other needs the peer. */
static void aio_events(void)
{
    aio_context_t context = 0;
    struct io_event events[2];
    make_unix(SOCK_STREAM);
    struct iocb ready = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = ours, .aio_buf = POLLOUT},
                later = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = ours, .aio_buf = POLLIN};
    if (syscall(SYS_io_setup, 2, &context))
        return;
    must(syscall(SYS_io_submit, context, 2, (struct iocb *[]){&ready, &later}));
    begin(trickle);
    report(syscall(SYS_io_getevents, context, 2, 2, events, NULL), 2);
    if (!heeded)
        report(recv(ours, got, 32, MSG_WAITALL), 32);
}

/* The call returns 1 in any case. Only the ring says whether it has waited. */
static void ring_wait(void)
{
    struct io_uring_params setup = {0};
    int ring = syscall(SYS_io_uring_setup, 1, &setup), access = PROT_READ | PROT_WRITE;
    if (ring < 0)
        return;
    char *queues = mmap(NULL, 4096, access, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry = mmap(NULL, 64, access, MAP_SHARED, ring, IORING_OFF_SQES);
    make_unix(SOCK_STREAM);
    *entry = (struct io_uring_sqe){.opcode = IORING_OP_POLL_ADD, .fd = ours, .poll_events = POLLIN};
    *(unsigned *)(queues + setup.sq_off.tail) = 1;
    begin(trickle);
    report(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 0);
    printf(" %u", *(volatile unsigned *)(queues + setup.cq_off.tail));
    if (!heeded)
        report(recv(ours, got, 32, MSG_WAITALL), 32);
}

/* The rest never sleep, so a heeded signal cuts them only by chance, and they get none. */
static void begin_running(void)
{
    noise = heeded ? "none" : noise;
    heeded = false;
    begin(NULL);
}

static void read_devices(void)
{
    int zero = must(open("/dev/zero", O_RDONLY)), random = must(open("/dev/urandom", O_RDONLY));
    begin_running();
    for (int i = 0; i < REPEATS; i++) {
        report(readv(zero, parts_of(got), 3), SIZE);
        report(pread(random, got, SIZE / 4, 0), SIZE / 4);
        report(getrandom(got, SIZE / 4, 0), SIZE / 4);
    }
}

static void copy_files(void)
{
    int from = make_file(), to = make_file();
    begin_running();
    for (int i = 0; i < REPEATS; i++) {
        must(ftruncate(to, 0)), must(lseek(to, 0, SEEK_SET));
        report(i % 2 ? copy_file_range(from, &(loff_t){0}, to, NULL, 2 * SIZE, 0)
                     : sendfile(to, from, &(off_t){0}, SIZE),
               SIZE);
        report_bytes(pread(to, got, SIZE, 0), SIZE);
    }
}

/* A copy that stops at the limit raises no SIGXFSZ, but a further call would. */
static void copy_to_limit(void)
{
    int from = make_file(), to = make_file();
    struct rlimit limit;
    must(getrlimit(RLIMIT_FSIZE, &limit));
    must(setrlimit(RLIMIT_FSIZE, &(struct rlimit){SIZE / 2, limit.rlim_max}));
    begin_running();
    for (int i = 0; i < REPEATS; i++)
        report(copy_file_range(from, &(loff_t){0}, to, &(loff_t){0}, SIZE, 0), SIZE);
    must(setrlimit(RLIMIT_FSIZE, &limit));
}

static void list_folder(void)
{
    char name[32];
    for (int i = 0, missing = !mkdir("folder", 0700); missing && i < 1000; i++) {
        snprintf(name, sizeof(name), "folder/%d", i);
        close(must(creat(name, 0600)));
    }
    int folder = must(open("folder", O_RDONLY));
    begin_running();
    for (int i = 0; i < REPEATS; i++) {
        must(lseek(folder, 0, SEEK_SET));
        report(syscall(SYS_getdents64, folder, got, SIZE), SIZE);
    }
}

/* clang-format off */
#define CALL(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} calls[] = {
    CALL(write_pipe), CALL(writev_pipe), CALL(write_terminal), CALL(send_tcp), CALL(sendmsg_unix),
    CALL(sendmmsg_unix), CALL(sendfile_tcp), CALL(splice_unix), CALL(fill_pipes), CALL(read_pipe),
    CALL(recv_all), CALL(recv_peek), CALL(recvmsg_all), CALL(recvmsg_descriptor), CALL(recv_reset),
    CALL(send_reset), CALL(read_low_water), CALL(read_terminal), CALL(recvmmsg_all),
    CALL(epoll_event), CALL(epoll_timeouts), CALL(poll_timeout), CALL(sleep_timeout),
    CALL(signal_timeout), CALL(semaphore_timeout), CALL(recv_timeout), CALL(send_timeout),
    CALL(accept_timeout), CALL(connect_timeout), CALL(terminal_timeout), CALL(aio_events),
    CALL(ring_wait), CALL(read_devices), CALL(copy_files), CALL(copy_to_limit), CALL(list_folder),
};
/* clang-format on */

/* The signal that this raises is ignored, and arrives just as the handler returns. */
static void on_signal(int number)
{
    (void)number;
    raise(SIGUSR2);
}

static void run_step(void (*run)(void))
{
    pthread_t other;
    bool threaded = !strcmp(way, "threads");
    int status = 0;
    heeded = !strcmp(noise, "handled");
    timeout_ms = heeded ? 600000 : 24;
    timeout = (struct timespec){timeout_ms / 1000, timeout_ms % 1000 * 1000000};
    if (threaded) {
        sigset_t handled;
        sigemptyset(&handled), sigaddset(&handled, SIGUSR1);
        pthread_sigmask(SIG_BLOCK, &handled, NULL);
        pthread_create(&other, NULL, keep_calling, NULL);
        pthread_sigmask(SIG_UNBLOCK, &handled, NULL);
    }
    run();
    over = true;
    if (threaded)
        pthread_join(other, NULL);
    signal(SIGUSR1, SIG_IGN);
    if (noisy)
        kill(noisy, SIGKILL);
    closefrom(3);
    if (peer)
        must(waitpid(peer, &status, 0));
    while (wait(NULL) > 0)
        continue;
    printf("; peer %d\n", status);
}

int main(int argc, char **argv)
{
    size_t count = sizeof(calls) / sizeof(calls[0]);
    for (size_t i = 0; argc == 1 && i < count; i++)
        puts(calls[i].name);
    for (size_t i = 0; i < SIZE; i++)
        pattern[i] = (char)(i * 2654435761u >> 13);
    signal(SIGUSR2, SIG_IGN);
    struct sigaction action = {.sa_handler = on_signal};
    sigaddset(&action.sa_mask, SIGUSR2);
    sigaction(SIGUSR1, &action, NULL);
    /* Each step has a process of its own, which begins by being watched. */
    for (int step = 1, status; step < argc; step++) {
        printf("%s", argv[step]);
        fflush(stdout);
        if (!spawn()) {
            const char *name = strtok(argv[step], ":");
            noise = strtok(NULL, ":"), way = strtok(NULL, ":");
            for (size_t i = 0; i < count; i++)
                if (!strcmp(name, calls[i].name))
                    run_step(calls[i].run);
            return 0;
        }
        if (wait(&status) < 0 || status)
            errx(1, "%s ended with status %#x", argv[step], status);
    }
    return 0;
}
