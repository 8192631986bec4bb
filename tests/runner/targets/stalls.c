/*
 * Preloaded into QEMU, this stalls its threads where a busy host may preempt them: the vCPU as it
 * leaves the guest's code, and the main loop as it wakes.
 */
#include <dlfcn.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

static void (*jump)(jmp_buf, int);
static __typeof__(ppoll) *wait_for;

__attribute__((constructor)) static void find_originals(void)
{
    jump = dlsym(RTLD_NEXT, "__longjmp_chk");
    wait_for = dlsym(RTLD_NEXT, "ppoll");
}

void __longjmp_chk(jmp_buf place, int value)
{
    static unsigned calls;
    if (++calls % 16 == 0)
        usleep(100);
    jump(place, value);
}

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *limit, const sigset_t *signals)
{
    static unsigned calls;
    int ready = wait_for(fds, count, limit, signals);
    if (++calls % 3 == 0)
        usleep(20);
    return ready;
}
