#include "record.h"

#include "fail.h"
#include "timed.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static FILE *destination;

void records_to(int fd)
{
    static char held[4 << 20];
    destination = fdopen(fd, "w");
    if (!destination)
        fail_errno("--report-fd %d", fd);
    setvbuf(destination, held, _IOFBF, sizeof(held));
}

void records_flush(void)
{
    if (destination && fflush(destination))
        fail_errno("reporting");
}

bool records_wanted(void)
{
    return destination != NULL;
}

static void append(char *members, size_t capacity, const char *key, const char *text,
                   uint64_t number)
{
    size_t used = strlen(members), room = capacity - used;
    const char *comma = used ? "," : "";
    int length = text ? snprintf(members + used, room, "%s\"%s\":\"%s\"", comma, key, text)
                      : snprintf(members + used, room, "%s\"%s\":%" PRIu64, comma, key, number);
    if ((size_t)length >= room)
        fail("no room in the record for '%s'", key);
}

void point_int(struct record *record, const char *key, uint64_t value)
{
    append(record->point, sizeof(record->point), key, NULL, value);
}

void point_text(struct record *record, const char *key, const char *value)
{
    append(record->point, sizeof(record->point), key, value, 0);
}

void fact_int(struct record *record, const char *key, uint64_t value)
{
    append(record->facts, sizeof(record->facts), key, NULL, value);
}

void fact_bool(struct record *record, const char *key, bool value)
{
    size_t used = strlen(record->facts), room = sizeof(record->facts) - used;
    if ((size_t)snprintf(record->facts + used, room, "%s\"%s\":%s", used ? "," : "", key,
                         value ? "true" : "false") >= room)
        fail("no room in the record for '%s'", key);
}

void fact_text(struct record *record, const char *key, const char *value)
{
    append(record->facts, sizeof(record->facts), key, value, 0);
}

void metric_int(struct record *record, const char *key, uint64_t value)
{
    append(record->metrics, sizeof(record->metrics), key, NULL, value);
}

void record_emit(const struct record *record)
{
    FILE *out = destination ? destination : stderr;
    if (record->ns)
        timed_recorded();
    fputc('{', out);
    if (record->point[0])
        fprintf(out, "\"point\":{%s},", record->point);
    if (record->ns)
        fprintf(out, "\"bytes\":%" PRIu64 ",\"ns\":%" PRIu64 ",", record->bytes, record->ns);
    if (record->ops)
        fprintf(out, "\"ops\":%" PRIu64 ",", record->ops);
    if (record->start_ns)
        fprintf(out, "\"start_ns\":%" PRIu64 ",", record->start_ns);
    if (record->ns) {
        struct counts counts = record->counts;
        counters_take(&counts);
        counters_print(&counts, out);
    }
    if (record->metrics[0])
        fprintf(out, "\"metrics\":{%s},", record->metrics);
    fprintf(out, "\"facts\":{%s}}\n", record->facts);
}

void record_skip(const struct record *record, const char *reason)
{
    fprintf(destination ? destination : stderr, "{\"point\":{%s},\"skip\":\"%s\"}\n", record->point,
            reason);
}
