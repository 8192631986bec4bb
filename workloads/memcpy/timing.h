/* Times work that is over in nanoseconds, with the clock read only outside the loop. */
#pragma once

#include "record.h"
#include "turns.h"

#include <stdint.h>

#define MAX_TIME_MS 3600000

/* Does the work `count` times. */
typedef void repeatable(const void *context, uint64_t count);

/*
 * Works through a turn's warm-up, so that the core leaves its idle state and powers its vectors up.
 * A program that is run by hand gets a few milliseconds.
 */
void wake_core(repeatable *work, const void *context, const struct turn *turn);

/* Warms up, then works for about `ns`, and at least once. Sets the record's ns and ops. */
struct record time_repeated(repeatable *work, const void *context, uint64_t ns);
