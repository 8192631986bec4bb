/* A copy through io_uring: `depth` registered buffers, each reading a chunk and then writing it. */
#include "copy.h"
#include "fail.h"

#ifdef HAVE_LIBURING

#include "cpu.h"
#include "memory.h"
#include "restrictions.h"

#include <dirent.h>
#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

/* The kernel's id for one thread's CPU clock. libc makes it only for threads that it started. */
#define THREAD_CLOCK(tid) ((clockid_t)(~(unsigned)(tid) << 3 | 6))

struct slot {
    uint8_t *buffer;
    uint64_t offset;
    size_t length, done; /* `done` counts the bytes read, and then afresh the bytes written */
    bool writing;
};

static struct io_uring ring;
static struct slot *slots;
static DIR *threads;

static __attribute__((noreturn)) void skip_disabled(int error)
{
    long setting = read_sysctl("kernel/io_uring_disabled");
    if (error == EPERM && setting > 0)
        skip("io_uring is disabled, as kernel.io_uring_disabled is %ld; run "
             "`sudo sysctl kernel.io_uring_disabled=0`",
             setting);
    if (error != EACCES && prctl(PR_GET_SECCOMP) > 0)
        skip("io_uring is disabled by a seccomp filter; allow it in the container's profile");
    skip(error == ENOSYS ? "io_uring is disabled in this kernel; use one with CONFIG_IO_URING"
                         : "io_uring is disabled by AppArmor or SELinux; allow it in the policy");
}

static void start_ring(unsigned depth, struct record *facts)
{
    /* From Linux 6.1, completions can wait until they are asked for, and interrupt nobody. */
    unsigned tuning = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
    int error = -io_uring_queue_init(depth, &ring, tuning);
    if (error == EINVAL)
        error = -io_uring_queue_init(depth, &ring, 0);
    errno = error;
    if (error == EPERM || error == ENOSYS || error == EACCES)
        skip_disabled(error);
    if (error == ENOMEM)
        skip("io_uring could not lock its rings within `ulimit -l`; " LOCK_MORE);
    if (error)
        fail_errno("io_uring_setup");
    if (!(ring.features & IORING_FEAT_NATIVE_WORKERS))
        skip("this kernel hides the CPU time of io_uring's workers; use Linux 5.12 or later");
    fact_int(facts, "deferred_completions", (ring.flags & tuning) == tuning);

    /* Workers do not inherit the affinity, and would use CPUs that the run was not given. */
    cpu_set_t allowed;
    bool confined = !sched_getaffinity(0, sizeof(allowed), &allowed) &&
                    !io_uring_register_iowq_aff(&ring, sizeof(allowed), &allowed);
    fact_int(facts, "workers_confined", confined);
}

static void open_uring(const struct copy *copy, struct record *facts)
{
    start_ring(copy->depth, facts);
    size_t size = copy->depth * copy->chunk;
    uint8_t *memory = memset(map_buffer(size, true), 0, size);
    fact_int(facts, "huge_bytes", huge_bytes(memory));
    if (!(slots = calloc(copy->depth, sizeof(*slots))))
        fail_errno("calloc");
    for (unsigned i = 0; i < copy->depth; i++)
        slots[i].buffer = memory + i * copy->chunk;
    if (!(threads = opendir("/proc/self/task")))
        fail_errno("/proc/self/task");
}

/* Buffers are registered for one copy at a time: all of a user's processes share the limit. */
static void register_buffers(const struct copy *copy)
{
    struct iovec all = {slots[0].buffer, copy->depth * copy->chunk};
    errno = -io_uring_register_buffers(&ring, &all, 1);
    if (errno == ENOMEM)
        skip("io_uring could not lock %zu KiB of buffers within `ulimit -l`; " LOCK_MORE,
             all.iov_len >> 10);
    if (errno)
        fail_errno("registering buffers");
}

static void unregister_buffers(void)
{
    if ((errno = -io_uring_unregister_buffers(&ring)))
        fail_errno("unregistering buffers");
}

static void queue(const struct copy *copy, struct slot *slot)
{
    struct io_uring_sqe *entry = io_uring_get_sqe(&ring);
    uint8_t *at = slot->buffer + slot->done;
    size_t left = slot->length - slot->done;
    uint64_t offset = slot->offset + slot->done;
    if (slot->writing)
        io_uring_prep_write_fixed(entry, copy->to, at, left, offset, 0);
    else
        io_uring_prep_read_fixed(entry, copy->from, at, read_length(copy, left), offset, 0);
    io_uring_sqe_set_data(entry, slot);
}

/* Starts the slot on the next chunk. False when there is none. */
static bool assign(const struct copy *copy, struct slot *slot, uint64_t *next)
{
    if (*next == copy->size)
        return false;
    *slot = (struct slot){.buffer = slot->buffer, .offset = *next, .length = chunk_at(copy, *next)};
    *next += slot->length;
    queue(copy, slot);
    return true;
}

/* Queues what follows a completion. False when the slot's chunk is done. */
static bool advance(const struct copy *copy, struct slot *slot, int result)
{
    if (result < 0)
        errno = -result;
    if (result != -EINTR && result != -EAGAIN)
        slot->done += require_progress(copy, result, slot->writing ? "a write" : "a read");
    if (slot->done >= slot->length) {
        if (slot->writing || copy->to < 0)
            return false;
        slot->writing = true;
        slot->done = 0;
    }
    queue(copy, slot);
    return true;
}

static uint64_t run_uring(const struct copy *copy)
{
    uint64_t next = 0, calls = 0;
    unsigned busy = 0;
    while (busy < copy->depth && assign(copy, &slots[busy], &next))
        busy++;
    for (; busy; calls++) {
        int submitted = io_uring_submit_and_wait(&ring, 1);
        if (submitted < 0 && (errno = -submitted) != EINTR)
            fail_errno("io_uring_enter");
        struct io_uring_cqe *completion;
        unsigned head, seen = 0;
        io_uring_for_each_cqe(&ring, head, completion)
        {
            struct slot *slot = io_uring_cqe_get_data(completion);
            if (!advance(copy, slot, completion->res) && !assign(copy, slot, &next))
                busy--;
            seen++;
        }
        io_uring_cq_advance(&ring, seen);
    }
    return calls;
}

/*
 * The workers are threads of this process. Its clock lags a running thread by up to a tick, unless
 * that thread's own clock has just been read.
 */
static uint64_t cpu_ns_with_workers(void)
{
    rewinddir(threads);
    for (struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            clock_gettime(THREAD_CLOCK(atoi(entry->d_name)), &(struct timespec){0});
    return cpu_ns();
}

const struct copy_way by_io_uring = {open_uring, register_buffers, run_uring, unregister_buffers,
                                     cpu_ns_with_workers};

#else

static void open_uring(const struct copy *copy, struct record *facts)
{
    (void)copy;
    (void)facts;
#ifdef __GLIBC__
    skip(
        "built without liburing; install it (Debian: liburing-dev) and run `make clean workloads`");
#else
    skip("built without liburing, as there is none for this libc");
#endif
}

const struct copy_way by_io_uring = {.open = open_uring};

#endif
