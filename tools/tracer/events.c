/* Events as JSON lines. They are flushed in large batches, so that the reader seldom takes a CPU.
 */
#include "clock.h"
#include "fail.h"
#include "watch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static FILE *events;

void events_to(int fd)
{
    static char buffer[512 << 10];
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) || !(events = fdopen(fd, "w")))
        fail_errno("the descriptor for events");
    fcntl(fd, F_SETPIPE_SZ, 2 * sizeof(buffer)); /* if refused, a flush waits for the reader */
    setvbuf(events, buffer, _IOFBF, sizeof(buffer));
}

void events_flush(void)
{
    fflush(events);
}

/* The reader sees the end, and later events go nowhere. */
void events_close(void)
{
    fflush(events);
    dup2(STDIN_FILENO, fileno(events)); /* which is /dev/null by now */
}

void event_raw(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vfprintf(events, format, args);
    va_end(args);
}

void event_begin(const char *type, pid_t tid)
{
    event_raw("{\"type\":\"%s\",\"tid\":%d,\"at_ns\":%" PRIu64, type, tid, now_ns());
}

void event_int(const char *key, int64_t value)
{
    if (value)
        event_raw(",\"%s\":%" PRId64, key, value);
}

/* A name need not be UTF-8, so each byte becomes the Latin-1 character of its value. */
void event_string(const char *text)
{
    putc_unlocked('"', events);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            event_raw("\\u%04x", *at);
        else
            putc_unlocked(*at, events);
    putc_unlocked('"', events);
}

void event_text(const char *key, const char *text)
{
    if (!*text)
        return;
    event_raw(",\"%s\":", key);
    event_string(text);
}

void event_end(void)
{
    fputs("}\n", events);
}
