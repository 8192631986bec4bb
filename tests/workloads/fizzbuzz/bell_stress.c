/* Rings a bell at uneven gaps for two seconds. Exits 1 if its waiter ever stops hearing it. */
#include "bell.h"

#include <pthread.h>
#include <stdlib.h>

#define SECOND 1000000000ull

static struct bell bell;
static _Atomic uint64_t published, seen;

static void *listen(void *unused)
{
    for (;;) {
        uint32_t heard = bell_rings(&bell);
        seen = published;
        bell_await(&bell, heard, 0);
    }
    return unused;
}

int main(void)
{
    pthread_t waiter;
    if (pthread_create(&waiter, NULL, listen, NULL))
        return 2;
    unsigned seed = 1;
    for (uint64_t end = now_ns() + 2 * SECOND; now_ns() < end;) {
        published++;
        bell_ring(&bell);
        for (volatile int gap = rand_r(&seed) % 200; gap; gap--)
            continue;
    }
    for (uint64_t end = now_ns() + 10 * SECOND; seen != published; usleep(1000))
        if (now_ns() > end)
            return 1;
    return 0;
}
