/*
 * Makes it safe to rewrite memory that vmsplice has lent, whoever still holds its pages.
 *
 * A fork write-protects private memory. Once the child is gone, the next store to a page faults,
 * and the kernel hands back the same page if nobody else holds it, or a copy if somebody does. The
 * contents are kept either way, so only what changes need be stored. docs/pipes.md has more.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Tries the technique on the running kernel. Returns NULL if it holds, and otherwise why not.
 * Call it once, before cow_protect(). To make forks cheap it excludes all the memory that the
 * process has now from them, so the process can no longer start another.
 */
const char *cow_open(void);

/* Excludes memory that was mapped since, such as a new thread's stack. */
void cow_exclude_all(void);

/*
 * Write-protects a buffer from map_buffer(): call it after lending the buffer's last byte, and
 * before storing to its first again. On false, with errno set, the buffer must be replaced instead.
 * It may also be the first part of one. Later forks take it too, unless it is given MADV_DONTFORK,
 * and no other thread may store to such memory during one.
 */
bool cow_protect(uint8_t *buffer, size_t size);

/* Gives a buffer new, empty huge pages. Whoever holds the old ones keeps them, unchanged. */
void replace_pages(uint8_t *buffer, size_t size);

/*
 * Whether the process has had far more page faults since the last call than the buffer has huge
 * pages. A store to a huge page that is still held splits it for good, so the buffer then needs
 * replace_pages(). `faults` keeps the count from call to call.
 */
bool pages_were_split(size_t size, long *faults);
