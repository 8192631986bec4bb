#include "order.h"

#include <stdio.h>
#include <stdlib.h>

static void *allocate(int count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        exit(1);
    return memory;
}

static char *read_text(void)
{
    char *text = NULL;
    size_t size = 0;
    if (getdelim(&text, &size, '\0', stdin) <= 0 || feof(stdin))
        exit(1);
    return text;
}

static int read_number(void)
{
    return atoi(read_text());
}

static char **read_list(void)
{
    int count = read_number();
    char **list = allocate(count + 2, sizeof(*list));
    for (int i = 0; i < count; i++)
        list[i] = read_text();
    return list;
}

struct order read_order(void)
{
    struct order order;
    order.lasting = read_number();
    order.announce = read_number();
    order.drain = read_number();
    order.notes = read_number();
    order.tallied = read_number();
    order.watch_ms = read_number();
    order.fence = read_list();
    order.count = read_number();
    order.stages = allocate(order.count, sizeof(*order.stages));
    for (struct stage *stage = order.stages; stage < order.stages + order.count; stage++) {
        for (int fd = 0; fd < 3; fd++)
            stage->standard[fd] = read_number();
        stage->cpus = read_list();
        stage->shared = read_list();
        stage->environment = read_list();
        stage->arguments = read_list();
    }
    return order;
}
