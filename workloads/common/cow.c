#include "cow.h"

#include "fail.h"
#include "memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAULTS_OF_A_SPLIT 256 /* half of a huge page's small ones */

/*
 * Only the fork's effect on our own page tables is wanted. So the kernel is asked to store the
 * child's pidfd at NULL: it copies the address space, fails with EFAULT, and frees the copy before
 * it returns. No child is scheduled or waited for. cow_open() tests that this is what happens.
 */
static bool fork_and_abandon(void)
{
    long child = syscall(SYS_clone, CLONE_PIDFD | CLONE_FILES | CLONE_FS | SIGCHLD, 0L, 0L, 0L, 0L);
    if (child < 0)
        return errno == EFAULT;
    if (!child) /* before Linux 5.2, CLONE_PIDFD is ignored */
        _exit(0);
    waitpid((pid_t)child, NULL, 0);
    errno = ENOSYS;
    return false;
}

/* The advice costs next to nothing where it is already in force, so it stays. */
bool cow_protect(uint8_t *buffer, size_t size)
{
    return !madvise(buffer, round_up(size, HUGE_PAGE), MADV_DOFORK) && fork_and_abandon();
}

/* Lends a byte, changes it, and sees which value the pipe delivers. It does so twice, as the second
 * round starts from a page that has been through a fork. */
static const char *try_pages(const int ends[2], bool huge)
{
    uint8_t *page = map_buffer(HUGE_PAGE, huge);
    const char *problem = NULL;
    for (uint8_t value = 1, seen; value <= 2 && !problem; value++) {
        *page = value;
        if (vmsplice(ends[1], &(struct iovec){page, 1}, 1, SPLICE_F_NONBLOCK) != 1) {
            problem = "vmsplice is refused";
        } else if (!fork_and_abandon()) {
            problem = "a fork is refused";
        } else {
            *page = 0;
            if (read(ends[0], &seen, 1) != 1 || seen != value)
                problem = "this kernel rewrites a page that a pipe still holds";
        }
    }
    unmap_buffer(page, HUGE_PAGE);
    return problem;
}

/* A fork's cost is in the mappings that it copies, and in the faults that follow on each. */
void cow_exclude_all(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t capacity;
    for (uintptr_t start, end; maps && getline(&line, &capacity, maps) > 0;)
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &start, &end) == 2)
            madvise((void *)start, end - start, MADV_DONTFORK);
    free(line);
    if (maps)
        fclose(maps);
}

const char *cow_open(void)
{
    int ends[2];
    if (pipe(ends))
        return "no pipe could be opened to test it";
    const char *problem = try_pages(ends, false);
    problem = problem ? problem : try_pages(ends, true);
    close(ends[0]);
    close(ends[1]);
    if (!problem)
        cow_exclude_all();
    return problem;
}

/* MADV_DONTNEED would leave a split page's page table behind, and that bars a new huge page. */
void replace_pages(uint8_t *buffer, size_t size)
{
    size = round_up(size, HUGE_PAGE);
    if (mmap(buffer, size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
             0) == MAP_FAILED)
        fail_errno("mapping new pages");
    madvise(buffer, size, MADV_HUGEPAGE);
}

bool pages_were_split(size_t size, long *faults)
{
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage))
        fail_errno("getrusage");
    long since = usage.ru_minflt - *faults;
    *faults = usage.ru_minflt;
    return (size_t)since > size / HUGE_PAGE + FAULTS_OF_A_SPLIT;
}
