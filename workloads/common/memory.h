/* Buffers whose page size is known rather than hoped for, and the bytes that go in them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HUGE_PAGE ((size_t)2 << 20)
#define PATTERN_PERIOD 251 /* a prime, so that no shift by a page or a vector goes unseen */

static inline size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* Faults in the page of this byte, and leaves its value alone. */
static inline void touch_page(volatile uint8_t *byte)
{
    *byte = *byte;
}

/*
 * An untouched mapping of its own, aligned to HUGE_PAGE and rounded up to it. It is advised
 * MADV_HUGEPAGE or MADV_NOHUGEPAGE, since distributions' defaults differ. Skips without memory.
 *
 * The pages just before and after it are present. Some CPUs' rep movsb looks past the end of its
 * source, and is several times slower if no page is there.
 */
uint8_t *map_buffer(size_t size, bool huge);
void unmap_buffer(uint8_t *buffer, size_t size);

/* Makes every page of a buffer from map_buffer() present. */
void fault_in(uint8_t *buffer, size_t size);
/* Whether the page of a mapped address is in memory. */
bool is_present(const uint8_t *address);

/* In bytes: what the kernel calls available, or the cgroup's limit if that is less. */
size_t available_memory(void);
/* Skips unless this much memory is available: better that than the OOM killer. */
void require_memory(size_t size);

/* How many bytes of the mapping around `address` are in huge pages, according to smaps. */
size_t huge_bytes(const void *address);
/* Skips unless a touched buffer from map_buffer() got huge pages throughout. */
void require_huge(const uint8_t *buffer, size_t size);

/* Byte i of the pattern is i % PATTERN_PERIOD; `position` is the index of buffer[0]. */
void pattern_fill(uint8_t *buffer, size_t size, uint64_t position);
/* The index of the first byte that is not the pattern's, or `size`. */
size_t pattern_mismatch(const uint8_t *buffer, size_t size, uint64_t position);
