/* A benchmark in will-it-scale's manner: two threads run for 40 ms, and it prints its own score. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile int stop;

static void *work(void *unused)
{
    char buffer[8192] = {0};
    int ends[2];
    long done = 0;
    if (pipe(ends))
        abort();
    for (; !stop; done++)
        if (write(ends[1], buffer, sizeof(buffer)) < 0 || read(ends[0], buffer, sizeof(buffer)) < 0)
            abort();
    return (void *)done;
}

int main(void)
{
    pthread_t threads[2];
    void *done[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    usleep(40000);
    stop = 1;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], &done[i]);
    printf("operations:%ld\n", (long)done[0] + (long)done[1]);
}
