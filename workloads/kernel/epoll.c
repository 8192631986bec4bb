/* One epoll instance, which all threads share. Most of what it watches is idle, as in a server. */
#include "fail.h"
#include "loop.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define IDLE_DESCRIPTORS 100

static int instance, idle;

static int new_eventfd(void)
{
    int fd = eventfd(0, EFD_NONBLOCK);
    if (fd < 0)
        fail_errno("eventfd");
    return fd;
}

/* Edge-triggered, so that an event goes to one thread only. */
static void control(int command, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = fd};
    if (epoll_ctl(instance, command, fd, &event))
        fail_errno("epoll_ctl");
}

/*
 * The instance's tree is sorted by the address of each file, and then by descriptor. With
 * duplicates of one file, its shape does not depend on where the kernel's allocator put them.
 */
static int new_idle_descriptor(void)
{
    int fd = dup(idle);
    if (fd < 0)
        fail_errno("dup");
    return fd;
}

static void prepare_instance(void)
{
    if ((instance = epoll_create1(0)) < 0)
        fail_errno("epoll_create1");
    idle = new_eventfd();
    for (int i = 0; i < IDLE_DESCRIPTORS; i++)
        control(EPOLL_CTL_ADD, new_idle_descriptor());
}

static void prepare_unwatched(struct worker *worker)
{
    if (!worker->number)
        prepare_instance();
    worker->fd = new_idle_descriptor();
}

static void prepare_watched(struct worker *worker)
{
    if (!worker->number)
        prepare_instance();
    worker->fd = new_eventfd();
    control(EPOLL_CTL_ADD, worker->fd);
}

/*
 * A thread may get another's event. It goes on with the descriptor that it got, so none is ever
 * signalled twice before it is read, and there is an event for every thread that waits.
 */
static void signal_and_collect(struct worker *worker, uint64_t count)
{
    while (count--) {
        struct epoll_event event;
        eventfd_t signals;
        if (eventfd_write(worker->fd, 1))
            fail_errno("writing an eventfd");
        while (epoll_wait(instance, &event, 1, -1) != 1)
            if (errno != EINTR)
                fail_errno("epoll_wait");
        worker->fd = event.data.fd;
        if (eventfd_read(worker->fd, &signals) || signals != 1)
            fail("epoll_wait gave a descriptor that was not signalled exactly once");
    }
}

static void add_change_remove(struct worker *worker, uint64_t count)
{
    while (count--) {
        control(EPOLL_CTL_ADD, worker->fd);
        control(EPOLL_CTL_MOD, worker->fd);
        control(EPOLL_CTL_DEL, worker->fd);
    }
}

const struct operation epoll_event = {"epoll-event", prepare_watched, .repeat = signal_and_collect};
const struct operation epoll_control = {"epoll-ctl", prepare_unwatched,
                                        .repeat = add_change_remove};
