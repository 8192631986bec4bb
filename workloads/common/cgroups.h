/* The cgroups whose limits bind this process. */
#pragma once

#include <stdbool.h>

#define CGROUPS "/sys/fs/cgroup"

/* `first_version` says that the folder is one of cgroup v1, whose files have other names. */
typedef void cgroup_visitor(const char *folder, bool first_version, void *context);

/* Visits the process's cgroup for a controller, such as "memory", and then each above it. */
void visit_cgroups(const char *controller, cgroup_visitor *visit, void *context);

/* How many CPUs the tightest quota keeps busy, rounded down; INT_MAX without one. */
int cpus_in_quota(void);
