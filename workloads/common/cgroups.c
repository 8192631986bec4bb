#include "cgroups.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static bool is_listed(char *names, const char *wanted)
{
    while (names)
        if (!strcmp(strsep(&names, ","), wanted))
            return true;
    return false;
}

void visit_cgroups(const char *controller, cgroup_visitor *visit, void *context)
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX], folder[PATH_MAX + 64];
    while (groups && fgets(line, sizeof(line), groups)) {
        size_t length = strcspn(line, "\n");
        line[length - (length && line[length - 1] == '/')] = 0;
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        bool first_version = controllers && *controllers;
        if (!group || (first_version && !is_listed(controllers, controller)))
            continue;
        for (int end = (int)strlen(group); end >= 0; end--) {
            if (group[end] && group[end] != '/')
                continue;
            snprintf(folder, sizeof(folder), CGROUPS "%s%s%.*s", first_version ? "/" : "",
                     first_version ? controller : "", end, group);
            visit(folder, first_version, context);
        }
    }
    if (groups)
        fclose(groups);
}

/* Returns how many of two numbers the file began with. */
static int read_numbers(const char *folder, const char *name, long *first, long *second)
{
    char path[PATH_MAX + 128];
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    int count = file ? fscanf(file, "%ld %ld", first, second) : 0;
    if (file)
        fclose(file);
    return count;
}

static void heed_quota(const char *folder, bool first_version, void *context)
{
    int *cpus = context;
    long quota = 0, period = 0, unused;
    if (first_version) {
        read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused);
        read_numbers(folder, "cpu.cfs_period_us", &period, &unused);
    } else {
        read_numbers(folder, "cpu.max", &quota, &period);
    }
    if (quota > 0 && period > 0 && quota / period < *cpus)
        *cpus = (int)(quota / period);
}

int cpus_in_quota(void)
{
    int cpus = INT_MAX;
    visit_cgroups("cpu", heed_quota, &cpus);
    return cpus;
}
