/*
 * A QEMU plugin that counts what one x86-64 vCPU executes between marks (marks.h). It writes to the
 * descriptor given as fd=N; without one it only proves that it loads. Besides the lines of tally.h:
 *
 *     run NUMBER                                   what follows belongs to this pipeline
 *     record EXECUTIONS ITERATIONS BULK_BYTES      ends one record's counts, with user space's
 *     processes EXECUTIONS ITERATIONS BULK_BYTES   the same for a pipeline that marked no part
 */
#include "marks.h"
#include "qemu.h"
#include "tally.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define STACK_SLOTS (1 << 22)

EXPORT int qemu_plugin_version = API;

static FILE *out;
static bool counting, marked;
static int open_parts, live_processes;
static struct counts user;
static uint64_t executed; /* in all, while counting */

/* The string instruction that began last. */
static struct string {
    uint64_t address, executed;
    struct counts *counts;
} string;

/*
 * The kernel's chain of calls is followed by where each call stores its return address. A return
 * loads it from there, which also finds the right chain after a switch to another task's stack.
 */
static struct tally *caller;
static struct slot {
    uint64_t address;
    struct tally *call;
} slots[STACK_SLOTS];

static struct slot *slot_at(uint64_t address)
{
    return &slots[address / sizeof(address) % STACK_SLOTS];
}

static void called(unsigned vcpu, uint32_t access, uint64_t address, void *site)
{
    if (qemu_plugin_mem_is_store(access)) {
        caller = latest_tally->site == site && counting ? latest_tally : tally_of(caller, site);
        *slot_at(address) = (struct slot){address, caller};
    }
}

static void returned(unsigned vcpu, uint32_t access, uint64_t address, void *site)
{
    struct slot *slot = slot_at(address);
    caller = slot->address == address ? slot->call->caller : NULL;
    slot->address = 0;
}

static bool in_kernel(uint64_t address)
{
    return address >> 63;
}

static struct counts *counts_of(struct site *site)
{
    return in_kernel(site->address) ? tally_counts(caller, site) : &user;
}

static void user_instruction(unsigned vcpu, void *nothing)
{
    caller = NULL;
    user.executions += counting;
    executed += counting;
}

static void kernel_instruction(unsigned vcpu, void *site)
{
    if (counting) {
        tally_counts(caller, site)->executions++;
        executed++;
    }
}

/* QEMU enters a string instruction anew for each iteration. Only the first entry is an execution.
 */
static void string_instruction(unsigned vcpu, void *data)
{
    struct site *site = data;
    if (!in_kernel(site->address))
        caller = NULL;
    if (counting && (site->address != string.address || executed != string.executed)) {
        string = (struct string){
            .address = site->address, .executed = ++executed, .counts = counts_of(site)};
        string.counts->executions++;
    }
}

/* Most of a count's time goes here, so QEMU is asked about an access only if it is a new kind. */
static void string_access(unsigned vcpu, uint32_t access, uint64_t address, void *site)
{
    static uint32_t load = UINT32_MAX, store = UINT32_MAX, width;
    if (!counting || access == load)
        return;
    if (access != store) {
        if (!qemu_plugin_mem_is_store(access)) {
            load = access;
            return;
        }
        store = access;
        width = 1 << qemu_plugin_mem_size_shift(access);
    }
    string.counts->iterations++;
    string.counts->bulk_bytes += width;
}

static void forget(void)
{
    tallies_clear();
    user = (struct counts){0};
    string.address = 0;
}

static void report(const char *kind)
{
    tallies_print(out);
    fprintf(out, "%s %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", kind, user.executions, user.iterations,
            user.bulk_bytes);
    forget();
}

/* Whole processes are counted until the first timed part begins; from then on, timed parts alone.
 */
static void mark(unsigned vcpu, void *data)
{
    uintptr_t name = (uintptr_t)data;
    switch (name) {
    case MARK_BEGIN:
        if (!marked)
            forget();
        marked = true;
        open_parts++;
        break;
    case MARK_END:
        open_parts -= open_parts > 0;
        break;
    case MARK_RECORD:
        if (marked)
            report("record");
        break;
    case MARK_PROCESS_START:
        live_processes++;
        break;
    case MARK_PROCESS_EXIT:
        if (!--live_processes && !marked)
            report("processes");
        break;
    default:
        forget();
        marked = false;
        open_parts = live_processes = 0;
        fprintf(out, "run %" PRIuPTR "\n", name - MARK_RUN);
    }
    counting = (marked ? open_parts : live_processes) > 0;
    fflush(out);
}

/* 0 unless the code is `nopl NAME(%rax)`, with the name of a mark. */
static uint32_t mark_in(const struct site *site)
{
    uint32_t name;
    if (site->size != 7 || memcmp(site->code, "\x0f\x1f\x80", 3))
        return 0;
    memcpy(&name, site->code + 3, sizeof(name));
    return (name >= MARK_BEGIN && name <= MARK_PROCESS_EXIT) || name >> 16 == MARK_RUN >> 16 ? name
                                                                                             : 0;
}

enum kind { PLAIN, STRING, CALL, RETURN };

static enum kind kind_of(const struct site *site)
{
    static const char prefixes[] = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
    const uint8_t *code = site->code, *last = code + site->size - 1;
    bool repeats = false;
    for (; code < last && (memchr(prefixes, *code, sizeof(prefixes) - 1) || *code >> 4 == 4);
         code++)
        repeats |= *code == 0xf2 || *code == 0xf3;
    switch (*code) {
    case 0xa4: /* movs */
    case 0xa5:
    case 0xaa: /* stos */
    case 0xab:
        return repeats ? STRING : PLAIN;
    case 0xe8:
        return CALL;
    case 0xff:
        return code < last && (code[1] >> 3 & 7) == 2 ? CALL : PLAIN;
    case 0xc3:
        return RETURN;
    default:
        return PLAIN;
    }
}

static void instrument(struct instruction *instruction)
{
    static on_access *const watchers[] = {
        [STRING] = string_access, [CALL] = called, [RETURN] = returned};
    size_t size = qemu_plugin_insn_size(instruction);
    struct site seen = {
        .address = qemu_plugin_insn_vaddr(instruction),
        .size = size < LONGEST_INSTRUCTION ? size : LONGEST_INSTRUCTION,
    };
    read_code(instruction, seen.code, seen.size);
    enum kind kind = kind_of(&seen);
    if (!in_kernel(seen.address) && kind != STRING) {
        uintptr_t name = mark_in(&seen);
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, name ? mark : user_instruction,
                                               NO_REGISTERS, (void *)name);
        return;
    }
    struct site *site = malloc(sizeof(*site));
    if (!site)
        abort();
    *site = seen;
    qemu_plugin_register_vcpu_insn_exec_cb(
        instruction, kind == STRING ? string_instruction : kernel_instruction, NO_REGISTERS, site);
    if (kind != PLAIN)
        qemu_plugin_register_vcpu_mem_cb(instruction, watchers[kind], NO_REGISTERS,
                                         LOADS_AND_STORES, site);
}

static void translated(TRANSLATION_PARAMETERS)
{
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++)
        instrument(qemu_plugin_tb_get_insn(block, i));
}

EXPORT int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    int fd;
    if (!argc)
        _exit(0);
    if (sscanf(argv[0], "fd=%d", &fd) != 1 || !(out = fdopen(fd, "w")))
        return 1;
    on_translation(id, translated);
    return 0;
}
