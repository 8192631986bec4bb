/* Asks a thread's socket, pipe or terminal about its state, through a copy of the descriptor. */
#include "watch.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

/* -1 if the kernel lacks pidfd_getfd, or a container forbids it. */
int copy_fd(pid_t pid, int fd)
{
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    int copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    close(process);
    return copy;
}

bool socket_option(const struct thread *thread, int fd, int name, void *value, size_t size)
{
    int socket = copy_fd(thread->pid, fd);
    bool known = !getsockopt(socket, SOL_SOCKET, name, value, &(socklen_t){(socklen_t)size});
    close(socket);
    return known;
}

/* The descriptor is the write end, unless POLLIN is asked for. Without a copy, it is reopened. */
int poll_pipe(const struct thread *thread, int fd, short events)
{
    char link[64];
    struct pollfd polled = {copy_fd(thread->pid, fd), events, 0};
    snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread->tid, fd);
    if (polled.fd < 0)
        polled.fd = open(link, (events & POLLIN ? O_RDONLY : O_WRONLY) | O_NONBLOCK);
    poll(&polled, 1, 0);
    close(polled.fd);
    return polled.fd < 0 ? POLLERR : polled.revents;
}

/* Whether it is a terminal that reads by VMIN and VTIME. A master would give its slave's modes. */
bool raw_terminal(const struct thread *thread, const struct file *file, struct termios *modes)
{
    bool named = !strncmp(file->path, "/dev/pts/", 9) || !strncmp(file->path, "/dev/tty", 8) ||
                 !strcmp(file->path, "/dev/console");
    if (!file->character || !named || strstr(file->path, "ptmx"))
        return false;
    int terminal = copy_fd(thread->pid, file->fd);
    bool raw = !tcgetattr(terminal, modes) && !(modes->c_lflag & ICANON);
    close(terminal);
    return raw;
}
