/* What gpuprof reads of a GPU's machine code, from Turing on: an instruction's kind, where it
 * branches to, and its scoreboards. NVIDIA documents none of the encoding; test/outside/sass checks
 * it against nvdisasm. Any thread.
 *
 * An instruction whose latency varies, such as a load, raises one of six *scoreboards*, and lowers
 * it when it is done. An instruction that needs the result names that scoreboard, and waits. */
#pragma once

#include "core/recording/event_stalls.h"

#define SASS_INSTRUCTION_BYTES 16
#define SASS_SCOREBOARD_COUNT 6
#define SASS_NO_TARGET UINT32_MAX

struct sass_instruction {
    const char *mnemonic; /* "" if the kind is unknown */
    enum instruction_kind kind;

    /* A bit for each scoreboard. */
    uint8_t raises_for_result;
    uint8_t raises_for_operands; /* until it has read its registers */
    uint8_t waits_for;

    bool is_call;
    bool is_exit;
    bool never_falls_through;
    uint32_t target; /* of a branch or a call: the index of an instruction, which may not exist */
};

/* `index` counts instructions from the start of `code`. */
struct sass_instruction sass_decode(const uint8_t *code, uint32_t index, unsigned architecture);
