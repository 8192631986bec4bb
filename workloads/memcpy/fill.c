/* memcpy-fill: libc's memset on one cached buffer, with the instructions that it chose. */
#include "clock.h"
#include "fail.h"
#include "memory.h"
#include "options.h"
#include "trace.h"

#include <string.h>

#define MAX_FILL (1024 * MIB)
#define FILLER 0x58

static uint64_t size = 32 * KIB, time_ms = 100;
static struct expectation expected;
static struct trace trace;
static uint8_t *buffer;

static const struct option_row options[] = {
    {"size", "bytes a call (default: 32K)", .size = &size},
    {"time", "milliseconds to run (default: 100)", .size = &time_ms},
    EXPECTATION_OPTIONS(expected),
    {0},
};

static void fill(const void *length, uint64_t count)
{
    for (size_t bytes = *(const uint64_t *)length; count--; keep(buffer))
        memset(buffer, FILLER, bytes);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Times libc's memset. Choose its variant with GLIBC_TUNABLES.",
                  options);
    if (!size || size > MAX_FILL || !time_ms || time_ms > MAX_TIME_MS)
        fail_usage("--size must be from 1 to 1G, and --time from 1 to %d", MAX_TIME_MS);
    require_memory(size);
    buffer = map_buffer(size, false);
    for (struct turn turn = {0}; turn_next(&turn, time_ms);) {
        wake_core(fill, &size, &turn);
        pattern_fill(buffer, size, 0);
        struct record record = time_repeated(fill, &size, turn.timed_ns);
        if (buffer[0] != FILLER || memcmp(buffer, buffer + 1, size - 1))
            fail("memset left wrong bytes");
        record.bytes = record.ops * size;
        trace_calls(&trace, &record, fill, &(uint64_t){VECTOR_SIZED}, &size, expected);
        record_emit(&record);
    }
    return 0;
}
