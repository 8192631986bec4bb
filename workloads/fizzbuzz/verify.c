/* fizzbuzz-verify: compares stdin with FizzBuzz made by printf. It shares no code with the
 * generator. */
#include "fail.h"
#include "options.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static uint64_t start = 1, bytes;

static const struct option_row options[] = {
    {"start", "the first number (default: 1)", .size = &start},
    {"bytes", "stop after the line that reaches this many bytes (default: at the end)",
     .size = &bytes},
    {0},
};

static const char *expected_line(uint64_t number)
{
    static char digits[32];
    if (number % 3 == 0)
        return number % 5 ? "Fizz\n" : "FizzBuzz\n";
    if (number % 5 == 0)
        return "Buzz\n";
    snprintf(digits, sizeof(digits), "%" PRIu64 "\n", number);
    return digits;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Checks that stdin is FizzBuzz, and prints how many lines it read.",
                  options);
    static char buffer[256 * KIB];
    setvbuf(stdin, buffer, _IOFBF, sizeof(buffer));
    char line[32];
    uint64_t number = start, seen = 0;
    for (; (!bytes || seen < bytes) && fgets_unlocked(line, sizeof(line), stdin); number++) {
        if (strcmp(line, expected_line(number)))
            fail("wrong bytes: the line for %" PRIu64 " is '%.*s'", number,
                 (int)strcspn(line, "\n"), line);
        seen += strlen(line);
    }
    if (ferror(stdin))
        fail_errno("read");
    if (seen < bytes)
        fail("the stream ended early, after %" PRIu64 " bytes", seen);
    printf("%" PRIu64 "\n", number - start);
    return 0;
}
