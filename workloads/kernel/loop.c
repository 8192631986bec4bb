/*
 * kernel-loop: repeats one operation of the kernel a fixed number of times (docs/core-suite.md).
 * The threads share that number, which is a pass. Each turn is a short warm-up and one timed pass,
 * whatever length the lab suggests, so a faster kernel is never given more work.
 */
#include "loop.h"

#include "clock.h"
#include "fail.h"
#include "options.h"
#include "record.h"
#include "timed.h"
#include "turns.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_THREADS 256
#define SLICE_NS (100 * NS_PER_MS) /* the longest that Linux grants */
#define WARM_UP_DIVISOR 8
#define GRACE_PERIODS_MS 60
#define KFREE_RCU_MS 6200 /* kfree_rcu() holds a small batch back for 5 s */
#define STRAY_FAULTS 16   /* for each thread: its stack, or a page that the kernel has moved */

static const struct operation *const operations[] = {
    &anonymous_fault, &file_fault,  &cow_fault,  &map_unmap,        &protect,         &fork_exit,
    &fork_exec,       &thread_exit, &futex_wake, &futex_stale_wait, &futex_hand_over, &epoll_event,
    &epoll_control,   &open_close,  &stat_path,  &unix_message,     &tcp_message,     &tcp_stream,
};
static const char *names[COUNT_OF(operations) + 1];
static int chosen = -1;
static uint64_t count = 1000, threads = 1;
const char *folder = ".";
uint64_t receive_offset;
size_t page_size;

static const struct option_row options[] = {
    {"op", "the operation", .choice = &chosen, .choices = names},
    {"count", "how often it is done, by all threads together (default: 1000)", .size = &count},
    {"threads", "how many do it at once, in one process (default: 1)", .size = &threads},
    {"folder", "where temporary files go (default: .)", .text = &folder},
    {"offset", "of a socket's receive buffer in its page (default: 0)", .size = &receive_offset},
    {0},
};

static const struct operation *operation;
static struct worker workers[MAX_THREADS];
static pthread_barrier_t barrier;
static pthread_mutex_t cpu_locks[MAX_THREADS]; /* by place_of() */
static cpu_set_t allowed;
static uint64_t share; /* each thread's operations in the next pass */

void require_moved(ssize_t moved, size_t wanted, const char *call)
{
    if (moved < 0)
        fail_errno("%s", call);
    if ((size_t)moved != wanted)
        fail("%s moved %zd of %zu bytes", call, moved, wanted);
}

uint8_t *map(size_t size, int protection, int flags, int fd)
{
    void *memory = mmap(NULL, size, protection, flags, fd, 0);
    if (memory == MAP_FAILED)
        fail_errno("mmap");
    return memory;
}

/*
 * Makes every task run until it sleeps, so that the order of tasks is the same in every pass. A
 * batch task preempts nobody when it wakes, and from Linux 6.12 on a long slice keeps the timer's
 * tick from doing so. Neither needs privilege, and threads and children inherit both.
 */
static void run_until_asleep(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } wanted = {.size = sizeof(wanted),
                .policy = SCHED_BATCH,
                .nice = getpriority(PRIO_PROCESS, 0),
                .runtime = SLICE_NS};
    if (syscall(SYS_sched_setattr, 0, &wanted, 0))
        skip("sched_setattr: %s; it must be allowed to choose SCHED_BATCH", strerror(errno));
}

/* A pass is too short for the scheduler to spread the threads, so they are dealt to the CPUs. */
static int place_of(const struct worker *worker)
{
    return operation->hands_on ? 0 : worker->number % CPU_COUNT(&allowed);
}

static void pin(const struct worker *worker)
{
    int place = place_of(worker), cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || place--)
        cpu++;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(cpu, &own);
    if (sched_setaffinity(0, sizeof(own), &own))
        fail_errno("moving to CPU %d", cpu);
}

/*
 * Threads that share a CPU work one after the other. Otherwise one that a kernel thread preempted
 * with a lock in hand would start a convoy, whose cost differs by several percent from run to run.
 */
static void do_share(struct worker *worker)
{
    pthread_mutex_t *cpu = &cpu_locks[place_of(worker)];
    if (!operation->hands_on)
        pthread_mutex_lock(cpu);
    operation->repeat(worker, share);
    if (!operation->hands_on)
        pthread_mutex_unlock(cpu);
}

static void pass(struct worker *worker)
{
    if (threads > 1)
        pthread_barrier_wait(&barrier);
    do_share(worker);
    if (threads > 1)
        pthread_barrier_wait(&barrier);
}

static void *keep_passing(void *worker)
{
    for (pin(worker);;)
        pass(worker);
    return NULL;
}

/* The main thread is the first worker. */
static void start_workers(void)
{
    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        fail_errno("sched_getaffinity");
    run_until_asleep();
    pthread_barrier_init(&barrier, NULL, threads);
    for (unsigned i = 0; i < threads; i++) {
        workers[i].number = i;
        pthread_mutex_init(&cpu_locks[i], NULL);
        if (operation->prepare)
            operation->prepare(&workers[i]);
    }
    pthread_t thread;
    for (unsigned i = 1; i < threads; i++)
        if ((errno = pthread_create(&thread, NULL, keep_passing, &workers[i])))
            fail_errno("starting a thread");
    pin(&workers[0]);
}

/*
 * The kernel frees much of what a pass used only after an RCU grace period, which is as long as the
 * pass. A count must have all of its own pass's deferred work and none of another's. Waiting costs
 * a counted guest next to no instructions, but it would swamp a time.
 */
static void await_deferred_work(unsigned ms)
{
    if (timed_by_counting())
        nanosleep(&(struct timespec){ms / 1000, ms % 1000 * NS_PER_MS}, NULL);
}

static struct rusage usage_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage;
}

static void check_usage(struct record *record, const struct rusage *before)
{
    struct rusage after = usage_so_far();
    uint64_t ops = record->ops, faults = after.ru_minflt - before->ru_minflt;
    uint64_t switches = after.ru_nvcsw + after.ru_nivcsw - before->ru_nvcsw - before->ru_nivcsw;
    if (operation->faults) {
        if (faults < ops || faults > ops + ops / 100 + STRAY_FAULTS * threads)
            fail("%" PRIu64 " accesses took %" PRIu64 " minor faults, not one each", ops, faults);
        fact_int(record, "faults", faults);
    }
    if (operation->hands_on) {
        if (switches + 1 < ops)
            fail("%" PRIu64 " hand-overs took only %" PRIu64 " context switches", ops, switches);
        fact_int(record, "context_switches", switches);
    }
}

static void measure(void)
{
    share = count / threads / WARM_UP_DIVISOR + 1;
    pass(&workers[0]);
    await_deferred_work(KFREE_RCU_MS);
    share = count / threads;
    struct rusage before = usage_so_far();
    struct record record = {.ops = count};
    record.start_ns = timed_begin();
    pass(&workers[0]);
    await_deferred_work(GRACE_PERIODS_MS);
    record.ns = timed_end() - record.start_ns;
    check_usage(&record, &before);
    record_emit(&record);
}

static void read_options(int argc, char **argv)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        names[i] = operations[i]->name;
    parse_options(argc, argv, "Repeats one operation of the kernel.", options);
    if (chosen < 0)
        fail_usage("give --op; see --help");
    operation = operations[chosen];
    page_size = sysconf(_SC_PAGESIZE);
    if (!threads || threads > MAX_THREADS)
        fail_usage("--threads must be from 1 to %d", MAX_THREADS);
    if (!count || count % threads)
        fail_usage("--count must be a multiple of --threads, and above 0");
    if (operation->hands_on && threads != 2)
        fail_usage("--op %s needs --threads 2", operation->name);
    if (receive_offset >= page_size)
        fail_usage("--offset must be less than a page, %zu", page_size);
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], EXIT_AT_ONCE))
        _exit(0);
    read_options(argc, argv);
    start_workers();
    for (struct turn turn = {0}; turn_next(&turn, 0);)
        measure();
    return 0;
}
