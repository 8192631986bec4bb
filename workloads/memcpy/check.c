/*
 * memcpy-check: is a copy right? Its result must equal the source byte by byte, and nothing else
 * may change. Buffers touch inaccessible pages at either end, and the source is read-only, so a
 * stray load or store is a crash. Under ASan, the bytes around the buffers are poisoned as well.
 */
#include "copies.h"
#include "fail.h"
#include "hybrid.h"
#include "options.h"
#include "random.h"

#include <string.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

#define ROOM (64 * KIB) /* whole pages, even where they are 64 KiB */
#define MARGIN 256      /* watched on either side of the destination */
#define EVERY_SIZE 600  /* past the longest copy that any implementation makes without a loop */
#define CANARY 0xa5

static const char *name;
static copy_function *copy;
static uint8_t *source, *destination;

static uint8_t *map_guarded(void)
{
    uint8_t *area = mmap(NULL, 3 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED || mprotect(area + ROOM, ROOM, PROT_READ | PROT_WRITE))
        fail_errno("mapping a guarded buffer");
    return area + ROOM;
}

static void *copy_fenced(uint8_t *dst, const uint8_t *src, size_t size)
{
    ASAN_POISON_MEMORY_REGION(source, ROOM);
    ASAN_POISON_MEMORY_REGION(destination, ROOM);
    ASAN_UNPOISON_MEMORY_REGION(src, size);
    ASAN_UNPOISON_MEMORY_REGION(dst, size);
    void *returned = copy(dst, src, size);
    ASAN_UNPOISON_MEMORY_REGION(source, ROOM);
    ASAN_UNPOISON_MEMORY_REGION(destination, ROOM);
    return returned;
}

static void check(size_t size, size_t src, size_t dst)
{
    size_t first = dst < MARGIN ? 0 : dst - MARGIN;
    size_t end = dst + size + MARGIN > ROOM ? ROOM : dst + size + MARGIN;
    memset(destination + first, CANARY, end - first);
    if (copy_fenced(destination + dst, source + src, size) != destination + dst)
        fail("%s did not return the destination", name);
    for (size_t at = first; at < end; at++) {
        bool inside = at >= dst && at < dst + size;
        if (destination[at] != (inside ? source[src + at - dst] : CANARY))
            fail("%s, copying %zu bytes from offset %zu to offset %zu, %s at %td", name, size, src,
                 dst, inside ? "moved a wrong byte" : "wrote outside", (ptrdiff_t)(at - dst));
    }
}

/* Against either guard, with either end near a page boundary, or anywhere. */
static size_t random_offset(uint64_t *state, size_t size)
{
    size_t near = random_below(state, 2 * MARGIN) - MARGIN;
    const size_t offsets[] = {0, ROOM - size, PAGE + near, ROOM - PAGE - size + near,
                              random_below(state, ROOM - size + 1)};
    return offsets[random_below(state, COUNT_OF(offsets))];
}

static void check_cases(uint64_t cases, uint64_t state)
{
    for (size_t size = 0; size <= EVERY_SIZE; size++)
        for (int ends = 0; ends < 4; ends++)
            check(size, ends & 1 ? ROOM - size : 0, ends & 2 ? ROOM - size : 0);
    while (cases--) {
        size_t size = random_below(&state, (ROOM / 2) >> random_below(&state, 10));
        size_t src = random_offset(&state, size), dst = random_offset(&state, size);
        /* Some implementations take another path at short distances, which chance seldom gives. */
        size_t near = src + random_below(&state, 2 * MARGIN) - MARGIN;
        check(size, src, cases % 4 == 0 && near <= ROOM - size ? near : dst);
    }
}

/* Another process may calibrate differently, so every width and every path is checked. */
static void check_hybrids(uint64_t cases, uint64_t state)
{
    for (uint64_t bits = 128; bits <= 512; bits *= 2) {
        if (!(copy = hybrid_of_width(bits)))
            continue;
        hybrid = (struct hybrid){bits, NEVER, NEVER, NEVER};
        check_cases(cases, state);
        hybrid = (struct hybrid){bits, LEAST_THRESHOLD, LEAST_THRESHOLD, ROOM / 8};
        check_cases(cases, state);
    }
}

int main(int argc, char **argv)
{
    int copy_index = 0;
    uint64_t cases = 2000, state = 0;
    const struct option_row options[] = {
        {"copy", "the implementation (default: libc)", .choice = &copy_index,
         .choices = copy_names()},
        {"cases", "random sizes and offsets, after every small size (default: 2000)",
         .size = &cases},
        {"seed", "decides the cases (default: 0)", .size = &state},
        {0},
    };
    parse_options(argc, argv, "Checks an implementation of memcpy. Silence means right.", options);
    name = copy_names()[copy_index];
    copy = require_copy(name);
    source = map_guarded();
    destination = map_guarded();
    for (size_t i = 0; i < ROOM; i++)
        source[i] = random_below(&state, CANARY);
    if (mprotect(source, ROOM, PROT_READ))
        fail_errno("mprotect");

    if (is_hybrid(copy))
        check_hybrids(cases, state);
    else
        check_cases(cases, state);
    return 0;
}
