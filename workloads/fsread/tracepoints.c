#include "tracepoints.h"

#include "fail.h"
#include "restrictions.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define TRACEFS "/sys/kernel/tracing"
#define RING_SIZE (256 << 10) /* some 2,500 calls; within what any user may lock */

/* A sample of PERF_SAMPLE_TIME and PERF_SAMPLE_RAW, laid out as in the events' format files. */
struct __attribute__((packed)) sample {
    struct perf_event_header header;
    uint64_t time;
    uint32_t raw_size;
    uint16_t event_id;
    uint8_t common_fields_and_number[14];
    uint64_t values[2]; /* on entry the descriptor and the buffer; on exit the result */
};

static const struct perf_event_mmap_page *ring;
static unsigned enter_id, exit_id;

/* The mount is in a namespace of our own, so that the machine's mounts stay as they are. */
static void reach_tracefs(void)
{
    if (!access(TRACEFS "/events", X_OK))
        return;
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("tracefs", TRACEFS, "tracefs", 0, NULL))
        skip(errno == ENOENT || errno == ENODEV
                 ? "this kernel has no tracefs; use one with CONFIG_FTRACE_SYSCALLS"
             : geteuid() ? "only root may read tracefs; run as root"
                         : "tracefs cannot be mounted here; run outside the container");
}

static unsigned event_id(const char *id_file)
{
    unsigned id;
    FILE *file = fopen(id_file, "re");
    if (!file && errno == ENOENT)
        skip("this kernel has no system call tracepoints; use one with CONFIG_FTRACE_SYSCALLS");
    if (!file || fscanf(file, "%u", &id) != 1)
        skip("tracefs cannot be read; run as root");
    fclose(file);
    return id;
}

static int open_event(unsigned id, pid_t pid)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_TRACEPOINT,
        .size = sizeof(attributes),
        .config = id,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
        .disabled = 1,
        .enable_on_exec = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    long fd = syscall(SYS_perf_event_open, &attributes, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        skip("perf_event_open refused a tracepoint (%m); run as root, or with CAP_PERFMON");
    return (int)fd;
}

void trace_reads(pid_t pid)
{
    reach_tracefs();
    enter_id = event_id(TRACEFS "/events/syscalls/sys_enter_read/id");
    exit_id = event_id(TRACEFS "/events/syscalls/sys_exit_read/id");
    int entries = open_event(enter_id, pid), exits = open_event(exit_id, pid);
    /* Writable, which tells the kernel to keep old samples rather than overwrite them. */
    ring = mmap(NULL, getpagesize() + RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, entries, 0);
    if (ring == MAP_FAILED)
        skip("no locked memory for the trace (%m); " LOCK_MORE);
    if (ioctl(exits, PERF_EVENT_IOC_SET_OUTPUT, entries))
        fail_errno("PERF_EVENT_IOC_SET_OUTPUT");
}

bool next_read(struct read_call *call)
{
    static uint64_t position;
    if (ring->data_head > RING_SIZE - 2 * sizeof(struct sample))
        fail("the command made too many reads to trace; the limit is about 2,500");
    const struct sample *entry = NULL;
    while (position < ring->data_head) {
        const struct sample *sample = (const void *)((char *)ring + ring->data_offset + position);
        position += sample->header.size;
        if (sample->header.type != PERF_RECORD_SAMPLE)
            fail("the kernel dropped or throttled samples");
        if (sample->event_id == enter_id) {
            entry = sample;
        } else if (sample->event_id == exit_id && entry) {
            *call = (struct read_call){entry->time, sample->time - entry->time, entry->values[1],
                                       (int64_t)sample->values[0]};
            return true;
        }
    }
    return false;
}
