#include "link.h"

#include "fail.h"
#include "pipes.h"
#include "sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

static int duplicate(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        fail_errno("dup");
    return copy;
}

static void open_one_way(enum via via, size_t capacity, int *writer, int *reader)
{
    if (via == VIA_SHM) {
        *writer = ring_create(capacity);
        *reader = duplicate(*writer);
        return;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        fail_errno("pipe");
    grow_pipe(ends[1], capacity);
    *reader = ends[0];
    *writer = ends[1];
}

void link_create(enum via via, size_t there, size_t back, struct link_ends *near,
                 struct link_ends *far)
{
    int ends[2];
    if (via == VIA_UNIX) {
        open_unix(ends, there);
    } else if (via == VIA_TCP) {
        open_tcp(ends);
    } else {
        open_one_way(via, there, &near->out, &far->in);
        open_one_way(via, back, &far->out, &near->in);
        return;
    }
    *near = (struct link_ends){ends[0], duplicate(ends[0])};
    *far = (struct link_ends){ends[1], duplicate(ends[1])};
}

struct link link_open(enum via via, enum waiting waiting, struct link_ends fds)
{
    struct link link = {.via = via, .waiting = waiting, .fds = fds};
    if (via == VIA_SHM) {
        link.in = ring_map(fds.in, waiting);
        link.out = ring_map(fds.out, waiting);
    } else if (waiting != WAIT_SLEEP &&
               (fcntl(fds.in, F_SETFL, O_NONBLOCK) || fcntl(fds.out, F_SETFL, O_NONBLOCK))) {
        fail_errno("O_NONBLOCK");
    }
    return link;
}

/* Sockets get send and recv, which spare them the file layer that write and read go through. */
static ssize_t send_once(struct link *link, const uint8_t *data, size_t size)
{
    switch (link->via) {
    case VIA_PIPE:
        return write(link->fds.out, data, size);
    case VIA_VMSPLICE:
        return vmsplice(link->fds.out, &(struct iovec){(void *)data, size}, 1, 0);
    case VIA_SHM:
        return (ssize_t)ring_write(&link->out, data, size);
    default:
        return send(link->fds.out, data, size, MSG_NOSIGNAL);
    }
}

static ssize_t receive_once(struct link *link, uint8_t *data, size_t size)
{
    switch (link->via) {
    case VIA_PIPE:
    case VIA_VMSPLICE:
        return read(link->fds.in, data, size);
    case VIA_SHM:
        return (ssize_t)ring_read(&link->in, data, size);
    default:
        return recv(link->fds.in, data, size, 0);
    }
}

/* After a call that failed: whether to make it again. */
static bool worth_retrying(const struct link *link, bool sending)
{
    if (errno == EPIPE || errno == ECONNRESET)
        return false;
    if (errno == EAGAIN)
        relax(link->waiting);
    else if (errno != EINTR && sending && link->via == VIA_VMSPLICE)
        fail_splicing("vmsplice");
    else if (errno != EINTR)
        fail_errno("%s", sending ? "sending" : "receiving");
    return true;
}

bool link_send(struct link *link, const uint8_t *data, size_t size)
{
    for (size_t done = 0; done < size; link->calls++) {
        ssize_t sent = send_once(link, data + done, size - done);
        if (sent >= 0)
            done += (size_t)sent;
        else if (!worth_retrying(link, true))
            return false;
    }
    return true;
}

size_t link_receive_some(struct link *link, uint8_t *data, size_t size)
{
    for (;;) {
        link->calls++;
        ssize_t received = receive_once(link, data, size);
        if (received >= 0)
            return (size_t)received;
        if (!worth_retrying(link, false))
            return 0;
    }
}

bool link_receive(struct link *link, uint8_t *data, size_t size)
{
    for (size_t done = 0, received; done < size; done += received)
        if (!(received = link_receive_some(link, data + done, size - done)))
            return false;
    return true;
}

size_t link_capacity(const struct link *link)
{
    if (link->via == VIA_SHM)
        return link->out.capacity;
    if (link->via == VIA_UNIX || link->via == VIA_TCP)
        return (size_t)socket_option(link->fds.out, SOL_SOCKET, SO_SNDBUF);
    return require_pipe_size(link->fds.out, 0);
}

void link_describe(const struct link *link, struct record *record)
{
    fact_int(record, "buffer_bytes", link_capacity(link));
    if (link->via == VIA_TCP)
        describe_tcp(link->fds.out, record);
    if (link->waiting != WAIT_SLEEP)
        fact_int(record, "spins", 1);
    if (link->waiting == WAIT_YIELD)
        fact_int(record, "yields", 1);
}
