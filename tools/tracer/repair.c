/*
 * Tracing wakes a thread as a signal would: when we stop it, and when it is sent a signal that it
 * ignores, which the kernel drops only for untraced threads. Either can cut the current call short.
 *
 * The program never sees such a result. The thread makes the same call again, for what is left of
 * it (remainder.c) and for the time that is left (timeouts.c), and then gets the sum. Only a signal
 * that would have cut the call without us ends it early.
 */
#include "clock.h"
#include "fail.h"
#include "watch.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

struct repair {
    struct place place; /* of the program's own call */
    struct piece piece; /* the call that is being made in its stead */
    int64_t done;       /* the count so far, if `progressed` */
    bool progressed;
    struct timeout timeout;
    uint64_t deadline_ns;
};

bool is_restart(int64_t result)
{
    return -result >= FIRST_RESTART_ERROR && -result <= LAST_RESTART_ERROR;
}

static bool is_interruption(int64_t result)
{
    return result == -EINTR || is_restart(result);
}

static void issue(struct thread *thread)
{
    set_next_call(thread, &thread->repair->place, &thread->repair->piece.call);
    thread->disturbed = thread->repair->piece.clears_error;
}

static void note_progress(const struct thread *thread, struct repair *repair)
{
    repair->progressed = true;
    if (!repair->timeout.ns)
        repair->timeout = timeout_between_bytes(thread, &repair->place.call);
    if (repair->timeout.ns && repair->timeout.renewed)
        repair->deadline_ns = now_ns() + repair->timeout.ns;
}

static int64_t finish(struct thread *thread, int64_t result, bool final)
{
    struct repair *repair = thread->repair;
    result = repair->progressed ? repair->done : result;
    set_result(thread, &repair->place, result, final && !is_restart(result));
    free(repair);
    thread->repair = NULL;
    return result;
}

/* If the call that the thread returns from was cut short, it goes on. `began_ns` is never early. */
bool repair_begin(struct thread *thread, const struct place *place, uint64_t began_ns)
{
    const struct call *call = &place->call;
    struct repair plan = {.place = *place, .piece = {.call = *call}, .done = place->result};
    /* close has released its descriptor even when it fails. */
    if (!place->returning || call->number == SYS_close)
        return false;
    plan.progressed = !is_interruption(place->result);
    if (plan.progressed && !remainder_of(thread, place, place->result, &plan.piece))
        return false;
    plan.timeout = timeout_of(thread, call);
    if (is_restart(place->result) && !plan.timeout.ns) /* the kernel restarts it faithfully */
        return false;
    plan.deadline_ns = plan.timeout.ns ? began_ns + plan.timeout.ns : 0;
    if (plan.progressed)
        note_progress(thread, &plan);
    if (!(thread->repair = malloc(sizeof(plan))))
        fail_errno("malloc");
    *thread->repair = plan;
    issue(thread);
    return true;
}

/*
 * A call that has moved bytes returns their count when it then fails. A socket keeps the error for
 * the next call, and there is no signal, except from a pipe. A piece must not change either.
 */
static void hide_failure(struct thread *thread, int64_t result)
{
    const struct repair *repair = thread->repair;
    bool lost = result == -ECONNRESET || result == -ETIMEDOUT || result == -ECONNREFUSED;
    if (result == -EFBIG)
        thread->stray_signal = SIGXFSZ;
    else if (repair->piece.socket && result == -EPIPE)
        thread->stray_signal = SIGPIPE;
    else if (repair->piece.socket && lost)
        thread->kept_error = (struct kept_error){repair->piece.socket, result};
    else
        return;
    stay_watched(thread);
}

/* A socket whose error a piece has taken says only that it is closed. This puts the error back. */
int64_t restore_error(struct thread *thread, const struct place *place)
{
    struct kept_error kept = thread->kept_error;
    unsigned shape = shape_of(place->call.number);
    if (!kept.socket || thread->file.inode != kept.socket || !(shape & (READS | WRITES | SPLICES)))
        return place->result;
    thread->kept_error.socket = 0;
    if (place->result != -EPIPE && (place->result || !(shape & READS)))
        return place->result;
    thread->stray_signal = place->result ? SIGPIPE : 0;
    set_result(thread, place, kept.result, true);
    return kept.result;
}

/* At the end of a piece. False if it was the last, and `result` is then the program's. */
bool repair_continue(struct thread *thread, int64_t *result)
{
    struct repair *repair = thread->repair;
    bool disturbed = was_disturbed(thread), more;
    if (is_interruption(*result)) {
        more = disturbed || is_restart(*result);
        repair->place.result = *result; /* for repair_abandon */
    } else if (repair->progressed && *result > 0) {
        bool whole =
            (uint64_t)*result == repair->piece.part || repair->piece.sum == FINISHES_MESSAGE;
        repair->done = add_piece(thread, &repair->place, &repair->piece, repair->done, *result);
        note_progress(thread, repair);
        more = (disturbed || whole) &&
               remainder_of(thread, &repair->place, repair->done, &repair->piece);
    } else if (repair->progressed && !*result && repair->piece.sum == ADDS_NOTHING && disturbed) {
        more = remainder_of(thread, &repair->place, repair->done, &repair->piece);
    } else if (repair->progressed) {
        hide_failure(thread, *result);
        *result = finish(thread, *result, true);
        return false;
    } else {
        /* A connect that is made again and then times out finds its own first attempt. */
        if (repair->place.call.number == SYS_connect && *result == -EALREADY)
            *result = -EINPROGRESS;
        more = disturbed && remainder_of(thread, &repair->place, *result, &repair->piece);
        repair->done = *result;
        if (more)
            note_progress(thread, repair);
    }
    if (more && !repair_is_late(thread)) {
        issue(thread);
        return true;
    }
    if (more && repair->piece.clears_error && *result > 0)
        clear_socket_error(thread, &repair->place.call);
    *result = finish(thread, more ? repair->timeout.result : *result, more);
    return false;
}

/* The call returns as it was cut, or with its count so far: for a signal that it does heed. */
void repair_abandon(struct thread *thread)
{
    if (thread->repair)
        finish(thread, thread->repair->place.result, true);
}

int64_t repair_count(const struct thread *thread)
{
    return repair_needs_tracer(thread) ? thread->repair->done : 0;
}

/* When the program's call would have timed out, or 0. A piece has to be interrupted then. */
uint64_t repair_deadline(const struct thread *thread)
{
    return thread->repair ? thread->repair->deadline_ns : 0;
}

bool repair_is_late(const struct thread *thread)
{
    return repair_deadline(thread) && now_ns() >= repair_deadline(thread);
}

/* Whether the result needs us to add it up. A call that is simply made again does not. */
bool repair_needs_tracer(const struct thread *thread)
{
    return thread->repair && thread->repair->progressed;
}
