#include "ring.h"

#include "fail.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HEADER_SIZE 4096
#define MOST_CLAIMED ((size_t)8 << 10)
/* Two cache lines, because CPUs prefetch lines in pairs. */
#define APART _Alignas(128)
/* A long message is published in slices, so that the reader copies while the writer still does. */
#define SLICE ((size_t)32 << 10)

struct ring_end {
    APART _Atomic uint64_t count;  /* bytes moved, ever */
    APART _Atomic uint32_t asleep; /* the futex */
};

struct ring_header {
    struct ring_end writer, reader;
};

int ring_create(size_t capacity)
{
    if (!capacity || capacity & (capacity - 1))
        fail_usage("--buffer: a ring's size must be a power of two");
    int fd = memfd_create("transport-ring", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)(HEADER_SIZE + capacity)))
        fail_errno("making the ring");
    return fd;
}

struct ring ring_map(int fd, enum waiting waiting)
{
    struct stat status;
    if (fstat(fd, &status))
        fail_errno("fstat");
    size_t size = (size_t)status.st_size;
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (memory == MAP_FAILED)
        fail_errno("mapping the ring");
    return (struct ring){.header = (struct ring_header *)memory,
                         .data = memory + HEADER_SIZE,
                         .capacity = size - HEADER_SIZE,
                         .waiting = waiting};
}

static void futex(_Atomic uint32_t *word, int operation)
{
    if (syscall(SYS_futex, word, operation, 1, NULL, NULL, 0) < 0 && errno != EAGAIN &&
        errno != EINTR)
        fail_errno("futex");
}

/*
 * Sleeps unless the other end's count has left `stale`. This end raises its flag and then reads the
 * count; the other stores its count and then reads the flag. So one of them sees the other's store.
 */
static void sleep_on(struct ring_end *own, struct ring_end *other, uint64_t stale)
{
    atomic_store(&own->asleep, 1);
    if (atomic_load(&other->count) == stale)
        futex(&own->asleep, FUTEX_WAIT);
    atomic_store_explicit(&own->asleep, 0, memory_order_relaxed);
}

/* Lowering the flag here makes it one system call for each sleep, however long waking takes. */
static void wake(struct ring_end *other)
{
    if (atomic_load(&other->asleep) && atomic_exchange(&other->asleep, 0))
        futex(&other->asleep, FUTEX_WAKE);
}

static void await_progress(struct ring *ring, struct ring_end *own, struct ring_end *other)
{
    uint64_t stale = ring->other;
    while ((ring->other = atomic_load_explicit(&other->count, memory_order_acquire)) == stale) {
        if (ring->waiting == WAIT_SLEEP) {
            sleep_on(own, other, stale);
        } else {
            /* The miss on the message then overlaps the miss on the count. */
            __builtin_prefetch(ring->data + (ring->own & (ring->capacity - 1)));
            relax(ring->waiting);
        }
    }
}

/* Where nobody sleeps there is no flag to read afterwards, and so no need for a full barrier. */
static void publish(struct ring *ring, struct ring_end *own, size_t moved)
{
    ring->own += moved;
    if (ring->waiting == WAIT_SLEEP)
        atomic_store(&own->count, ring->own);
    else
        atomic_store_explicit(&own->count, ring->own, memory_order_release);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/*
 * The reader's cache still holds the lines that the next message will overwrite. Taking them back
 * now, while this end would only spin, keeps that out of the next message's latency. The first line
 * is left alone, since a waiting reader polls it.
 */
static void claim_ahead(const struct ring *ring, size_t size)
{
    for (size_t ahead = CACHE_LINE; ahead < size; ahead += CACHE_LINE) {
        const uint8_t *line = ring->data + ((ring->own + ahead) & (ring->capacity - 1));
#if defined(__x86_64__)
        __asm__ volatile("prefetchw %0" : : "m"(*line)); /* the builtin needs -mprfchw for this */
#else
        __builtin_prefetch(line, 1);
#endif
    }
}

/* The reader finds a line sooner in the shared cache than in this core's. CPUs that lack the
 * instruction take it for a no-op. A single line is being polled already. */
static void hand_over(const uint8_t *message, size_t size)
{
#if defined(__x86_64__)
    for (size_t at = 0; size > CACHE_LINE && at < size; at += CACHE_LINE)
        __asm__ volatile("cldemote %0" : : "m"(message[at]));
#else
    (void)message, (void)size;
#endif
}

size_t ring_write(struct ring *ring, const uint8_t *data, size_t size)
{
    struct ring_header *header = ring->header;
    if (ring->own - ring->other == ring->capacity)
        await_progress(ring, &header->writer, &header->reader);
    size_t at = ring->own & (ring->capacity - 1), room = ring->capacity - (ring->own - ring->other);
    size_t length = least(least(size, SLICE), least(room, ring->capacity - at));
    memcpy(ring->data + at, data, length);
    publish(ring, &header->writer, length);
    if (ring->waiting == WAIT_SLEEP) {
        wake(&header->reader);
    } else if (ring->waiting == WAIT_SPIN && length == size && size <= MOST_CLAIMED) {
        hand_over(ring->data + at, size);
        claim_ahead(ring, size);
    }
    return length;
}

size_t ring_read(struct ring *ring, uint8_t *data, size_t size)
{
    struct ring_header *header = ring->header;
    if (ring->own == ring->other)
        await_progress(ring, &header->reader, &header->writer);
    size_t at = ring->own & (ring->capacity - 1), ready = ring->other - ring->own;
    size_t length = least(size, least(ready, ring->capacity - at));
    memcpy(data, ring->data + at, length);
    publish(ring, &header->reader, length);
    /* A writer that found the ring full is left asleep until it can fill half of it. */
    if (ring->waiting == WAIT_SLEEP && ready - length <= ring->capacity / 2)
        wake(&header->writer);
    return length;
}
