/* The file that the C readers share: opening it, reading it and checking what came. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PAGE 4096 /* offsets are reported modulo this, whatever the kernel's page size */

struct file {
    int fd;
    size_t size;
};

/* `path` is the value of --file, and may be NULL. */
struct file open_file(const char *path);

/* Fills the buffer from the file's position, and fails if the file ends first. */
void read_exactly(int fd, uint8_t *buffer, size_t size);

/* Fails unless these are the bytes that fsread-make puts at `position`. */
void require_pattern(const uint8_t *data, size_t size, uint64_t position);
