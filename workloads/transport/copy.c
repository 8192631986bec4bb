#include "copy.h"

#include "fail.h"
#include "files.h"
#include "memory.h"
#include "pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#define POPULATE_AHEAD ((size_t)2 << 20)

static uint8_t *buffer;
static int through[2]; /* splice's pipe */

size_t read_length(const struct copy *copy, size_t wanted)
{
    return copy->direct ? round_up(wanted, DIRECT_ALIGNMENT) : wanted;
}

size_t chunk_at(const struct copy *copy, uint64_t done)
{
    return copy->size - done < copy->chunk ? copy->size - done : copy->chunk;
}

size_t require_progress(const struct copy *copy, int64_t result, const char *call)
{
    if (result > 0)
        return (size_t)result;
    if (!result)
        fail("%s stopped early: the file has shrunk", call);
    skip_if_full();
    if (errno == EINVAL && copy->direct)
        skip_direct();
    if (errno == EPERM || errno == ENOSYS)
        fail_splicing(call);
    if (errno == EXDEV || errno == EOPNOTSUPP || errno == EINVAL)
        skip("%s does not work between these files (%m); keep both on one local file system", call);
    fail_errno("%s", call);
}

static uint64_t write_out(const struct copy *copy, const uint8_t *data, size_t size)
{
    uint64_t calls = 0;
    for (size_t done = 0; copy->to >= 0 && done < size; calls++)
        done += require_progress(copy, write(copy->to, data + done, size - done), "write");
    return calls;
}

static void open_buffer(const struct copy *copy, struct record *facts)
{
    buffer = memset(map_buffer(copy->chunk, true), 0, copy->chunk);
    fact_int(facts, "huge_bytes", huge_bytes(buffer));
}

static uint64_t run_read_write(const struct copy *copy)
{
    uint64_t calls = 0;
    for (uint64_t done = 0; done < copy->size;) {
        size_t wanted = read_length(copy, chunk_at(copy, done));
        size_t got = require_progress(copy, pread(copy->from, buffer, wanted, (off_t)done), "read");
        calls += 1 + write_out(copy, buffer, got);
        done += got;
    }
    return calls;
}

/* Only the source is mapped: storing to a mapped copy would fault on, and zero, each new page. */
static uint64_t run_mmap(const struct copy *copy)
{
    uint8_t *source = map_whole(copy->from, copy->size);
    madvise(source, copy->size, MADV_SEQUENTIAL);
    uint64_t calls = 3;
    for (uint64_t done = 0, mapped = 0; done < copy->size; done += copy->chunk) {
        size_t length = chunk_at(copy, done);
        /* Before Linux 5.14 this fails, and write takes the page faults itself. */
        for (; mapped < done + length; mapped += POPULATE_AHEAD, calls++) {
            size_t left = copy->size - mapped;
            madvise(source + mapped, left < POPULATE_AHEAD ? left : POPULATE_AHEAD,
                    MADV_POPULATE_READ);
        }
        calls += write_out(copy, source + done, length);
    }
    munmap(source, copy->size);
    return calls;
}

static uint64_t run_sendfile(const struct copy *copy)
{
    uint64_t calls = 0;
    for (off_t done = 0; (uint64_t)done < copy->size; calls++)
        require_progress(copy, sendfile(copy->to, copy->from, &done, chunk_at(copy, done)),
                         "sendfile");
    return calls;
}

static void open_pipe(const struct copy *copy, struct record *facts)
{
    if (pipe2(through, O_CLOEXEC))
        fail_errno("pipe");
    fact_int(facts, "pipe_bytes", grow_pipe(through[1], copy->chunk));
}

static uint64_t run_splice(const struct copy *copy)
{
    uint64_t calls = 0;
    for (loff_t done = 0; (uint64_t)done < copy->size; calls++) {
        ssize_t taken = splice(copy->from, &done, through[1], NULL, chunk_at(copy, done), 0);
        for (size_t held = require_progress(copy, taken, "splice"); held; calls++)
            held -=
                require_progress(copy, splice(through[0], NULL, copy->to, NULL, held, 0), "splice");
    }
    return calls;
}

static uint64_t run_copy_file_range(const struct copy *copy)
{
    uint64_t calls = 0;
    for (loff_t done = 0; (uint64_t)done < copy->size; calls++) {
        ssize_t moved = copy_file_range(copy->from, &done, copy->to, NULL, chunk_at(copy, done), 0);
        require_progress(copy, moved, "copy_file_range");
    }
    return calls;
}

const struct copy_way by_read_write = {.open = open_buffer, .run = run_read_write};
const struct copy_way by_mmap = {.run = run_mmap};
const struct copy_way by_sendfile = {.run = run_sendfile};
const struct copy_way by_splice = {.open = open_pipe, .run = run_splice};
const struct copy_way by_copy_file_range = {.run = run_copy_file_range};
