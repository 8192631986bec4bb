/* fizzbuzz-naive: what anyone would write in C. */
#include "options.h"

#include <stdio.h>

static uint64_t start = 1;

static const struct option_row options[] = {
    {"start", "the first number (default: 1)", .size = &start},
    {0},
};

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Writes FizzBuzz with printf, without end.", options);
    for (unsigned long number = start; !ferror(stdout); number++) {
        if (number % 15 == 0)
            puts("FizzBuzz");
        else if (number % 3 == 0)
            puts("Fizz");
        else if (number % 5 == 0)
            puts("Buzz");
        else
            printf("%lu\n", number);
    }
    perror("fizzbuzz-naive: write");
    return 1;
}
