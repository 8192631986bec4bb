/* What kernel-loop repeats. Each subsystem's operations are in a file of their own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* What a thread keeps between passes. Each has cache lines of its own. */
struct worker {
    _Alignas(128) unsigned number; /* from 0 */
    int fd, peer;
    uint8_t *memory;
};

struct operation {
    const char *name;
    /* Untimed. It is called for each worker in turn, before any thread starts. May be NULL. */
    void (*prepare)(struct worker *worker);
    /* Does the operation `count` times, and fails if a call has another result than it should. */
    void (*repeat)(struct worker *worker, uint64_t count);
    bool faults;   /* each must take exactly one page fault */
    bool hands_on; /* two threads share a CPU, and each operation must switch to the other */
};

extern const struct operation anonymous_fault, file_fault, cow_fault;
extern const struct operation map_unmap, protect;
extern const struct operation fork_exit, fork_exec, thread_exit;
extern const struct operation futex_wake, futex_stale_wait, futex_hand_over;
extern const struct operation epoll_event, epoll_control;
extern const struct operation open_close, stat_path;
extern const struct operation unix_message, tcp_message, tcp_stream;

/* With this as its only argument the program exits at once. fork_exec runs it so. */
#define EXIT_AT_ONCE "--exit"

/*
 * How many objects a loop makes before it frees them. The memory cgroup charges them by the page.
 * One object that is made and freed on a page's boundary would charge and uncharge a page each
 * time, which added 11% to those runs that happened to start there.
 */
#define BATCH 64

/* Takes the size of the next batch off `*count`. */
static inline int next_batch(uint64_t *count)
{
    int batch = *count < BATCH ? *count : BATCH;
    *count -= batch;
    return batch;
}

extern const char *folder;      /* --folder */
extern uint64_t receive_offset; /* --offset */
extern size_t page_size;

void require_moved(ssize_t moved, size_t wanted, const char *call);
/* mmap at any address and from the file's start, or a failure. */
uint8_t *map(size_t size, int protection, int flags, int fd);
