/* The calls that a kernel's code was inlined at, from its PTX. Triton 3.6 keeps them out of the
 * cubin, but LLVM notes them in comments, innermost first:
 *
 *     .loc  2 263 15    // standard.py:263:15 @[ standard.py:293:36 @[ row_sum.py:14:19 ] ]
 *     .file 1 "/home/me/row_sum.py"
 *
 * Nothing in the text is trusted. Once read, any thread may use the result. */
#pragma once

#include "inject/sass/kernel_code.h"

/* The lines of PTX from one `.loc` up to the next, whose code counts for a caller. */
struct ptx_call {
    uint32_t first_ptx_line;
    uint32_t end_ptx_line;
    struct instruction_lines lines;
};

struct ptx_calls {
    VECTOR(struct ptx_call) calls; /* in the order of the text */
    struct string_table files;
};

/* The text ends with a NUL, and is changed. What is damaged, or finds no memory, is left out. */
void ptx_calls_read(struct ptx_calls *calls, char *text);
void ptx_calls_free(struct ptx_calls *calls);

/* Gives a kernel's inlined instructions the lines of their callers, wherever the PTX and the cubin
 * agree on the innermost line. */
void ptx_calls_apply(const struct ptx_calls *calls, const struct cubin *cubin, size_t section,
                     struct kernel_code *code);
