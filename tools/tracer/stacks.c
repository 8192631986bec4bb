/* What is needed to name a place in a program later: its mappings, its stack and its code. */
#include "watch.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_MAPPINGS 512
#define STACK_WORDS 3072
#define CODE_REACH 80 /* either side of a sampled instruction; events.py has it too */

static struct {
    uint64_t start, end, offset;
    char path[256];
} mappings[MAX_MAPPINGS];
static size_t mapping_count;

static void read_mappings(pid_t tid)
{
    char line[512], access[5];
    snprintf(line, sizeof(line), "/proc/%d/maps", tid);
    FILE *file = fopen(line, "r");
    mapping_count = 0;
    while (file && mapping_count < MAX_MAPPINGS && fgets(line, sizeof(line), file)) {
        memset(&mappings[mapping_count], 0, sizeof(*mappings));
        int fields = sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %255[^\n]",
                            &mappings[mapping_count].start, &mappings[mapping_count].end, access,
                            &mappings[mapping_count].offset, mappings[mapping_count].path);
        mapping_count += fields >= 4 && access[2] == 'x';
    }
    if (file)
        fclose(file);
}

/* The executable mappings, unless they are as last reported. */
void emit_maps(struct thread *thread)
{
    read_mappings(thread->tid);
    uint64_t hash = hash_bytes(0, mappings, mapping_count * sizeof(*mappings));
    if (!mapping_count || hash == thread->maps_hash)
        return;
    thread->maps_hash = hash;
    event_begin("Maps", thread->tid);
    for (size_t i = 0; i < mapping_count; i++) {
        event_raw("%s[%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",", i ? "," : ",\"mappings\":[",
                  mappings[i].start, mappings[i].end, mappings[i].offset);
        event_string(mappings[i].path);
        event_raw("]");
    }
    event_raw("]");
    event_end();
}

static bool is_code(uint64_t address)
{
    for (size_t i = 0; i < mapping_count; i++)
        if (address >= mappings[i].start && address < mappings[i].end)
            return true;
    return false;
}

/* A stack can hold payload, so only words that point at code or further up the stack are kept. */
void emit_stack(struct thread *thread, const struct place *place)
{
    static uint64_t words[STACK_WORDS];
    emit_maps(thread);
    size_t size = read_memory(thread->tid, place->sp, words, sizeof(words));
    uint64_t address_bits = ~signature_bits(thread->tid), lr = place->lr & address_bits;
    event_begin("Stack", thread->tid);
    event_int("lr", is_code(lr) ? (int64_t)lr : 0);
    event_raw(",\"ip\":%" PRIu64 ",\"sp\":%" PRIu64 ",\"bp\":%" PRIu64 ",\"words\":{", place->ip,
              place->sp, place->bp);
    const char *comma = "";
    for (size_t i = 0; i < size / 8; i++) {
        uint64_t word = words[i] & address_bits;
        if (words[i] - place->sp < size || is_code(word)) {
            event_raw("%s\"%" PRIu64 "\":%" PRIu64, comma, place->sp + 8 * i, word);
            comma = ",";
        }
    }
    event_raw("}");
    event_end();
}

void emit_code(pid_t tid, uint64_t ip)
{
    unsigned char code[2 * CODE_REACH];
    char hex[2 * sizeof(code) + 1] = "";
    if (read_memory(tid, ip - CODE_REACH, code, sizeof(code)) == sizeof(code))
        for (size_t i = 0; i < 2 * sizeof(code); i++)
            hex[i] = "0123456789abcdef"[code[i / 2] >> (i % 2 ? 0 : 4) & 15];
    event_text("code", hex);
}
