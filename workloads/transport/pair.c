#include "pair.h"

#include "fail.h"
#include "pipes.h"
#include "sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SMALLEST_BUFFER 4096

/* The descriptors that the peer is handed. */
enum { FD_IN, FD_OUT, FD_SHARED, FD_LIFELINE, FD_COUNT };

static bool leading;

/* A signal handler too. */
static __attribute__((noreturn)) void leave_alone(int signal_number)
{
    static const char complaint[] = "transport-peer died before the work was done\n";
    (void)signal_number;
    if (leading && write(STDERR_FILENO, complaint, sizeof(complaint) - 1) < 0)
        _exit(1);
    _exit(leading);
}

void fail_peer_died(void)
{
    leave_alone(0);
}

/*
 * Nothing is ever sent on the lifeline, so its SIGIO means that the other process is gone. That
 * ends a spin or a futex wait without any check or timeout in the measured path.
 */
static void watch(int lifeline)
{
    signal(SIGIO, leave_alone);
    if (fcntl(lifeline, F_SETOWN, getpid()) || fcntl(lifeline, F_SETFL, O_ASYNC))
        fail_errno("O_ASYNC");
}

/* Sends or receives one control message, with FD_COUNT descriptors unless `fds` is NULL. */
static void exchange(int control, bool sending, void *data, size_t size, int *fds)
{
    const size_t fds_size = FD_COUNT * sizeof(int);
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(FD_COUNT * sizeof(int))] = {0};
    struct cmsghdr *rights = (struct cmsghdr *)space;
    struct msghdr message = {.msg_iov = &(struct iovec){data, size}, .msg_iovlen = 1};
    if (fds) {
        message.msg_control = space;
        message.msg_controllen = sizeof(space);
        rights->cmsg_len = CMSG_LEN(fds_size);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), fds, fds_size);
    }
    ssize_t moved;
    do
        moved = sending ? sendmsg(control, &message, 0) : recvmsg(control, &message, 0);
    while (moved < 0 && errno == EINTR);
    if (!moved || (moved < 0 && (errno == EPIPE || errno == ECONNRESET)))
        leave_alone(0);
    if (moved < 0)
        fail_errno("the control socket");
    if ((size_t)moved != size || message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
        fail("a control message was cut short; rebuild both stages, and check ulimit -n");
    if (fds)
        memcpy(fds, CMSG_DATA(rights), fds_size);
}

static int control_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        skip("Unix sockets are not offered here (%m); use a kernel with CONFIG_UNIX");
    return fd;
}

static struct ucred other_process(int control)
{
    struct ucred other;
    if (getsockopt(control, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof(other)}))
        fail_errno("SO_PEERCRED");
    return other;
}

static struct pair join(struct pair_settings settings, int control, const int fds[FD_COUNT])
{
    watch(fds[FD_LIFELINE]);
    void *shared = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                        fds[FD_SHARED], 0);
    if (shared == MAP_FAILED)
        fail_errno("mmap");
    if (settings.via == VIA_TCP && settings.echo)
        set_nodelay(fds[FD_OUT], true);
    struct link_ends ends = {fds[FD_IN], fds[FD_OUT]};
    struct link link = link_open(settings.via, settings.waiting, ends);
    return (struct pair){
        .settings = settings, .link = link, .control = control, .burst_bytes = shared};
}

static int connect_to_peer(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *name = address.sun_path + 1; /* after a zero byte: an abstract name, with no file */
    if (!is_pipe(STDIN_FILENO) || scanf("transport-peer %32[0-9a-f]", name) != 1)
        fail_usage("its other end is missing; run `transport-peer | %s ...`",
                   program_invocation_short_name);
    int control = control_socket();
    if (connect(control, (struct sockaddr *)&address,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name))))
        fail_errno("connecting to transport-peer");
    return control;
}

static bool confined_to_one_cpu(pid_t other)
{
    cpu_set_t ours, theirs;
    if (sched_getaffinity(0, sizeof(ours), &ours) ||
        sched_getaffinity(other, sizeof(theirs), &theirs))
        fail_errno("sched_getaffinity");
    return CPU_COUNT(&ours) == 1 && CPU_EQUAL(&ours, &theirs);
}

struct pair pair_lead(struct pair_settings settings, size_t buffer)
{
    if (!settings.size || settings.size > MAX_MESSAGE)
        fail_usage("--size must be from 1 to 1G");
    if (buffer < SMALLEST_BUFFER || buffer > MAX_MESSAGE)
        fail_usage("--buffer must be from 4K to 1G");
    leading = true;
    signal(SIGPIPE, SIG_IGN);
    int control = connect_to_peer(), lifeline[2];
    bool on_one_cpu = confined_to_one_cpu(other_process(control).pid);
    if (settings.waiting == WAIT_SPIN && on_one_cpu)
        settings.waiting = WAIT_YIELD;

    struct link_ends near, far;
    link_create(settings.via, buffer, settings.echo ? buffer : SMALLEST_BUFFER, &near, &far);
    int shared = memfd_create("transport-burst", MFD_CLOEXEC);
    if (shared < 0 || ftruncate(shared, sizeof(uint64_t)) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline))
        fail_errno("joining transport-peer");
    struct pair pair = join(settings, control, (int[]){near.in, near.out, shared, lifeline[0]});
    pair.on_one_cpu = on_one_cpu;
    int theirs[FD_COUNT] = {far.in, far.out, shared, lifeline[1]};
    exchange(control, true, &settings, sizeof(settings), theirs);
    for (int i = 0; i < FD_COUNT; i++)
        close(theirs[i]);
    return pair;
}

static int accept_leader(void)
{
    if (!is_pipe(STDOUT_FILENO))
        fail_usage("pipe it into transport-stream or transport-roundtrip");
    /* Binding with no name makes the kernel choose an abstract one. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = control_socket();
    if (bind(listener, (struct sockaddr *)&address, sizeof(sa_family_t)) || listen(listener, 8) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}))
        fail_errno("listening for the next stage");
    dprintf(STDOUT_FILENO, "transport-peer %s\n", address.sun_path + 1);
    for (;;) {
        struct pollfd events[] = {{.fd = listener, .events = POLLIN}, {.fd = STDOUT_FILENO}};
        if (poll(events, 2, -1) < 0 && errno != EINTR)
            fail_errno("poll");
        if (events[1].revents)
            leave_alone(0);
        if (!events[0].revents)
            continue;
        int control = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (control < 0)
            fail_errno("accept");
        /* An abstract name has no permissions to keep other users out. */
        bool ours = other_process(control).uid == geteuid();
        close(ours ? listener : control);
        if (ours)
            return control;
    }
}

struct pair pair_follow(void)
{
    signal(SIGPIPE, SIG_IGN);
    int control = accept_leader(), fds[FD_COUNT] = {0};
    struct pair_settings settings;
    exchange(control, false, &settings, sizeof(settings), fds);
    return join(settings, control, fds);
}

void burst_start(struct pair *pair, bool verify)
{
    atomic_store(pair->burst_bytes, UINT64_MAX);
    exchange(pair->control, true, &verify, sizeof(verify), NULL);
    exchange(pair->control, false, &verify, sizeof(verify), NULL);
    pair->link.calls = 0;
}

struct account burst_finish(struct pair *pair, uint64_t bytes)
{
    struct account account;
    exchange(pair->control, false, &account, sizeof(account), NULL);
    if (account.bytes != bytes)
        fail("%ju bytes were sent and %ju arrived", (uintmax_t)bytes, (uintmax_t)account.bytes);
    return account;
}

bool burst_await(struct pair *pair)
{
    bool verify;
    exchange(pair->control, false, &verify, sizeof(verify), NULL);
    pair->link.calls = 0;
    return verify;
}

void burst_accept(struct pair *pair)
{
    exchange(pair->control, true, &(bool){true}, sizeof(bool), NULL);
}

void burst_report(struct pair *pair, const struct account *account)
{
    exchange(pair->control, true, (void *)account, sizeof(*account), NULL);
}
