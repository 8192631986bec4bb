/*
 * A QEMU plugin that counts what one x86-64 vCPU executes between marks (marks.h). It writes to the
 * descriptor given as fd=N; without one it only proves that it loads. A second argument adds the
 * lines of copies.h. Besides those, and the lines of tally.h:
 *
 *     run NUMBER           what follows belongs to this pipeline
 *     record COUNTS        ends one record's counts, with user space's as in an `at` line
 *     processes COUNTS     the same for a pipeline that marked no part
 *
 * Calls from the translated code are what is slow. So instructions are counted inline, and the
 * plugin is called only for a block of the kernel, its calls and returns, and a string's stores.
 */
#include "copies.h"
#include "marks.h"
#include "qemu.h"
#include "tally.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define LONGEST_BLOCK 512 /* QEMU's TCG_MAX_INSNS */
#define STACK_SLOTS (1 << 22)
#define STRING_SLOTS 1021
#define ALIGNMENT 8 /* the widest step of a string instruction */

EXPORT int qemu_plugin_version = API;

static FILE *out;
static bool counting, marked, sorts_copies;
static int open_parts, live_processes;
static struct counts user;

/* The instructions begun since the boot, less the string instructions that are a whole block. */
static struct steps {
    uint64_t kernel, user;
} * steps;
static uint64_t user_steps_at_mark;

/* The kernel's block that began last. */
static struct {
    struct steps steps_after; /* if it runs to its end, and nothing else runs */
    struct tally *tally;      /* NULL unless it was counted */
    enum kind ending;
} latest;

/*
 * The kernel's chain of calls is followed by where each call stores its return address. A return
 * loads it from there, which also finds the right chain after a switch to another task's stack.
 */
static struct tally *caller;
static struct slot {
    uint64_t address;
    struct tally *call;
} slots[STACK_SLOTS];

/* The string instruction that stored last, and how far it has come. */
static struct string {
    uint64_t address, steps, destination, iterations, width;
    bool misaligned;
    struct copy {
        uint64_t source, destination, size; /* over all its runs */
        uint64_t record;                    /* to whose copies it was added, from 1 */
    } copy;
    bool is_kernel_copy;
    struct counts *counts; /* NULL unless it is counted */
} string;
/* By address, the last run of each, for when it goes on after a fault or an interrupt. */
static struct string earlier_strings[STRING_SLOTS];
static uint64_t latest_load, record = 1;
static int stores_filter = API >= 3 ? STORES : LOADS_AND_STORES;

static struct slot *slot_at(uint64_t address)
{
    return &slots[address / sizeof(address) % STACK_SLOTS];
}

static void called(unsigned vcpu, uint32_t access, uint64_t address, void *block)
{
    if (qemu_plugin_mem_is_store(access)) {
        caller = latest.tally ? latest.tally : tally_of(caller, block);
        *slot_at(address) = (struct slot){address, caller};
    }
}

static void returned(unsigned vcpu, uint32_t access, uint64_t address, void *block)
{
    struct slot *slot = slot_at(address);
    caller = slot->address == address ? slot->call->caller : NULL;
    slot->address = 0;
}

/* A fault can end a block early. What ran of it is then counted as a shorter block. */
static void settle_latest_block(void)
{
    uint64_t lost = latest.steps_after.kernel - steps->kernel;
    struct tally *whole = latest.tally;
    if (lost && whole) {
        whole->counts.executions--;
        tally_counts(tally_find(whole->caller, block_cut(whole->block, lost)))->executions++;
    }
    if (latest.steps_after.user != steps->user)
        caller = NULL;
    latest.steps_after = *steps;
}

static void kernel_block(unsigned vcpu, void *data)
{
    struct block *block = data;
    if (latest.steps_after.kernel != steps->kernel || latest.steps_after.user != steps->user)
        settle_latest_block();
    latest.steps_after.kernel += block->length;
    latest.ending = block->ending;
    latest.tally = counting ? tally_of(caller, block) : NULL;
    if (latest.tally)
        tally_counts(latest.tally)->executions++;
}

static void end_copy(struct copy *copy)
{
    if (copy->record == record)
        copies_add(copy->source, copy->destination, copy->size, -1);
    copy->size += string.iterations * string.width;
    copy->record = string.counts ? record : 0;
    if (string.counts)
        copies_add(copy->source, copy->destination, copy->size, 1);
}

static void end_string(void)
{
    if (string.is_kernel_copy)
        end_copy(&string.copy);
    if (string.counts) {
        uint64_t bytes = string.iterations * string.width;
        string.counts->iterations += string.iterations;
        string.counts->bulk_bytes += bytes;
        string.counts->misaligned_bytes += string.misaligned ? bytes : 0;
    }
    earlier_strings[string.address % STRING_SLOTS] = string;
    string = (struct string){0};
}

static __attribute__((noinline)) void begin_string(struct block *block, uint32_t access,
                                                   uint64_t destination)
{
    end_string();
    const struct string *earlier = &earlier_strings[block->last_address % STRING_SLOTS];
    bool goes_on = latest.ending == INTERRUPT_RETURN && latest.steps_after.user == steps->user &&
                   earlier->address == block->last_address &&
                   earlier->destination + earlier->iterations * earlier->width == destination;
    string = (struct string){
        .address = block->last_address,
        .steps = steps->kernel + steps->user,
        .destination = destination,
        .iterations = 1,
        .width = 1 << qemu_plugin_mem_size_shift(access),
        .misaligned = goes_on ? earlier->misaligned : destination % ALIGNMENT,
        .copy = goes_on ? earlier->copy : (struct copy){latest_load, destination, 0, 0},
        .is_kernel_copy =
            sorts_copies && in_kernel(block->address) && is_copy(&block->code[block->length - 1]),
    };
    if (counting) {
        string.counts = in_kernel(block->address) ? tally_counts(tally_find(caller, block)) : &user;
        string.counts->executions += block->length == 1 && !goes_on;
    }
}

/*
 * QEMU enters a string instruction anew for each iteration, as a block of its own. Such a block is
 * seen only by its stores, so one that is entered with nothing to do is not counted.
 */
static void string_stored(unsigned vcpu, uint32_t access, uint64_t destination, void *data)
{
    struct block *block = data;
    if (string.address == block->last_address && string.steps == steps->kernel + steps->user)
        string.iterations++;
    else
        begin_string(block, access, destination);
}

static void string_accessed(unsigned vcpu, uint32_t access, uint64_t address, void *block)
{
    if (qemu_plugin_mem_is_store(access))
        string_stored(vcpu, access, address, block);
    else
        latest_load = address;
}

/* Up to QEMU 9.0, the filter for loads passes the stores, and that for stores passes all. */
static void passed_as_load(unsigned vcpu, uint32_t access, uint64_t address, void *nothing)
{
    if (qemu_plugin_mem_is_store(access))
        stores_filter = LOADS;
}

static void forget(void)
{
    tallies_clear();
    copies_clear();
    record++;
    user = (struct counts){0};
}

static void report(const char *kind)
{
    tallies_print(out);
    copies_print(out);
    fputs(kind, out);
    counts_print(out, &user);
    forget();
}

/* Whole processes are counted until the first timed part begins; from then on, timed parts alone.
 */
static void mark(unsigned vcpu, void *data)
{
    settle_latest_block();
    end_string();
    user.executions += counting ? steps->user - user_steps_at_mark : 0;
    user_steps_at_mark = steps->user;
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
    case MARK_PAUSE:
    case MARK_RESUME:
        break;
    default:
        forget();
        marked = false;
        open_parts = live_processes = 0;
        fprintf(out, "run %" PRIuPTR "\n", name - MARK_RUN);
    }
    counting = name != MARK_PAUSE && (marked ? open_parts : live_processes) > 0;
    fflush(out);
}

/* `offset` is that of a counter in `steps`. */
static void count_inline(struct instruction *instruction, size_t offset)
{
#if API >= 2
    static struct scoreboard *board;
    if (!board)
        steps = qemu_plugin_scoreboard_find(board = qemu_plugin_scoreboard_new(sizeof(*steps)), 0);
    qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(instruction, ADD,
                                                        (struct score){board, offset}, 1);
#else
    static struct steps counters;
    steps = &counters;
    qemu_plugin_register_vcpu_insn_exec_inline(instruction, ADD, (char *)steps + offset, 1);
#endif
}

static void on_accesses(struct instruction *last, on_access *callback, int filter, void *block)
{
    qemu_plugin_register_vcpu_mem_cb(last, callback, NO_REGISTERS, filter, block);
}

static void follow_ending(struct instruction *last, struct block *block)
{
    bool sees_loads = stores_filter == LOADS_AND_STORES;
    if (block->ending == STRING && sorts_copies)
        on_accesses(last, string_accessed, LOADS_AND_STORES, block);
    else if (block->ending == STRING)
        on_accesses(last, sees_loads ? string_accessed : string_stored, stores_filter, block);
    if (block->ending == RETURN)
        on_accesses(last, returned, LOADS_AND_STORES, block);
    if (block->ending == CALL)
        on_accesses(last, called, LOADS_AND_STORES, block);
    if (block->ending == CALL && sees_loads)
        on_accesses(last, passed_as_load, LOADS, NULL);
}

static void translated(TRANSLATION_PARAMETERS)
{
    static struct code code[LONGEST_BLOCK];
    size_t length = qemu_plugin_tb_n_insns(block);
    if (!length || length > LONGEST_BLOCK)
        abort();
    uint64_t address = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(block, 0));
    bool kernel = in_kernel(address), only_string = false;
    struct instruction *instruction = NULL;
    for (size_t i = 0; i < length; i++) {
        instruction = qemu_plugin_tb_get_insn(block, i);
        size_t size = qemu_plugin_insn_size(instruction);
        code[i].size = size < LONGEST_INSTRUCTION ? size : LONGEST_INSTRUCTION;
        read_code(instruction, code[i].bytes, code[i].size);
        only_string = length == 1 && kind_of(code) == STRING;
        uintptr_t name = kernel ? 0 : mark_in(&code[i]);
        if (name)
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, mark, NO_REGISTERS, (void *)name);
        else if (!only_string)
            count_inline(instruction,
                         kernel ? offsetof(struct steps, kernel) : offsetof(struct steps, user));
    }
    if (!kernel && kind_of(&code[length - 1]) != STRING)
        return;
    struct block *followed = block_new(address, code, length);
    if (kernel && !only_string)
        qemu_plugin_register_vcpu_tb_exec_cb(block, kernel_block, NO_REGISTERS, followed);
    follow_ending(instruction, followed);
}

EXPORT int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    int fd;
    if (!argc)
        _exit(0);
    if (sscanf(argv[0], "fd=%d", &fd) != 1 || !(out = fdopen(fd, "w")))
        return 1;
    sorts_copies = argc > 1;
    on_translation(id, translated);
    return 0;
}
