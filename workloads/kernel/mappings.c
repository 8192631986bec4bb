/* Changes to the address space. Each takes mmap_lock for writing, and rewrites the tree of VMAs. */
#include "fail.h"
#include "loop.h"

#include <string.h>
#include <sys/mman.h>

#define PAGES 16

/* Being read-only, the mapping merges with none of the program's own, wherever it lands. */
static void map_and_unmap(struct worker *worker, uint64_t count)
{
    (void)worker;
    size_t size = PAGES * page_size;
    while (count--)
        if (munmap(map(size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1), size))
            fail_errno("munmap");
}

static void prepare_pages(struct worker *worker)
{
    size_t size = PAGES * page_size;
    worker->memory = map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    memset(worker->memory, 1, size);
}

/* The first call splits the VMA in three, and the second merges them again. */
static void protect_and_restore(struct worker *worker, uint64_t count)
{
    uint8_t *middle = worker->memory + PAGES / 4 * page_size;
    size_t size = PAGES / 2 * page_size;
    while (count--)
        if (mprotect(middle, size, PROT_READ) || mprotect(middle, size, PROT_READ | PROT_WRITE))
            fail_errno("mprotect");
}

const struct operation map_unmap = {"mmap", .repeat = map_and_unmap};
const struct operation protect = {"mprotect", prepare_pages, .repeat = protect_and_restore};
