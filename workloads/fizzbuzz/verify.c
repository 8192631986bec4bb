/*
 * fizzbuzz-verify: compares stdin with FizzBuzz made line by line, from a decimal counter. It
 * shares no code with the generator.
 */
#include "fail.h"
#include "options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LONGEST_LINE 24
#define CHUNK (64 * KIB)

static uint64_t start = 1, bytes;

static const struct option_row options[] = {
    {"start", "the first number (default: 1)", .size = &start},
    {"bytes", "stop after the line that reaches this many bytes (default: at the end)",
     .size = &bytes},
    {0},
};

/* Writes whole lines from *number on, until they reach `size` bytes. Returns their length. */
static size_t expect(char *out, size_t size, uint64_t *number)
{
    char tens[LONGEST_LINE] = {0}, *at = out; /* every digit but the last */
    size_t width = 0;
    uint64_t n = *number;
    for (; at < out + size; n++) {
        if (n == *number || n % 10 == 0) {
            if (width && tens[width - 1] != '9')
                tens[width - 1]++;
            else if (n >= 10)
                width = (size_t)snprintf(tens, sizeof(tens), "%" PRIu64, n / 10);
        }
        if (n % 15 == 0) {
            at = mempcpy(at, "FizzBuzz", 8);
        } else if (n % 3 == 0 || n % 5 == 0) {
            at = mempcpy(at, n % 3 ? "Buzz" : "Fizz", 4);
        } else {
            memcpy(at, tens, sizeof(tens));
            at += width;
            *at++ = (char)('0' + n % 10);
        }
        *at++ = '\n';
    }
    *number = n;
    return (size_t)(at - out);
}

/* Less than `size` only at the end of the stream. */
static size_t read_fully(char *buffer, size_t size)
{
    size_t done = 0;
    for (ssize_t got; done < size && (got = read(STDIN_FILENO, buffer + done, size - done));) {
        if (got < 0 && errno != EINTR)
            fail_errno("read");
        done += got > 0 ? (size_t)got : 0;
    }
    return done;
}

/* Returns the number after the last line of `text`, and fails on a wrong or an unfinished one. */
static uint64_t compare_by_line(const char *text, size_t size, const char *wanted, uint64_t number)
{
    for (size_t at = 0, length; at < size; at += length, number++) {
        length = strcspn(wanted + at, "\n") + 1;
        if (at + length <= size && !memcmp(text + at, wanted + at, length))
            continue;
        size_t shown = strcspn(text + at, "\n");
        fail("wrong bytes: the line for %" PRIu64 " is '%.*s'", number,
             (int)(shown < LONGEST_LINE ? shown : LONGEST_LINE), text + at);
    }
    return number;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Checks that stdin is FizzBuzz, and prints how many lines it read.",
                  options);
    static char wanted[CHUNK + 2 * LONGEST_LINE], text[sizeof(wanted)];
    uint64_t number = start, seen = 0;
    for (bool ended = false; !ended && (!bytes || seen < bytes);) {
        uint64_t first = number;
        size_t size = expect(wanted, bytes && bytes - seen < CHUNK ? bytes - seen : CHUNK, &number);
        size_t got = read_fully(text, size);
        text[got] = '\0';
        ended = got < size;
        if (ended || memcmp(text, wanted, size))
            number = compare_by_line(text, got, wanted, first);
        seen += got;
    }
    if (seen < bytes)
        fail("the stream ended early, after %" PRIu64 " bytes", seen);
    printf("%" PRIu64 "\n", number - start);
    return 0;
}
