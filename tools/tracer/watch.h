/*
 * explain-watch follows a command for `bytelab explain`, and reports one JSON event a line
 * (runner/bytelab/explain/tracing/events.py). A thread is either watched, and stops at every call,
 * or runs free and is only sampled. A short watched stretch is a sampling window, and a free one is
 * a gap.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/user.h>

#define MAX_PARTS 1024 /* of one vectored call */
#define CHECKED_PIECES 256
#define FIRST_RESTART_ERROR 512 /* the kernel's own errors, with which it restarts a call */
#define LAST_RESTART_ERROR 516
#define EXEC_CODE_SIZE 24

/* Whether a thread that is back from a signal handler looks like one that is back from a call. */
#ifdef __aarch64__
#define FORGETS_CALLS true
#else
#define FORGETS_CALLS false
#endif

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
    char state;
};

struct file {
    const char *kind; /* NULL if /proc would not say */
    char path[512];
    int fd, flags, pipe_size;
    bool character; /* a character device */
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

/* The error of a socket, which a piece of a call has taken from it. */
struct kept_error {
    uint64_t socket; /* its inode */
    int64_t result;
};

/* The registers of a stopped thread. */
struct place {
    uint64_t ip, sp, bp;
    uint64_t lr; /* the link register, where there is one */
    int64_t result;
    struct call call; /* its number is negative in user code */
    bool returning;   /* `result` is what the call is about to return */
    bool foreign;     /* a 32-bit program, whose calls have other numbers */
};

/* A call that does what is left of one that was cut short. */
struct piece {
    struct call call;
    enum { ADDS, ADDS_CONTROL, ADDS_NOTHING, REPLACES, FINISHES_MESSAGE } sum; /* its result */
    uint64_t part;     /* the bytes of the one buffer that it moves */
    uint64_t socket;   /* the inode, if it is on one */
    bool clears_error; /* it first fails with the interruption that the socket has kept */
};

struct timeout {
    uint64_t ns;    /* 0 if there is none */
    int64_t result; /* of a call that has timed out with nothing done */
    bool renewed;   /* it begins again whenever the call makes progress */
};

struct thread {
    struct thread *next;
    pid_t tid, pid;
    int schedstat_fd, io_fd, stat_fd, syscall_fd;
    bool started, watched, in_call;
    bool entered;   /* it is between the two stops of a call, be it a reported one or a piece */
    bool stop_due;  /* we have interrupted it, and it has yet to stop */
    bool sampled;   /* that stop is to be a sample */
    bool disturbed; /* we, or a signal that it ignores, may have woken it in its current call */
    bool released;  /* its account has ended, and it is to be detached */
    bool wanted;    /* by another tracer */
    bool held_back; /* it stays stopped while any thread is wanted */
    bool inspected; /* its program has been searched for uses of ptrace */
    uint64_t watched_until_ns; /* whatever its credit */
    bool roused;               /* it was asleep when we interrupted it */
    uint64_t asleep_ns;        /* since when it has slept, as far as samples tell */
    uint64_t fetched_bytes;    /* before the current call */
    uint64_t slept_slices;     /* its time slices when it was last seen asleep */
    double credit;             /* the calls for which it stays watched */
    unsigned familiar;         /* calls since it last named a new path */
    uint64_t mark_ns;          /* when the current call, stretch of user code or gap began */
    struct clocks mark;        /* at that time */
    struct io_counts io;       /* when the gap began */
    uint64_t held_ns;          /* spent in our stops since the mark */
    uint64_t window_late_ns;   /* for which the last window waited for us to get a CPU */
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
    int64_t counted;      /* the part of the current call's count that belongs to a gap */
    struct iovec control; /* the control buffer of its last recvmsg */
    struct kept_error kept_error;
    int stray_signal;        /* which a piece has raised, and the whole call would not have */
    uint64_t first_argument; /* of the call last entered, whose result may overwrite it */
    bool settled; /* its registers may look like a cut call's, so it is watched up to its next */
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
bool write_memory(pid_t tid, uint64_t address, const void *from, size_t size);
uint64_t read_status(pid_t tid, const char *field, int base);

/* stops.c: `late_ns` is how long the thread had been stopped before we got a CPU. */
extern uint64_t period_ns;
extern bool can_sample; /* without it, every thread is watched throughout */
void handle_stop(struct thread *thread, int status, uint64_t late_ns);
void report_end(struct thread *thread);
void handle_end(struct thread *thread);
bool window_is_due(const struct thread *thread, uint64_t at_ns);
void earn_credit(struct thread *thread, uint64_t since_ns);

/* samples.c */
void sample_thread(struct thread *thread, uint64_t since_ns);

/* calls.c */
unsigned shape_of(long number);
void emit_name(long number);
size_t parts_of(pid_t tid, const struct call *call, struct iovec parts[MAX_PARTS]);
bool is_zero_time(pid_t tid, uint64_t address);
void call_entered(struct thread *thread);
void emit_call_details(struct thread *thread, int64_t result);
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);
unsigned count_sighting(uint64_t key);

/* files.c */
void describe_fd(pid_t tid, int fd, struct file *file);
void describe_subject(pid_t tid, const struct call *call, struct file *file, bool detailed);
void describe_other_end(pid_t tid, const struct call *call, struct file *file, bool detailed);
void describe_path(pid_t tid, const struct call *call, char *path, size_t size);
bool is_kind(const struct file *file, const char *kind);
bool is_unix_socket(const struct file *file);
void emit_file(const char *key, const struct file *file);

/* payload.c */
void remember_read(struct thread *thread, uint64_t address, uint64_t size);
int compare_write(struct thread *thread, uint64_t address, uint64_t size);

/* descriptors.c */
struct termios;
int copy_fd(pid_t pid, int fd);
bool socket_option(const struct thread *thread, int fd, int name, void *value, size_t size);
int poll_pipe(const struct thread *thread, int fd, short events);
bool raw_terminal(const struct thread *thread, const struct file *file, struct termios *modes);

/* x86_64.c, aarch64.c or other_cpus.c */
bool read_place(const struct thread *thread, struct place *place);
/* The thread goes back to the instruction that made the call at `place`, and makes `call`. */
void set_next_call(const struct thread *thread, const struct place *place, const struct call *call);
/* The call at `place` returns `result`. If that is final, later stops find no call to repair. */
void set_result(struct thread *thread, const struct place *place, int64_t result, bool final);
/* A thread that has just been through execve calls it again, before any of the program runs. */
bool set_exec_again(const struct thread *thread, const char *path, size_t size);
/* The bits of a return address that hold its pointer authentication code. */
uint64_t signature_bits(pid_t tid);

/* repair.c */
bool is_restart(int64_t result);
bool repair_begin(struct thread *thread, const struct place *place, uint64_t began_ns);
bool repair_continue(struct thread *thread, int64_t *result);
void repair_abandon(struct thread *thread);
int64_t repair_count(const struct thread *thread);
uint64_t repair_deadline(const struct thread *thread);
bool repair_is_late(const struct thread *thread);
bool repair_needs_tracer(const struct thread *thread);
int64_t restore_error(struct thread *thread, const struct place *place);

/* remainder.c */
bool remainder_of(const struct thread *thread, const struct place *place, int64_t result,
                  struct piece *piece);
int64_t add_piece(const struct thread *thread, const struct place *place, const struct piece *piece,
                  int64_t done, int64_t result);
void note_control_buffer(struct thread *thread, const struct call *call);
void clear_socket_error(const struct thread *thread, const struct call *call);

/* timeouts.c */
struct timeout timeout_of(const struct thread *thread, const struct call *call);
struct timeout timeout_between_bytes(const struct thread *thread, const struct call *call);

/* signals.c */
bool ignores(const struct thread *thread, int number);
void interrupt(struct thread *thread);
void stay_watched(struct thread *thread);
bool has_siblings(const struct thread *thread);
bool was_disturbed(const struct thread *thread);
void expect_sigchld(pid_t child);
void note_ignored(struct thread *thread, int number);

/* release.c: a `reason` is one of those in events.py. */
void release(struct thread *thread, const char *reason);
bool stage_exec(const struct thread *thread, const char *path, size_t size, const void *code,
                struct place *place, uint64_t args[3]);
void release_at_exec(struct thread *thread, const char *executable);
void release_at_call(struct thread *thread);
void resume_held_back(void);
bool needs_tracer(const struct thread *thread);
bool is_hidden(const struct thread *thread);
bool may_use_ptrace(const struct thread *thread);

/* forward.c */
void forward_signal(pid_t command, int number);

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
void events_flush(void);
void events_close(void);
void event_begin(const char *type, pid_t tid);
void event_int(const char *key, int64_t value);
void event_text(const char *key, const char *text);
__attribute__((format(printf, 1, 2))) void event_raw(const char *format, ...);
void event_string(const char *text);
void event_end(void);
