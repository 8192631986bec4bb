/* fsread-c: malloc, read, exit. */
#include "fail.h"
#include "file.h"
#include "options.h"
#include "record.h"

#include <stdlib.h>

static const char *path;
static uint64_t offset;
static bool verify;

static const struct option_row options[] = {
    {"file", "what to read", .text = &path},
    {"offset", "start the buffer this far into what malloc returned", .size = &offset},
    {"verify", "compare it with fsread-make's bytes, and report the buffer's page offset",
     .flag = &verify},
    {0},
};

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Reads a whole file into memory, to be timed from outside.", options);
    if (offset > PAGE)
        fail_usage("--offset must be at most %d", PAGE);
    struct file file = open_file(path);
    uint8_t *storage = malloc(offset + file.size);
    if (!storage)
        skip("no memory for a buffer of %zu MiB; free some or raise the limit", file.size >> 20);
    uint8_t *buffer = storage + offset;
    read_exactly(file.fd, buffer, file.size);

    if (verify) {
        require_pattern(buffer, file.size, 0);
        struct record record = {0};
        fact_int(&record, "buffer_offset", (uintptr_t)buffer % PAGE);
        record_emit(&record);
    }
    free(storage);
    return 0;
}
