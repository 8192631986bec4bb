/* Times how long Nagle's algorithm keeps a small send back, by asking the socket itself. */
#include "clock.h"
#include "watch.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define LEAST_STALL_NS (15 * NS_PER_MS) /* a delayed acknowledgement takes 40 ms or more */

static int tcp_option(int socket, int name)
{
    int value = 0;
    getsockopt(socket, IPPROTO_TCP, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

/* The bytes of a part-filled segment that wait for an acknowledgement; -1 if we may not ask. */
static int held_bytes(pid_t pid, int fd, uint64_t inode)
{
    int socket = copy_fd(pid, fd);
    if (socket < 0)
        return -1;
    struct stat status;
    int unsent = 0, queued = 0;
    bool held = !fstat(socket, &status) && status.st_ino == inode &&
                !ioctl(socket, SIOCOUTQNSD, &unsent) && unsent &&
                !ioctl(socket, SIOCOUTQ, &queued) && queued > unsent &&
                unsent < tcp_option(socket, TCP_MAXSEG) && !tcp_option(socket, TCP_NODELAY) &&
                !tcp_option(socket, TCP_CORK);
    close(socket);
    return held ? unsent : 0;
}

static void end_stall(struct thread *thread)
{
    struct held_send *held = &thread->held_send;
    if (held->sent_ns && held->seen_ns - held->sent_ns >= LEAST_STALL_NS) {
        event_begin("Stall", thread->tid);
        event_int("fd", held->fd);
        event_int("ns", (int64_t)(held->seen_ns - held->sent_ns));
        event_end();
    }
    held->sent_ns = 0;
}

static bool is_tcp(const struct file *file)
{
    return file->kind && !strncmp(file->path, "TCP", 3);
}

/* A stall counts from the last send: while the program goes on sending, it is not waiting. */
void note_send(struct thread *thread, uint64_t sent)
{
    const struct file *file = &thread->file;
    if (!is_tcp(file))
        return;
    int unsent = held_bytes(thread->pid, file->fd, file->inode);
    if (unsent < 0) {
        event_begin("Unasked", thread->tid);
        event_end();
    }
    if (thread->held_send.inode == file->inode && (uint64_t)unsent <= sent)
        end_stall(thread);
    if (unsent > 0)
        thread->held_send = (struct held_send){file->fd, file->inode, now_ns(), now_ns()};
    else if (!thread->held_send.sent_ns)
        thread->held_send = (struct held_send){.fd = file->fd, .inode = file->inode};
}

void check_held_send(struct thread *thread)
{
    struct held_send *held = &thread->held_send;
    if (!held->sent_ns || held_bytes(thread->pid, held->fd, held->inode) <= 0)
        end_stall(thread);
    else if (thread->watched)
        held->seen_ns = now_ns();
}

/*
 * A free thread's sends are not seen, so its stall is the time for which it sleeps while bytes are
 * held: on the socket that it waits for, or else on the last that it was seen to send to.
 */
void check_sleeper_send(struct thread *thread, const struct file *awaited, bool ran)
{
    struct held_send *held = &thread->held_send;
    if (!ran) {
        held->seen_ns = now_ns();
        return;
    }
    end_stall(thread);
    if (is_tcp(awaited))
        *held = (struct held_send){.fd = awaited->fd, .inode = awaited->inode};
    if (held->inode && held_bytes(thread->pid, held->fd, held->inode) > 0)
        held->sent_ns = held->seen_ns = now_ns();
}
