#include "sockets.h"

#include "fail.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

int socket_option(int fd, int level, int name)
{
    int value;
    if (getsockopt(fd, level, name, &value, &(socklen_t){sizeof(value)}))
        fail_errno("getsockopt");
    return value;
}

static void set_option(int fd, int level, int name, int value)
{
    if (setsockopt(fd, level, name, &value, sizeof(value)))
        fail_errno("setsockopt");
}

void set_nodelay(int fd, bool on)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, on);
}

void open_unix(int ends[2], size_t buffer)
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        fail_errno("socketpair");
    /* The kernel caps the request at net.core.wmem_max, and then doubles it. */
    for (int end = 0; end < 2; end++)
        if ((size_t)socket_option(ends[end], SOL_SOCKET, SO_SNDBUF) < buffer)
            set_option(ends[end], SOL_SOCKET, SO_SNDBUF, (int)(buffer / 2));
}

static int tcp_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 && (errno == EAFNOSUPPORT || errno == EPERM || errno == EACCES))
        skip("TCP is not offered here (%m); use a kernel with CONFIG_INET, and a container profile "
             "that allows it");
    if (fd < 0)
        fail_errno("socket");
    /*
     * Loopback loses nothing, so congestion control can only cost, as BBR's pacing does. Reno is
     * in every kernel and open to every user; describe_tcp() reads back what was granted.
     */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno"));
    return fd;
}

static struct sockaddr_in address_of(int fd)
{
    struct sockaddr_in address;
    if (getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}))
        fail_errno("getsockname");
    return address;
}

static __attribute__((noreturn)) void fail_loopback(const char *call)
{
    if (errno == EADDRNOTAVAIL || errno == ENETUNREACH || errno == ENETDOWN)
        skip("the loopback interface is down; run `ip link set lo up`");
    fail_errno("%s on loopback", call);
}

void open_tcp(int ends[2])
{
    int listener = tcp_socket();
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 8))
        fail_loopback("listening");
    address = address_of(listener);
    ends[0] = tcp_socket();
    if (connect(ends[0], (struct sockaddr *)&address, sizeof(address)))
        fail_loopback("connecting");
    /* Any program may have found the port in the meantime. */
    for (struct sockaddr_in own = address_of(ends[0]);; close(ends[1])) {
        socklen_t length = sizeof(address);
        if ((ends[1] = accept4(listener, (struct sockaddr *)&address, &length, SOCK_CLOEXEC)) < 0)
            fail_errno("accept");
        if (address.sin_port == own.sin_port && address.sin_addr.s_addr == own.sin_addr.s_addr)
            break;
    }
    close(listener);
}

void describe_tcp(int fd, struct record *record)
{
    char congestion[32] = {0};
    if (getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, congestion, &(socklen_t){31}))
        fail_errno("getsockopt");
    fact_text(record, "congestion", congestion);
    fact_int(record, "nodelay", socket_option(fd, IPPROTO_TCP, TCP_NODELAY) != 0);
    /*
     * Loopback receives in a softirq. A kernel with CONFIG_IRQ_TIME_ACCOUNTING, which this file
     * gives away, charges that time to no process.
     */
    if (!access("/proc/pressure/irq", F_OK))
        fact_int(record, "cpu_omits_softirq", 1);
}
