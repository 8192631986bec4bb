#include "counters.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ASKED "BYTELAB_EVENTS"

enum { MAX_EVENTS = 16 };

static struct counter {
    int fd, error;
} counters[MAX_EVENTS];
static int count, shared;

bool counters_leave_out(int stage)
{
    return getenv(ASKED) && stage >= atoi(getenv(ASKED));
}

static int open_event(struct perf_event_attr *attr)
{
    return syscall(SYS_perf_event_open, attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/*
 * Counts the keeper for a moment, with an event that stays open and is not inherited. A hypervisor
 * may take milliseconds to set a counter up at its first use, and now does so before the clock
 * starts. The event also keeps the kernel from swapping the keeper's events with a child's copies,
 * after which that child's exec would use up enable_on_exec, and later stages would go uncounted.
 */
static bool prime(struct perf_event_attr *attr)
{
    int fd = open_event(attr);
    return fd >= 0 && !ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
}

void counters_open(void)
{
    const char *asked = getenv(ASKED);
    int length, user_only;
    if (!asked || sscanf(asked, "%*d %d%n", &shared, &length) != 1)
        return;
    for (; count < MAX_EVENTS; count++) {
        struct perf_event_attr attr = {.size = sizeof(attr)};
        asked += length;
        if (sscanf(asked, "%u:%llu:%d%n", &attr.type, &attr.config, &user_only, &length) != 3)
            break;
        attr.exclude_kernel = attr.exclude_hv = user_only;
        attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        bool primed = prime(&attr);
        attr.disabled = attr.inherit = attr.enable_on_exec = 1;
        counters[count].fd = primed ? open_event(&attr) : -1;
        counters[count].error = counters[count].fd < 0 ? errno : 0;
    }
}

char *counters_share(void)
{
    static char variable[32 + 12 * MAX_EVENTS] = "BYTELAB_COUNTER_FDS=";
    for (int i = 0; shared && i < count; i++) {
        fcntl(counters[i].fd, F_SETFD, 0);
        sprintf(variable + strlen(variable), i ? " %d" : "%d", counters[i].fd);
    }
    return shared ? variable : NULL;
}

void counters_report(void)
{
    for (struct counter *counter = counters; counter < counters + count; counter++) {
        unsigned long long got[3] = {0};
        if (!counter->error && read(counter->fd, got, sizeof(got)) < 0)
            counter->error = errno;
        printf("counter %llu %llu %llu %d\n", got[0], got[1], got[2], counter->error);
    }
}
