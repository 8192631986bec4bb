/*
 * explain-watch follows a command for `bytelab explain`, and reports one JSON event a line
 * (runner/bytelab/explain/events.py). A thread is either watched, and stops at every call, or runs
 * free and is only sampled. A short watched stretch is a spell, and a free one is a gap.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/user.h>

#define MAX_PARTS 1024 /* of one vectored call */
#define CHECKED_PIECES 256

/* What a call's arguments are. A descriptor or a directory is always the first. */
enum shape {
    FD = 1 << 0,
    PATH = 1 << 1,
    PATH_AT = 1 << 2,
    READS = 1 << 3,
    WRITES = 1 << 4,
    VECTOR = 1 << 5,
    MESSAGE = 1 << 6,
    SPLICES = 1 << 7,
    POLLS = 1 << 8,
    TUNES = 1 << 9,    /* one call can be a finding, so the first already gets its stack */
    RESUMES = 1 << 10, /* after a stop, it sleeps only for the time that was left */
    EPOLLS = 1 << 11,  /* the fourth is a timeout in milliseconds, which a stop begins again */
};

struct call {
    long number;
    uint64_t args[6];
};

/* From /proc/TID/schedstat. It is exact only while the thread is off its CPU. */
struct clocks {
    uint64_t cpu_ns, queued_ns, slices;
};

struct io_counts {
    uint64_t read_bytes, written_bytes, reads, writes;
    uint64_t fetched_bytes; /* from storage, and not from the page cache */
};

struct thread_stat {
    uint64_t faults, major_faults, system_ticks;
};

struct file {
    const char *kind; /* NULL if /proc would not say */
    char path[512];
    int fd, flags, pipe_size;
    uint64_t device, inode, size, changed_ns, position;
};

/* Checksums of the last read, to tell whether the same bytes are written on. */
struct relay {
    uint64_t address, sums[CHECKED_PIECES];
    unsigned pieces, compared, on_spec;
    bool sent_on;
};

/* A small TCP send that the kernel is keeping back. */
struct held_send {
    int fd;
    uint64_t inode, sent_ns, seen_ns; /* the socket is remembered after the send has left */
};

struct thread {
    struct thread *next;
    pid_t tid, pid;
    int schedstat_fd, io_fd, stat_fd, syscall_fd;
    bool started, watched, in_call, interrupted, foreign;
    bool roused;            /* it was asleep when we interrupted it */
    uint64_t asleep_ns;     /* since when it has slept, as far as samples tell */
    uint64_t fetched_bytes; /* before the current call */
    uint64_t slept_slices;  /* its time slices when it was last seen asleep */
    double credit;          /* the calls for which it stays watched */
    unsigned familiar;      /* calls since it last named a new path */
    uint64_t mark_ns;       /* when the current call, stretch of user code or gap began */
    struct clocks mark;     /* at that time */
    struct io_counts io;    /* when the gap began */
    uint64_t held_ns;       /* spent in our stops since the mark */
    uint64_t spell_late_ns; /* for which the last spell waited for us to get a CPU */
    uint64_t sampled_cpu_ns, samples, maps_hash;
    uint64_t user_wall_ns, user_held_ns, faults; /* before the current call */
    struct clocks user;
    struct call call; /* the current or the last one */
    struct file file;
    char path[512];
    int intact;
    bool instant;
    struct relay relay;
    struct held_send held_send;
    struct repair *repair;
};

/* threads.c */
extern struct thread *threads;
struct thread *thread_find(pid_t tid);
struct thread *thread_add(pid_t tid);
void thread_remove(struct thread *thread);
struct clocks read_clocks(int schedstat_fd);
struct io_counts read_io(const struct thread *thread);
struct thread_stat read_stat(const struct thread *thread);
size_t read_proc(pid_t tid, const char *name, char *text, size_t size);
size_t read_memory(pid_t tid, uint64_t address, void *into, size_t size);

/* stops.c: `late_ns` is how long the thread had been stopped before we got a CPU. */
extern uint64_t period_ns;
extern bool can_sample; /* without it, every thread is watched throughout */
void handle_stop(struct thread *thread, int status, uint64_t late_ns);
void handle_end(struct thread *thread);
bool spell_is_due(const struct thread *thread, uint64_t at_ns);
void earn_credit(struct thread *thread, uint64_t since_ns);

/* samples.c */
void sample_thread(struct thread *thread, uint64_t since_ns);

/* calls.c */
unsigned shape_of(long number);
void emit_name(long number);
size_t parts_of(pid_t tid, const struct call *call, struct iovec parts[MAX_PARTS]);
void call_entered(struct thread *thread);
void emit_call_details(struct thread *thread, int64_t result);
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);
unsigned count_sighting(uint64_t key);

/* files.c */
void describe_fd(pid_t tid, int fd, struct file *file);
void describe_subject(pid_t tid, const struct call *call, struct file *file, bool detailed);
void describe_other_end(pid_t tid, const struct call *call, struct file *file, bool detailed);
void describe_path(pid_t tid, const struct call *call, char *path, size_t size);
void emit_file(const char *key, const struct file *file);

/* payload.c */
void remember_read(struct thread *thread, uint64_t address, uint64_t size);
int compare_write(struct thread *thread, uint64_t address, uint64_t size);

/* repair.c */
struct place {
    uint64_t ip, sp, bp;
    int64_t result;
    struct call call; /* its number is negative in user code */
    bool foreign;     /* a 32-bit program, whose calls have other numbers */
};
bool read_place(pid_t tid, struct place *place);
bool repair_begin(struct thread *thread);
bool repair_continue(struct thread *thread, int64_t *result);
void repair_abandon(struct thread *thread);

/* sockets.c */
void note_send(struct thread *thread, uint64_t sent);
void check_held_send(struct thread *thread);
void check_sleeper_send(struct thread *thread, const struct file *awaited, bool ran);

/* stacks.c */
void emit_maps(struct thread *thread);
void emit_stack(struct thread *thread, const struct place *place);
void emit_code(pid_t tid, uint64_t ip);

/* events.c */
void events_to(int fd);
void event_begin(const char *type, pid_t tid);
void event_int(const char *key, int64_t value);
void event_text(const char *key, const char *text);
__attribute__((format(printf, 1, 2))) void event_raw(const char *format, ...);
void event_string(const char *text);
void event_end(void);
