#include "sender.h"

#include "cow.h"
#include "crew.h"
#include "fail.h"

#include <string.h>

#define PAGE 4096

struct sender {
    struct stream *stream;
    struct output *output;
    struct batch next;                  /* to be dealt */
    const uint8_t *unsent, *unsent_end; /* text that has been collected */
    struct stages stages;
    struct crew crew;
};

static void send_up_to(struct sender *sender, const uint8_t *end)
{
    if (end <= sender->unsent)
        return;
    output_send(sender->output, sender->unsent, (size_t)(end - sender->unsent));
    sender->unsent = end;
}

static void take_text(struct sender *sender, const struct job *job)
{
    if (job->text != sender->unsent_end || job->stage) {
        send_up_to(sender, sender->unsent_end);
        sender->unsent = job->text + job->staged;
    }
    sender->unsent_end = job->text + job->length;
    if (job->stage)
        output_splice(sender->output, job->stage->out, job->staged);
}

/*
 * Sends filled batches, small ones several to a call, and says if there were any. A part page
 * waits for the next batch. Sent now, it would cost a second pipe slot and knock the reader's
 * copies out of alignment.
 */
static bool send_filled(struct sender *sender)
{
    bool any = false, whole = false, enough = false;
    for (const struct job *job; !enough && (job = crew_collect(&sender->crew)); any = true) {
        if (job->chore)
            return true;
        take_text(sender, job);
        whole = job->ends_lap || job->stage;
        enough =
            whole || (size_t)(sender->unsent_end - sender->unsent) >= sender->output->pipe_size / 2;
    }
    if (any)
        send_up_to(sender, sender->unsent_end - (whole ? 0 : (uintptr_t)sender->unsent_end % PAGE));
    return any;
}

static bool is_arranged(const struct sender *sender, struct setting setting)
{
    struct setting adopted = sender->output->setting;
    return crew_suits(&sender->crew, setting) && same_ring(adopted, setting) &&
           adopted.route == setting.route && adopted.wait == setting.wait;
}

/* No job may be pending. */
static void arrange(struct sender *sender, struct setting setting)
{
    struct stream *stream = sender->stream;
    struct crew *crew = &sender->crew;
    send_up_to(sender, sender->unsent_end); /* a chore takes it that no part page is left */
    int started = crew->started;
    int error = crew_suits(crew, setting) ? 0 : crew_arrange(crew, setting);
    if (error && stream->choices.forced.threads != OPEN)
        fail("pthread_create: %s", strerror(error));
    if (crew->started > started && stream->cow_works)
        cow_exclude_all();

    bool staged = setting.route == ROUTE_STAGED && sender->output->lends;
    size_t under_way = setting.threads == 1 ? 1 : (size_t)setting.slots + 1;
    stages_resize(&sender->stages, staged ? under_way : 0);
    if (staged && !sender->stages.count && stream->choices.forced.route != OPEN &&
        !output_reader_left(sender->output))
        skip("no private pipe could be opened and spliced from; use --route direct");
    output_adopt(sender->output, setting);
    stream->threads_at_work = crew->started < setting.threads ? crew->started + 1 : setting.threads;
    stream->staged = sender->stages.count;
}

/* Whether the next batch can be dealt now, while other jobs are pending. */
static bool is_ready(struct sender *sender)
{
    const struct crew *crew = &sender->crew;
    if (crew->threads == 1 || !crew_is_open(crew) || !is_arranged(sender, sender->next.setting) ||
        (sender->stages.count && crew_pending(crew) >= sender->stages.count))
        return false;
    bool runs_short = crew_pending(crew) <= 2 * (size_t)(crew->threads - 1);
    struct clearance clearance = ring_clearance(&sender->stream->ring, &sender->next);
    return sender->output->sent >= clearance.position &&
           (clearance.state == SENT ||
            output_has_left(sender->output, clearance.position, runs_short));
}

/* With no job pending, only the reader is left to wait for. False if it has gone. */
static bool get_ready(struct sender *sender)
{
    struct clearance clearance = ring_clearance(&sender->stream->ring, &sender->next);
    if (sender->output->sent < clearance.position)
        send_up_to(sender, sender->unsent_end);
    bool briefly = clearance.state == BETTER_TAKEN;
    if (clearance.state != SENT && !output_await(sender->output, clearance.position, briefly) &&
        briefly)
        ring_do_without_reader(&sender->stream->ring);
    if (!is_arranged(sender, sender->next.setting))
        arrange(sender, sender->next.setting);
    return !sender->output->closed;
}

static void deal(struct sender *sender)
{
    struct job job = ring_place(&sender->stream->ring, &sender->next), chore;
    if (sender->stages.count)
        job.stage = &sender->stages.items[sender->crew.dealt % sender->stages.count];
    crew_deal(&sender->crew, &job);
    sender->next = stream_next(sender->stream);
    if (job.stage && sender->crew.threads > 1 &&
        ring_take_chore(&sender->stream->ring, &sender->next, &chore))
        crew_deal(&sender->crew, &chore);
}

/* The reader's CPU is free once the reader, given its turn, has emptied the pipe. */
static bool cpu_is_free(struct sender *sender)
{
    if (sender->output->setting.seat == SEAT_OWN)
        return true;
    sched_yield();
    return output_has_left(sender->output, sender->output->sent, true);
}

void send_stream(struct stream *stream)
{
    static struct sender sender;
    struct crew *crew = &sender.crew;
    sender.stream = stream;
    sender.output = stream->output;
    crew_init(crew, &stream->cpus);
    sender.next = stream_next(stream);
    while (!sender.output->closed && (sender.next.length || crew_pending(crew))) {
        if (sender.next.length && (crew_pending(crew) ? is_ready(&sender) : get_ready(&sender)))
            deal(&sender);
        else if (crew_pending(crew) && !send_filled(&sender) && !crew_help(crew))
            crew_wait(crew, cpu_is_free(&sender));
    }
    send_up_to(&sender, sender.unsent_end);
    crew_dismiss(crew);
}
