/*
 * The timeouts that begin again when a call is made again. The others, such as those of poll,
 * select, futex and nanosleep, the kernel resumes by itself.
 */
#include "clock.h"
#include "watch.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <termios.h>

#define NEVER_S (INT64_C(1) << 32) /* longer timeouts count as none, so that no sum overflows */
#define NS_PER_DECISECOND (100 * NS_PER_MS)
#define URING_EXT_ARG 8
#define URING_ABS_TIMER 32
#define URING_EXT_ARG_REG 64
#define URING_TIME_OFFSET 16 /* in struct io_uring_getevents_arg */

static uint64_t to_ns(int64_t seconds, int64_t ns)
{
    return seconds < NEVER_S ? (uint64_t)(seconds * 1000000000 + ns) : 0;
}

static struct timeout time_at(pid_t tid, uint64_t address, int64_t result)
{
    struct timespec time = {0};
    read_memory(tid, address, &time, sizeof(time));
    return (struct timeout){.ns = to_ns(time.tv_sec, time.tv_nsec), .result = result};
}

static struct timeout ring_timeout(pid_t tid, const struct call *call)
{
    uint64_t address = 0;
    if ((call->args[3] & (URING_EXT_ARG | URING_ABS_TIMER | URING_EXT_ARG_REG)) == URING_EXT_ARG)
        read_memory(tid, call->args[4] + URING_TIME_OFFSET, &address, sizeof(address));
    return time_at(tid, address, -ETIME);
}

/* A socket's own timeout, or a terminal's. `batch` is for a call that is many sends or receives. */
static struct timeout file_timeout(const struct thread *thread, uint64_t fd, int option, bool batch)
{
    struct file file;
    struct termios terminal;
    struct timeval time = {0};
    describe_fd(thread->tid, (int)fd, &file);
    if (option == SO_RCVTIMEO && raw_terminal(thread, &file, &terminal) && !terminal.c_cc[VMIN])
        return (struct timeout){.ns = terminal.c_cc[VTIME] * NS_PER_DECISECOND};
    if (is_kind(&file, "socket"))
        socket_option(thread, file.fd, option, &time, sizeof(time));
    bool per_buffer = option == SO_SNDTIMEO && is_unix_socket(&file);
    return (struct timeout){to_ns(time.tv_sec, time.tv_usec * 1000), -EAGAIN, batch || per_buffer};
}

/* After its first byte, a terminal's read waits for each further one for VTIME at most. */
struct timeout timeout_between_bytes(const struct thread *thread, const struct call *call)
{
    struct file file;
    struct termios terminal;
    if (!(shape_of(call->number) & READS))
        return (struct timeout){0};
    describe_fd(thread->tid, (int)call->args[0], &file);
    bool raw = raw_terminal(thread, &file, &terminal);
    return (struct timeout){raw ? terminal.c_cc[VTIME] * NS_PER_DECISECOND : 0, 0, true};
}

struct timeout timeout_of(const struct thread *thread, const struct call *call)
{
    const uint64_t *args = call->args;
    unsigned shape = shape_of(call->number);
    struct timeout timeout;
    struct file file;
    switch (call->number) {
#ifdef SYS_epoll_pwait2
    case SYS_epoll_pwait2:
        return time_at(thread->tid, args[3], 0);
#endif
    case SYS_rt_sigtimedwait:
        return time_at(thread->tid, args[2], -EAGAIN);
    case SYS_semtimedop:
        return time_at(thread->tid, args[3], -EAGAIN);
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        return time_at(thread->tid, args[4], 0);
    case SYS_io_uring_enter:
        return ring_timeout(thread->tid, call);
    case SYS_accept:
    case SYS_accept4:
    case SYS_recvmmsg:
        return file_timeout(thread, args[0], SO_RCVTIMEO, true);
    case SYS_sendfile:
    case SYS_sendmmsg:
        return file_timeout(thread, args[0], SO_SNDTIMEO, true);
    case SYS_splice:
        timeout = file_timeout(thread, args[0], SO_RCVTIMEO, true);
        return timeout.ns ? timeout : file_timeout(thread, args[2], SO_SNDTIMEO, true);
    case SYS_connect:
        describe_fd(thread->tid, (int)args[0], &file);
        timeout = file_timeout(thread, args[0], SO_SNDTIMEO, false);
        timeout.result = is_unix_socket(&file) ? -EAGAIN : -EINPROGRESS;
        return timeout;
    default:
        if (shape & (READS | WRITES))
            return file_timeout(thread, args[0], shape & READS ? SO_RCVTIMEO : SO_SNDTIMEO, false);
        bool timed = shape & EPOLLS && (int)args[3] > 0;
        return (struct timeout){.ns = timed ? (uint64_t)(int)args[3] * NS_PER_MS : 0};
    }
}
