/* Connected pairs of stream sockets, and their settings as the kernel has them. */
#pragma once

#include "record.h"

#include <stdbool.h>
#include <stddef.h>

/* `buffer` is asked for as SO_SNDBUF, the only one that bounds a Unix stream. */
void open_unix(int ends[2], size_t buffer);
/* On loopback, at a port that the kernel chooses. The buffers are left to its autotuning. */
void open_tcp(int ends[2]);

void set_nodelay(int fd, bool on);
int socket_option(int fd, int level, int name);
void describe_tcp(int fd, struct record *record);
