/*
 * explain-fixes.so is preloaded by `bytelab explain --prove`, to stand for a change to the source.
 * It changes nothing unless one of these is set:
 *   BYTELAB_FIX_PIPE_SIZE    the size for every pipe that a program makes or is given
 *   BYTELAB_FIX_STDIO        the size of a full buffer for stdio's streams; fflush still flushes
 *   BYTELAB_FIX_NODELAY      TCP_NODELAY on every TCP socket; accepted ones inherit it
 *   BYTELAB_FIX_PAGE_ALIGN   the size from which malloc's blocks begin at the start of a page
 *
 * The programs that get it may have another libc than the lab's, so it needs no library or symbol
 * version, and calls nothing that a newer glibc's headers rename, as they do strtoul.
 */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096
#define BUFFERED_STREAMS 64 /* by descriptor; higher ones keep their own buffers */

/* The C library's function of the same name. */
#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *next;                                                             \
        next ? next : (next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name));                        \
    })

static size_t pipe_size, stdio_size, nodelay, page_align;

static size_t setting(const char *name)
{
    size_t value = 0;
    for (const char *digit = getenv(name); digit && *digit; digit++)
        value = 10 * value + (size_t)(*digit - '0');
    return value;
}

static void enlarge(int fd)
{
    if (pipe_size && (size_t)fcntl(fd, F_GETPIPE_SZ) < pipe_size)
        fcntl(fd, F_SETPIPE_SZ, (int)pipe_size);
}

static FILE *buffered(FILE *stream)
{
    static char *buffers[BUFFERED_STREAMS];
    int fd = stream && stdio_size ? fileno(stream) : -1;
    if (fd >= 0 && fd < BUFFERED_STREAMS && (buffers[fd] || (buffers[fd] = malloc(stdio_size))))
        NEXT(setvbuf)(stream, buffers[fd], _IOFBF, stdio_size);
    return stream;
}

__attribute__((constructor)) static void begin(void)
{
    pipe_size = setting("BYTELAB_FIX_PIPE_SIZE");
    stdio_size = setting("BYTELAB_FIX_STDIO");
    nodelay = setting("BYTELAB_FIX_NODELAY");
    page_align = setting("BYTELAB_FIX_PAGE_ALIGN");
    enlarge(STDIN_FILENO);
    enlarge(STDOUT_FILENO);
    buffered(stdin);
    buffered(stdout);
}

int pipe2(int ends[2], int flags)
{
    int result = (int)syscall(SYS_pipe2, ends, flags);
    if (!result)
        enlarge(ends[1]);
    return result;
}

int pipe(int ends[2])
{
    return pipe2(ends, 0);
}

/* A program that asks for a smaller pipe gets the larger one too. */
int fcntl(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    size_t argument = va_arg(rest, size_t);
    va_end(rest);
    if (command == F_SETPIPE_SZ && (unsigned)argument < pipe_size)
        argument = pipe_size;
    return NEXT(fcntl)(fd, command, argument);
}

int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));

int socket(int domain, int type, int protocol)
{
    int fd = (int)syscall(SYS_socket, domain, type, protocol);
    if (nodelay && fd >= 0 && (domain == AF_INET || domain == AF_INET6))
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

void *malloc(size_t size)
{
    return page_align && size >= page_align ? memalign(PAGE, size) : NEXT(malloc)(size);
}

FILE *fopen(const char *path, const char *mode)
{
    return buffered(NEXT(fopen)(path, mode));
}

FILE *fopen64(const char *path, const char *mode)
{
    return buffered(NEXT(fopen64)(path, mode));
}

FILE *fdopen(int fd, const char *mode)
{
    return buffered(NEXT(fdopen)(fd, mode));
}

/* stderr stays as it is: its messages must get out even if the program then crashes. */
int setvbuf(FILE *stream, char *buffer, int mode, size_t size)
{
    return stdio_size && stream != stderr ? 0 : NEXT(setvbuf)(stream, buffer, mode, size);
}

void setbuf(FILE *stream, char *buffer)
{
    setvbuf(stream, buffer, buffer ? _IOFBF : _IONBF, BUFSIZ);
}

void setlinebuf(FILE *stream)
{
    setvbuf(stream, NULL, _IOLBF, 0);
}
