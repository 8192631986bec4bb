/*
 * Watches an untimed run through ptrace, and notes the files and sockets that its processes use.
 * A note is three strings that each end in NUL: its kind, a subject, and a detail. The lab reads
 * them in runner/bytelab/execute/processes/trace.py, which says what each kind means.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A system call, from its entry to its exit. */
struct call {
    const struct signature *signature;
    uint64_t args[6];
    char paths[2][PATH_MAX]; /* absolute, or empty */
    bool existed[2];
};

enum next_step { CARRY_ON, AWAIT_RESULT, LET_GO, END_ALL };

/* watch.c */
void watch_for(bool notes, bool tally);
bool watch_attach(pid_t stage, bool may_filter);
void watch_in_stage(void);
bool watch_stop(pid_t tid, int status); /* false if the pipeline must be ended */
void watch_end(pid_t tid);
bool is_watched(pid_t tid);
void let_go(void);

/* calls.c */
bool install_filter(void);
bool is_native(uint32_t architecture);
bool may_be_hindered(long number);
enum next_step call_entered(pid_t tid, long number, struct call *call);
void call_returned(pid_t tid, const struct call *call, int64_t result);

/* images.c */
bool proc_link(pid_t tid, const char *name, char target[PATH_MAX]);
bool fd_link(pid_t tid, int fd, char target[PATH_MAX]);
void note_image(pid_t tid);
bool gains_privilege(const char *program);

/*
 * signals.c. On AArch64, a thread that is back from a signal handler looks like one whose call has
 * just been cut. So its calls are followed from the signal on, until it has made one afterwards.
 */
struct cut {
    enum { UNTOUCHED, REWOUND, SETTLED } state; /* of its last call */
    unsigned handler_calls;                     /* for which a handler's return is awaited */
};
/* False if the signal, which may be 0, has cut a transfer short for good. */
bool undo_interruption(pid_t tid, int number, struct cut *cut);
void note_call_for_signals(struct cut *cut, long number);
bool must_see_calls(const struct cut *cut);

/* tally.c */
void tally_call(uint64_t number);
void tally_cut_short(void);
void report_tally(void);

/* serial.c */
void chain_grows(pid_t parent, pid_t child); /* a stage's parent is 0 */
void chain_shrinks(pid_t pid);               /* while it is stopped at its exit */
void rule_out_serial(void);
bool was_serial(void);

/* notes.c */
extern unsigned long notes_made; /* distinct ones */
void notes_to(int fd);
void note(const char *kind, const char *subject, const char *detail);
bool was_noted(const char *kind, const char *subject);
void flush_notes(void);

/* fence.c */
void fence_in(char **fence); /* see order.h */
bool has_fence(void);
bool crosses_fence(const char *path, const char *link_target);
void before_replacing(const char *path, const char *renamed_to);

/* saving.c */
void save_original(const char *path, const char *folder);
