/* Has the kernel make 3,000 copies of known sizes, some of which a page fault interrupts. */
#include "record.h"
#include "timed.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define TIMES 500
#define PAGE 4096

static _Alignas(PAGE) char page[PAGE];

static void pass(const int ends[2], const char *from, char *to, size_t size)
{
    if (write(ends[1], from, size) != (ssize_t)size || read(ends[0], to, size) != (ssize_t)size)
        exit(1);
}

int main(void)
{
    records_to(atoi(getenv("BYTELAB_REPORT_FD")));
    char *untouched =
        mmap(NULL, 2 * TIMES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    if (untouched == MAP_FAILED || pipe(ends))
        return 1;
    madvise(untouched, 2 * TIMES * PAGE, MADV_NOHUGEPAGE);
    pass(ends, page, page, PAGE);

    uint64_t start = timed_begin();
    for (int i = 0; i < TIMES; i++) {
        pass(ends, page + 1, page + 3, 5);
        pass(ends, page, page, 1023);
        pass(ends, page, untouched + 2 * i * PAGE + PAGE / 2, PAGE);
    }
    record_emit(&(struct record){.ops = 1, .ns = timed_end() - start});
    return 0;
}
