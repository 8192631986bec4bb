/* fizzbuzz-naive: what anyone would write in C. */
#include "options.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    parse_options(argc, argv, "Writes FizzBuzz with printf, without end.", &(struct option_row){0});
    for (unsigned long number = 1; !ferror(stdout); number++) {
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
