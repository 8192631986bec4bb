/* The settings that are worth a trial. */
#pragma once

#include "setting.h"

#define MAX_CANDIDATES 32

struct candidates {
    size_t count;
    struct setting items[MAX_CANDIDATES];
};

/* The setting for a short output. It has one thread, unless the flags say otherwise. */
struct setting first_setting(const struct choices *choices);

/* Each adds the settings that differ from `base` in one respect, and that are allowed and not yet
 * listed. */
void list_rings(struct candidates *list, const struct choices *choices, struct setting base);
void list_loops(struct candidates *list, const struct choices *choices, struct setting base);
void list_sends(struct candidates *list, const struct choices *choices, struct setting base);

/* Adds the ways to use the CPUs other than with one thread alone. Each has its first ring, which
 * renews its pages as `base` does. */
void list_crews(struct candidates *list, const struct choices *choices, struct setting base);
