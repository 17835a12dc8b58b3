/* Reads a cubin's .debug_line, which is DWARF 2 with an opcode of NVIDIA's for inlining.
 * Any thread. */
#pragma once

#include "base/string_table.h"
#include "core/recording/event_stalls.h"
#include "inject/sass/cubin_elf.h"

/* As in struct instruction. */
struct instruction_lines {
    struct source_line source;
    struct source_line innermost;
};

/* Fills in the lines of the `count` instructions of a code section, and adds their paths to
 * `files`. What the table lacks, or has in a damaged part, is left alone. False when memory ran
 * out. */
bool line_table_read(const struct cubin *cubin, size_t section, struct instruction_lines *lines,
                     size_t count, struct string_table *files);

/* Likewise sets each `innermost.line` to the line of PTX that the instruction was made from. */
bool line_table_read_ptx(const struct cubin *cubin, size_t section, struct instruction_lines *lines,
                         size_t count);
