/*
 * The calls that return a count when a signal comes after they have done part of their work, and
 * the call that does the rest. Every other call either fails without effect, or heeds only fatal
 * signals, as reads and writes of regular files do. The kernel checks for a signal in:
 *
 *   pipe_write, n_tty_write, sk_stream_wait_memory, sock_alloc_send_pskb   the write family
 *   tcp_recvmsg, unix_stream_read_generic      the read family, with MSG_WAITALL or SO_RCVLOWAT
 *   n_tty_read                                 the read family, with VMIN
 *   read_iter_zero, get_random_bytes_user      the read family on those devices, and getrandom
 *   splice_from_pipe_next                      sendfile, copy_file_range and splice
 *   filldir, filldir64                         getdents
 *   do_recvmmsg, __sys_sendmmsg, read_events, io_cqring_wait
 *
 * A call can also be short by nature just as it is disturbed. So a piece is made only where it
 * waits for nothing that the whole call would not have waited for.
 */
#include "watch.h"

#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <termios.h>

#define MOST_BYTES 0x7ffff000 /* MAX_RW_COUNT: no call moves more */
#define RED_ZONE 128          /* the bytes below the stack pointer that a function may use */
#define AIO_EVENT_SIZE 32
#define URING_GETEVENTS 1
#define URING_REGISTERED_RING 16

/* What a piece points to, where the program's own structures will not do. */
struct scratch {
    struct mmsghdr message;
    struct iovec part;
};

static uint64_t scratch_address(const struct place *place)
{
    return (place->sp - RED_ZONE - sizeof(struct scratch)) & ~UINT64_C(15);
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t size_of(const struct iovec *parts, size_t count)
{
    uint64_t size = 0;
    while (count--)
        size += parts[count].iov_len;
    return size;
}

/* What is left of the part in which the first `done` bytes end. */
static void part_after(const struct iovec *parts, uint64_t done, struct iovec *rest)
{
    size_t index = 0;
    while (done >= parts[index].iov_len)
        done -= parts[index++].iov_len;
    *rest = (struct iovec){(char *)parts[index].iov_base + done, parts[index].iov_len - done};
}

static uint64_t flags_of(const struct call *call)
{
    if (shape_of(call->number) & MESSAGE)
        return call->args[2];
    return call->number == SYS_recvfrom || call->number == SYS_sendto ? call->args[3] : 0;
}

/* How many of its `size` bytes a read waits for, if nothing disturbs it. */
static uint64_t awaited_bytes(const struct thread *thread, const struct call *call,
                              const struct file *file, uint64_t size)
{
    struct termios terminal;
    int type = 0, low_water = 1;
    if (is_kind(file, "device"))
        return strstr(file->path, "kmsg") ? 0 : size;
    if (raw_terminal(thread, file, &terminal))
        return least(terminal.c_cc[VMIN], size);
    if (!is_kind(file, "socket") || flags_of(call) & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE))
        return 0;
    if (!socket_option(thread, file->fd, SO_TYPE, &type, sizeof(type)))
        type = strstr(file->path, "TCP") || strstr(file->path, "STREAM") ? SOCK_STREAM : 0;
    if (type != SOCK_STREAM)
        return 0;
    if (flags_of(call) & MSG_WAITALL)
        return size;
    socket_option(thread, file->fd, SO_RCVLOWAT, &low_water, sizeof(low_water));
    return least((uint64_t)low_water, size);
}

/* recvmsg overwrites the size of its control buffer, so that is noted while the call is seen. */
void note_control_buffer(struct thread *thread, const struct call *call)
{
    struct msghdr message;
    if (call->number == SYS_recvmsg && !thread->repair &&
        read_memory(thread->tid, call->args[1], &message, sizeof(message)) == sizeof(message))
        thread->control = (struct iovec){message.msg_control, message.msg_controllen};
}

/* Descriptors come only with the last bytes of a recvmsg, and a piece must not drop them. */
static bool pass_control_buffer(const struct thread *thread, const struct file *file,
                                const struct msghdr *message, struct piece *piece,
                                struct msghdr *next)
{
    struct cmsghdr header;
    for (size_t at = 0; at + sizeof(header) <= message->msg_controllen;
         at += CMSG_ALIGN(header.cmsg_len)) {
        uint64_t address = (uint64_t)message->msg_control + at;
        if (!read_memory(thread->tid, address, &header, sizeof(header)) || !header.cmsg_len ||
            (header.cmsg_level == SOL_SOCKET && header.cmsg_type == SCM_RIGHTS))
            return false;
    }
    if (!message->msg_control)
        return true;
    if (thread->control.iov_base != message->msg_control) /* its size is not known */
        return !is_unix_socket(file);
    next->msg_control = thread->control.iov_base;
    next->msg_controllen = thread->control.iov_len;
    piece->sum = ADDS_CONTROL;
    return true;
}

static bool rest_of_transfer(const struct thread *thread, const struct place *place, uint64_t done,
                             struct piece *piece)
{
    static struct iovec parts[MAX_PARTS];
    const struct call *call = &place->call;
    unsigned shape = shape_of(call->number);
    uint64_t goal = least(size_of(parts, parts_of(thread->tid, call, parts)), MOST_BYTES);
    struct file file;
    if (done >= goal)
        return false;
    describe_fd(thread->tid, (int)call->args[0], &file);
    /* A write goes on unless it is known to be short by nature, as one to a file is. */
    if (shape & READS)
        goal = awaited_bytes(thread, call, &file, goal);
    else if (file.kind && !is_kind(&file, "pipe") && !is_kind(&file, "socket") && !file.character)
        return false;
    /* A write that has met a closed pipe has raised its SIGPIPE already. */
    if (done >= goal || (is_kind(&file, "pipe") && poll_pipe(thread, file.fd, 0) & POLLERR))
        return false;
    piece->socket = is_kind(&file, "socket") ? file.inode : 0;
    if (flags_of(call) & MSG_PEEK) {
        piece->sum = REPLACES;
        return true;
    }

    struct scratch scratch = {0};
    uint64_t *args = piece->call.args, address = scratch_address(place);
    part_after(parts, done, &scratch.part);
    piece->part = scratch.part.iov_len = least(scratch.part.iov_len, goal - done);
    if (shape & VECTOR) {
        args[1] = address + offsetof(struct scratch, part);
        args[2] = 1;
    } else if (shape & MESSAGE) {
        struct msghdr message = {0}, *next = &scratch.message.msg_hdr;
        read_memory(thread->tid, call->args[1], &message, sizeof(message));
        next->msg_iov = (void *)(address + offsetof(struct scratch, part));
        next->msg_iovlen = 1;
        if (shape & READS && !pass_control_buffer(thread, &file, &message, piece, next))
            return false;
        args[1] = address;
        args[2] &= ~(uint64_t)MSG_FASTOPEN;
    } else {
        args[1] = (uint64_t)scratch.part.iov_base;
        args[2] = scratch.part.iov_len;
        if (call->number == SYS_sendto) {
            args[3] &= ~(uint64_t)MSG_FASTOPEN;
            args[4] = args[5] = 0;
        }
        return true;
    }
    return write_memory(thread->tid, address, &scratch, sizeof(scratch));
}

/* The kernel has moved the offsets on, whether they are the files' or the program's. */
static bool rest_of_splice(const struct thread *thread, const struct call *call, uint64_t done,
                           struct piece *piece)
{
    bool sendfile = call->number == SYS_sendfile;
    uint64_t *size = &piece->call.args[sendfile ? 3 : 4], goal = least(*size, MOST_BYTES);
    struct file from, to;
    if (done >= goal)
        return false;
    describe_fd(thread->tid, (int)call->args[sendfile ? 1 : 0], &from);
    describe_fd(thread->tid, (int)call->args[sendfile ? 0 : 2], &to);
    /* Once bytes have moved, these calls wait neither for a full pipe nor for an empty one. */
    if (is_kind(&to, "pipe") &&
        !(is_kind(&from, "device") && poll_pipe(thread, to.fd, POLLOUT) == POLLOUT))
        return false;
    if (is_kind(&from, "pipe") && !(poll_pipe(thread, from.fd, POLLIN) & POLLIN))
        return false;
    piece->socket = is_kind(&to, "socket") ? to.inode : 0;
    *size = goal - done;
    return true;
}

static uint64_t message_address(const struct call *call, uint64_t index)
{
    return call->args[1] + index * sizeof(struct mmsghdr);
}

/* On a stream, sendmmsg counts a message of which it sent only the start. */
static bool rest_of_last_message(const struct thread *thread, const struct place *place,
                                 uint64_t done, struct piece *piece)
{
    static struct iovec parts[MAX_PARTS];
    uint64_t last = message_address(&place->call, done - 1), address = scratch_address(place);
    struct mmsghdr message = {0};
    struct scratch scratch = {0};
    read_memory(thread->tid, last, &message, sizeof(message));
    size_t count = parts_of(thread->tid, &(struct call){SYS_sendmsg, {0, last}}, parts);
    if (message.msg_len >= least(size_of(parts, count), MOST_BYTES))
        return false;
    part_after(parts, message.msg_len, &scratch.part);
    scratch.message.msg_hdr.msg_iov = (void *)(address + offsetof(struct scratch, part));
    scratch.message.msg_hdr.msg_iovlen = 1;
    piece->call.args[1] = address;
    piece->call.args[2] = 1;
    piece->sum = FINISHES_MESSAGE;
    return write_memory(thread->tid, address, &scratch, sizeof(scratch));
}

static bool rest_of_messages(const struct thread *thread, const struct place *place, uint64_t done,
                             struct piece *piece)
{
    const struct call *call = &place->call;
    uint64_t goal = least((unsigned)call->args[2], MAX_PARTS);
    struct file file;
    describe_fd(thread->tid, (int)call->args[0], &file);
    piece->socket = file.inode;
    if (call->number == SYS_sendmmsg && rest_of_last_message(thread, place, done, piece))
        return true;
    if (call->number == SYS_recvmmsg) {
        if (call->args[3] & (MSG_DONTWAIT | MSG_WAITFORONE) ||
            is_zero_time(thread->tid, call->args[4]))
            return false;
        goal = (unsigned)call->args[2];
        piece->clears_error = true;
    }
    piece->call.args[1] = message_address(call, done);
    piece->call.args[2] = goal - done;
    return done < goal;
}

/* recvmmsg leaves its interruption in the socket, as the error for the next call. */
void clear_socket_error(const struct thread *thread, const struct call *call)
{
    int error;
    socket_option(thread, (int)call->args[0], SO_ERROR, &error, sizeof(error));
}

static uint64_t ring_field(const char *text, const char *name)
{
    const char *line = strstr(text, name);
    return line ? strtoull(line + strlen(name), NULL, 10) : 0;
}

/* io_uring_enter returns what it submitted, whether or not its wait for completions was cut. */
static bool rest_of_ring_wait(const struct thread *thread, const struct call *call, uint64_t done,
                              struct piece *piece)
{
    static char text[64 << 10];
    char name[32];
    if (done != (unsigned)call->args[1] ||
        (call->args[3] & (URING_GETEVENTS | URING_REGISTERED_RING)) != URING_GETEVENTS)
        return false;
    snprintf(name, sizeof(name), "fdinfo/%d", (int)call->args[0]);
    read_proc(thread->tid, name, text, sizeof(text));
    unsigned ready = (unsigned)(ring_field(text, "\nCqTail:") - ring_field(text, "\nCqHead:"));
    piece->call.args[1] = 0;
    piece->sum = ADDS_NOTHING;
    /* A timeout request that completes, with -ETIME, ends the wait however few are ready. */
    return strstr(text, "\nCqTail:") && ready < (unsigned)call->args[2] && !strstr(text, "res:-62");
}

/* Whether the call at `place` has more to do when its count is `result`, and the call for it. */
bool remainder_of(const struct thread *thread, const struct place *place, int64_t result,
                  struct piece *piece)
{
    const struct call *call = &place->call;
    uint64_t done = (uint64_t)result, *args = piece->call.args;
    *piece = (struct piece){.call = *call};
    if (result < 0 || (!result && call->number != SYS_io_uring_enter))
        return false;
    switch (call->number) {
    case SYS_vmsplice: /* it waits only before it has moved anything */
        return false;
    case SYS_getrandom:
        args[0] += done;
        args[1] = least(args[1], MOST_BYTES) - done;
        return args[1];
#ifdef SYS_getdents
    case SYS_getdents:
#endif
    case SYS_getdents64: /* if no further entry fits, the piece fails without effect */
        args[1] += done;
        args[2] = (unsigned)args[2] - done;
        return args[2];
    case SYS_sendmmsg:
    case SYS_recvmmsg:
        return rest_of_messages(thread, place, done, piece);
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        args[1] -= done;
        args[2] -= done;
        args[3] += done * AIO_EVENT_SIZE;
        return done < call->args[1];
    case SYS_io_uring_enter:
        return rest_of_ring_wait(thread, call, done, piece);
    default:
        if (shape_of(call->number) & SPLICES)
            return rest_of_splice(thread, call, done, piece);
        return shape_of(call->number) & (READS | WRITES) &&
               rest_of_transfer(thread, place, done, piece);
    }
}

/* The program's count once a piece has returned `result`. Its structures are brought up to date. */
int64_t add_piece(const struct thread *thread, const struct place *place, const struct piece *piece,
                  int64_t done, int64_t result)
{
    struct mmsghdr ours = {0}, theirs = {0};
    uint64_t address = place->call.args[1];
    if (piece->sum == ADDS_CONTROL || piece->sum == FINISHES_MESSAGE)
        read_memory(thread->tid, scratch_address(place), &ours, sizeof(ours));
    switch (piece->sum) {
    case REPLACES:
        return result;
    case ADDS_NOTHING:
        return done;
    case FINISHES_MESSAGE:
        address = message_address(&place->call, (uint64_t)done - 1);
        read_memory(thread->tid, address, &theirs, sizeof(theirs));
        theirs.msg_len += ours.msg_len;
        write_memory(thread->tid, address, &theirs, sizeof(theirs));
        return done;
    case ADDS_CONTROL:
        read_memory(thread->tid, address, &theirs.msg_hdr, sizeof(theirs.msg_hdr));
        theirs.msg_hdr.msg_controllen = ours.msg_hdr.msg_controllen;
        theirs.msg_hdr.msg_flags |= ours.msg_hdr.msg_flags;
        write_memory(thread->tid, address, &theirs.msg_hdr, sizeof(theirs.msg_hdr));
        return done + result;
    default:
        return done + result;
    }
}
