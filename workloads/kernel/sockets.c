/*
 * Stream sockets, with one thread at both ends of a connection. Loopback delivers within the
 * sender's call, so nobody sleeps and the scheduler has no part in the result.
 */
#include "fail.h"
#include "loop.h"
#include "memory.h"
#include "options.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGE 64
#define BLOCK (16 * KIB) /* fits a new connection's buffers, so a send never blocks */

/* The block to send comes first, and the receive buffer is in the pages after it. */
static void prepare_buffers(struct worker *worker)
{
    size_t size = 2 * round_up(BLOCK, page_size) + page_size;
    worker->memory = map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    pattern_fill(worker->memory, size, 1);
}

static void prepare_unix(struct worker *worker)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        skip("no Unix sockets: %s; the kernel needs CONFIG_UNIX", strerror(errno));
    worker->fd = ends[0];
    worker->peer = ends[1];
    prepare_buffers(worker);
}

static void send_at_once(int fd)
{
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)))
        fail_errno("TCP_NODELAY");
}

static void prepare_tcp(struct worker *worker)
{
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&place;
    socklen_t length = sizeof(place);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    worker->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || worker->fd < 0 || bind(listener, address, length) || listen(listener, 1) ||
        getsockname(listener, address, &length) || connect(worker->fd, address, length))
        skip("no TCP over loopback: %s; it needs CONFIG_INET, and lo to be up", strerror(errno));
    if ((worker->peer = accept(listener, NULL, NULL)) < 0)
        fail_errno("accept");
    close(listener);
    send_at_once(worker->fd);
    send_at_once(worker->peer);
    prepare_buffers(worker);
}

static void put(const struct worker *worker, int fd, size_t size)
{
    require_moved(send(fd, worker->memory, size, MSG_DONTWAIT), size, "send");
}

/* Only the ends of what arrives are compared, to keep user space's share small. */
static void take(const struct worker *worker, int fd, size_t size)
{
    const uint8_t *sent = worker->memory;
    uint8_t *received = worker->memory + round_up(BLOCK, page_size) + receive_offset;
    received[0] = received[size - 1] = 0;
    require_moved(recv(fd, received, size, MSG_WAITALL), size, "recv");
    if (received[0] != sent[0] || received[size - 1] != sent[size - 1])
        fail("wrong bytes came through the socket");
}

static void queue_and_drain(struct worker *worker, uint64_t count)
{
    for (int batch; (batch = next_batch(&count));) {
        for (int i = 0; i < batch; i++)
            put(worker, worker->fd, MESSAGE);
        for (int i = 0; i < batch; i++)
            take(worker, worker->peer, MESSAGE);
    }
}

/* Each message carries the acknowledgement of the one before it. */
static void ask_and_answer(struct worker *worker, uint64_t count)
{
    while (count--) {
        put(worker, worker->fd, MESSAGE);
        take(worker, worker->peer, MESSAGE);
        put(worker, worker->peer, MESSAGE);
        take(worker, worker->fd, MESSAGE);
    }
}

static void stream(struct worker *worker, uint64_t count)
{
    while (count--) {
        put(worker, worker->fd, BLOCK);
        take(worker, worker->peer, BLOCK);
    }
}

const struct operation unix_message = {"unix-message", prepare_unix, .repeat = queue_and_drain};
const struct operation tcp_message = {"tcp-message", prepare_tcp, .repeat = ask_and_answer};
const struct operation tcp_stream = {"tcp-stream", prepare_tcp, .repeat = stream};
