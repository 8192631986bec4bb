/*
 * Times get_user_pages_fast(), which vmsplice calls to turn addresses into pages. The kernel's
 * gup_test driver runs and times the loop, so no system call is inside the measurement.
 */
#include "clock.h"
#include "fail.h"
#include "memory.h"
#include "options.h"
#include "record.h"
#include "timed.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DRIVER "/sys/kernel/debug/gup_test"
#define NS_PER_US 1000

/* The driver's argument since Linux 5.11. The kernel installs no header for it. */
struct gup_request {
    uint64_t get_us;
    uint64_t put_us;
    uint64_t address;
    uint64_t size; /* on return, how much was really looked up */
    uint32_t pages_per_call;
    uint32_t unused[10];
};
#define GUP_FAST_BENCHMARK _IOWR('g', 1, struct gup_request)

enum { SMALL, HUGE };
static const char *const page_kinds[] = {"small", "huge", NULL};

static int pages = SMALL;
static uint64_t size = 128 * MIB;
static uint64_t batch = 16; /* as vmsplice asks for them */
static uint64_t ms = 200;

static const struct option_row options[] = {
    {"pages", "the kind of page behind the buffer", .choice = &pages, .choices = page_kinds},
    {"size", "the buffer's size, rounded up to 2 MiB", .size = &size},
    {"batch", "pages looked up by one call", .size = &batch},
    {"time", "keep going for this many milliseconds", .size = &ms},
    {0},
};

static int open_driver(void)
{
    int driver = open(DRIVER, O_RDWR | O_CLOEXEC);
    if (driver >= 0)
        return driver;
    if (errno == ENOENT)
        skip("no " DRIVER ", which needs CONFIG_GUP_TEST and debugfs; add --kernel stock");
    if (errno == EACCES || errno == EPERM)
        skip("only root may open " DRIVER "; add --kernel stock");
    fail_errno(DRIVER);
}

/* One pass over the buffer. Returns the nanoseconds that the lookups took, without the releases. */
static uint64_t look_up(int driver, uint8_t *buffer)
{
    struct gup_request request = {
        .address = (uintptr_t)buffer,
        .size = size,
        .pages_per_call = batch,
    };
    if (ioctl(driver, GUP_FAST_BENCHMARK, &request))
        fail_errno("GUP_FAST_BENCHMARK");
    if (request.size != size)
        fail("the kernel looked up %" PRIu64 " of %" PRIu64 " bytes", request.size, size);
    return request.get_us * NS_PER_US;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Time the kernel's get_user_pages_fast().", options);
    if (size < 8 * MIB)
        fail_usage("--size must be at least 8M, as the kernel times whole microseconds");
    if (!batch || batch > UINT32_MAX)
        fail_usage("--batch must be between 1 and %" PRIu32, UINT32_MAX);
    int driver = open_driver();
    if (timed_by_counting())
        size = 8 * MIB; /* each page costs the same instructions, however many there are */
    require_memory(size);
    size = round_up(size, HUGE_PAGE);

    /* Prefault: an absent page would send the lookup down the slow path. */
    uint8_t *buffer = map_buffer(size, pages == HUGE);
    memset(buffer, 1, size);
    if (pages == HUGE)
        require_huge(buffer, size);
    look_up(driver, buffer);

    struct record record = {.start_ns = timed_begin()};
    do {
        record.ns += look_up(driver, buffer);
        record.bytes += size;
    } while (now_ns() - record.start_ns < ms * NS_PER_MS);
    uint64_t end_ns = timed_end();
    if (timed_by_counting())
        record.ns = end_ns - record.start_ns; /* the count includes the releases */

    record.ops = record.bytes / (uint64_t)sysconf(_SC_PAGESIZE);
    fact_int(&record, "huge_bytes", huge_bytes(buffer));
    record_emit(&record);
    return 0;
}
