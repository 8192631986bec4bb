/*
 * pipe-crowd: many threads on one pipe, where its lock and its wake-ups decide. Writers and readers
 * stream through it; clients use it as make's jobserver is used, to borrow tokens of one byte.
 */
#include "clock.h"
#include "fail.h"
#include "options.h"
#include "pipes.h"
#include "record.h"
#include "timed.h"
#include "turns.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_THREADS 1024
#define MAX_TOKENS 4096
#define CONTENT '+'
#define NS_PER_S 1000000000

static uint64_t writers, readers, clients, tokens = 4, size = 4 * KIB, ms = 1000;
static int ends[2];

static const struct option_row options[] = {
    {"writers", "threads that only write", .size = &writers},
    {"readers", "threads that only read", .size = &readers},
    {"buffer", "bytes a call, for writers and readers (default: 4K)", .size = &size},
    {"clients", "instead: threads that take a token, yield, and put it back", .size = &clients},
    {"tokens", "how many the clients share (default: 4)", .size = &tokens},
    {"time", "milliseconds to run (default: 1000)", .size = &ms},
    {0},
};

/* Each in a cache line of its own, so that counting adds no contention. */
static struct taker {
    _Alignas(128) atomic_uint_fast64_t bytes;
} takers[MAX_THREADS];

static char *new_buffer(int content)
{
    char *buffer = malloc(size);
    if (!buffer)
        fail_errno("allocating a buffer");
    return memset(buffer, content, size);
}

static void put(const char *buffer, size_t length)
{
    if (write(ends[1], buffer, length) < 0 && errno != EINTR)
        fail_errno("write");
}

static void take(struct taker *taker, char *buffer, size_t length)
{
    buffer[0] = 0;
    ssize_t taken = read(ends[0], buffer, length);
    if (taken < 0)
        fail_errno("read");
    if (!taken || buffer[0] != CONTENT || buffer[taken - 1] != CONTENT)
        fail("wrong bytes came through the pipe");
    uint64_t before = atomic_load_explicit(&taker->bytes, memory_order_relaxed);
    atomic_store_explicit(&taker->bytes, before + taken, memory_order_relaxed);
}

static void *writer(void *unused)
{
    for (char *buffer = new_buffer(CONTENT);;)
        put(buffer, size);
    return unused;
}

static void *reader(void *taker)
{
    for (char *buffer = new_buffer(0);;)
        take(taker, buffer, size);
    return NULL;
}

/* The yield stands for the job: it lets others find the pipe empty while the token is out. */
static void *client(void *taker)
{
    for (char token;;) {
        take(taker, &token, 1);
        sched_yield();
        put(&token, 1);
    }
    return NULL;
}

static void start(uint64_t count, void *(*work)(void *))
{
    pthread_t thread;
    for (uint64_t i = 0; i < count; i++)
        if ((errno = pthread_create(&thread, NULL, work, &takers[i])))
            fail_errno("starting a thread");
}

static uint64_t taken_so_far(void)
{
    uint64_t bytes = 0;
    for (uint64_t i = 0; i < readers + clients; i++)
        bytes += atomic_load_explicit(&takers[i].bytes, memory_order_relaxed);
    return bytes;
}

/* At least `ns`, and until something has come through. Returns the bytes that did. */
static uint64_t watch(uint64_t ns)
{
    uint64_t before = taken_so_far(), bytes;
    do
        nanosleep(&(struct timespec){ns / NS_PER_S, ns % NS_PER_S}, NULL);
    while (!(bytes = taken_so_far() - before));
    return bytes;
}

static void check_options(void)
{
    if (clients ? writers || readers : !writers || !readers)
        fail_usage("give --writers and --readers, or else --clients");
    if (writers > MAX_THREADS || readers > MAX_THREADS || clients > MAX_THREADS)
        fail_usage("give at most %d threads of a kind", MAX_THREADS);
    if (!size || !ms || !tokens || tokens > MAX_TOKENS)
        fail_usage("--buffer and --time must be above 0, and --tokens from 1 to %d", MAX_TOKENS);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Many threads write and read one pipe.", options);
    check_options();
    if (pipe(ends))
        fail_errno("pipe");
    for (uint64_t i = 0; clients && i < tokens; i++)
        put(&(char){CONTENT}, 1);
    start(writers, writer);
    start(readers, reader);
    start(clients, client);
    watch(10 * NS_PER_MS); /* for the threads to fault in their buffers and spread over the CPUs */

    for (struct turn turn = {0}; turn_next(&turn, ms);) {
        if (turn.warm_ns)
            watch(turn.warm_ns);
        struct record record = {.start_ns = timed_begin()};
        uint64_t taken = watch(turn.timed_ns);
        record.ns = timed_end() - record.start_ns;
        *(clients ? &record.ops : &record.bytes) = taken;
        fact_int(&record, "pipe_size", require_pipe_size(ends[0], 0));
        record_emit(&record);
    }
    return 0;
}
