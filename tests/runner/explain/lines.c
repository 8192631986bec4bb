/* Writes many short lines through stdio, a call each. */
#include <stdio.h>

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int line = 0; line < 2000; line++)
        printf("%d\n", line);
}
