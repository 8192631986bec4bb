/*
 * The few functions of QEMU's plugin interface that the counter uses. Debian ships no header, and
 * QEMU refuses a plugin of a version that it has dropped, so one is built for each value of API:
 *
 *     1  QEMU 7.2 to 8.2
 *     2  QEMU 9.0, where inline counters are kept in scoreboards
 *     3  QEMU 9.1 to 11.0, where qemu_plugin_insn_data copies
 *     7  QEMU 11.1, where the translation callback gets other arguments
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct translation;
struct instruction;

enum { NO_REGISTERS = 0 };
enum { ADD = 0 };
enum { LOADS = 1, STORES = 2, LOADS_AND_STORES = 3 };

size_t qemu_plugin_tb_n_insns(const struct translation *block);
struct instruction *qemu_plugin_tb_get_insn(const struct translation *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct instruction *instruction);
size_t qemu_plugin_insn_size(const struct instruction *instruction);
bool qemu_plugin_mem_is_store(uint32_t access);
unsigned qemu_plugin_mem_size_shift(uint32_t access);

typedef void on_execution(unsigned vcpu, void *data);
typedef void on_access(unsigned vcpu, uint32_t access, uint64_t address, void *data);
void qemu_plugin_register_vcpu_tb_exec_cb(struct translation *block, on_execution *callback,
                                          int registers, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct instruction *instruction, on_execution *callback,
                                            int registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct instruction *instruction, on_access *callback,
                                      int registers, int accesses, void *data);

/* Inline counters, which the translated code increments with no call. */
#if API >= 2
struct scoreboard;
struct score {
    struct scoreboard *board;
    size_t offset;
};
struct scoreboard *qemu_plugin_scoreboard_new(size_t size);
void *qemu_plugin_scoreboard_find(struct scoreboard *board, unsigned vcpu);
void qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(struct instruction *instruction,
                                                         int operation, struct score score,
                                                         uint64_t operand);
#else
void qemu_plugin_register_vcpu_insn_exec_inline(struct instruction *instruction, int operation,
                                                void *counter, uint64_t operand);
#endif

#if API >= 3
size_t qemu_plugin_insn_data(const struct instruction *instruction, void *code, size_t size);
#define read_code(instruction, code, size) qemu_plugin_insn_data(instruction, code, size)
#else
const void *qemu_plugin_insn_data(const struct instruction *instruction);
#define read_code(instruction, code, size) memcpy(code, qemu_plugin_insn_data(instruction), size)
#endif

#if API >= 7
#define TRANSLATION_PARAMETERS struct translation *block, __attribute__((unused)) void *data
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(TRANSLATION_PARAMETERS), void *);
#define on_translation(id, callback) qemu_plugin_register_vcpu_tb_trans_cb(id, callback, NULL)
#else
#define TRANSLATION_PARAMETERS __attribute__((unused)) uint64_t self, struct translation *block
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(TRANSLATION_PARAMETERS));
#define on_translation(id, callback) qemu_plugin_register_vcpu_tb_trans_cb(id, callback)
#endif
