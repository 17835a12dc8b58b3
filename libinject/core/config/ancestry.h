/* Finds the outermost process that belongs with this one, where none of them has said so in the
 * environment: a parent may load gpuprof after its children, or never. Any thread. */
#pragma once

#include "core/config/process_info.h"

/* That is the rank's own process for one of its children, Lightning's first process for the others
 * on its node, and the command that was given GPUPROF_RUN_ID for all below it. Else it is the
 * outermost into which gpuprof was injected, or this process. The commands of a shell are not its
 * rank's children, but programs of their own. */
struct process_info ancestry_find_outermost(bool is_rank);

/* Whether an interactive shell started this process, as a command that someone typed. */
bool ancestry_is_typed_command(void);
