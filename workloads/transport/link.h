/* A stream of bytes each way between two processes, by any of the ways that are compared. */
#pragma once

#include "record.h"
#include "ring.h"

#include <stdbool.h>

enum via { VIA_PIPE, VIA_UNIX, VIA_TCP, VIA_SHM, VIA_VMSPLICE };

/* The descriptors of one process. */
struct link_ends {
    int in, out;
};

struct link {
    enum via via;
    enum waiting waiting;
    struct link_ends fds;
    struct ring in, out; /* for VIA_SHM */
    uint64_t calls;      /* sends and receives, with those that moved nothing */
};

/* Makes both processes' descriptors. Each direction is asked to hold this many bytes. */
void link_create(enum via via, size_t there, size_t back, struct link_ends *near,
                 struct link_ends *far);
struct link link_open(enum via via, enum waiting waiting, struct link_ends fds);

/* Each returns false, or 0, if the other process has closed its end. */
bool link_send(struct link *link, const uint8_t *data, size_t size);
size_t link_receive_some(struct link *link, uint8_t *data, size_t size);
bool link_receive(struct link *link, uint8_t *data, size_t size);

/* How many bytes the kernel or the ring really holds on their way out. */
size_t link_capacity(const struct link *link);
/* Adds the settings, as they are read back. */
void link_describe(const struct link *link, struct record *record);
