/*
 * Passes on the signals that are sent to the lab, so that the command gets each of them once. One
 * that is sent to the process group, as Ctrl-C is, reaches both the command and us by itself.
 */
#include "clock.h"
#include "watch.h"

#include <signal.h>
#include <unistd.h>

#define SAME_SIGNAL_NS (100 * NS_PER_MS) /* `timeout` signals the lab, and then its group */

/* The lab reports its signal N as SIGRTMIN + N, which is queued behind our own copy of N. */
void forward_signal(pid_t command, int number)
{
    static struct {
        uint64_t at_ns;
        bool unreported;
    } to_group[NSIG];
    if (number < SIGRTMIN) {
        to_group[number].at_ns = now_ns();
        to_group[number].unreported = true;
        return;
    }
    number -= SIGRTMIN;
    bool shared = to_group[number].unreported || now_ns() - to_group[number].at_ns < SAME_SIGNAL_NS;
    to_group[number].unreported = false;
    if (!shared)
        kill(command, number);
    else if (getpgid(command) ==
             command) /* without us, the group that it leads would be this one */
        kill(-command, number);
}
