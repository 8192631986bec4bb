/* What every program on a pipe needs: a size that was really granted, and a way to wait. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool is_pipe(int fd);

/* Returns the pipe's size, after setting it unless `size` is 0. Skips if that is refused. */
size_t require_pipe_size(int fd, size_t size);

/* Makes the pipe as large as is allowed, up to `size`, and returns what it then holds. */
size_t grow_pipe(int fd, size_t size);

/* After a failed vmsplice or splice: skips if a policy forbids the call, and fails otherwise. */
__attribute__((noreturn)) void fail_splicing(const char *call);

/* Writes everything, waiting if the descriptor is non-blocking. False when the reader is gone. */
bool write_all(int fd, const void *data, size_t size);

/* Spins without touching the pipe, so that the other end has its lock to itself. */
void spin_for(uint64_t ns);
