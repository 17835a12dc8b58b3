#include "inject/sass/sass.h"

#include <string.h>

/* Where the fields of an instruction's 128 bits start. */
enum {
    AT_OPCODE = 0,
    AT_GUARD = 12,          /* the predicate that it runs under */
    AT_TARGET_LOW = 16,     /* from Hopper on */
    AT_BRANCH_MODE = 32,    /* not 0 if it depends on whether the warp has diverged */
    AT_TARGET = 34,         /* in units of 4 bytes from the next instruction */
    AT_BRANCH_GUARD = 87,   /* a second predicate */
    AT_BRANCH_UNIFORM = 91, /* it depends on a uniform predicate */
    AT_RESULT_SCOREBOARD = 110,
    AT_OPERAND_SCOREBOARD = 113,
    AT_WAITS = 116,
};

#define OPCODE_BITS 9
#define TARGET_BITS 48
#define ALWAYS_TRUE 7 /* the predicate PT, not negated */

enum {
    OPCODE_HFMA2_OR_IADD = 0x035,
    OPCODE_CALL = 0x144,
    OPCODE_BRANCH = 0x147,
    OPCODE_EXIT = 0x14d,
    OPCODE_RETURN = 0x150,
};

static const struct opcode {
    const char *mnemonic;
    enum instruction_kind kind;
} opcodes[1 << OPCODE_BITS] = {
    [0x002] = {"MOV", INSTRUCTION_INTEGER},
    [0x003] = {"P2R", INSTRUCTION_INTEGER},
    [0x005] = {"CS2R", INSTRUCTION_INTEGER},
    [0x006] = {"VOTE", INSTRUCTION_SHUFFLE},
    [0x007] = {"SEL", INSTRUCTION_INTEGER},
    [0x008] = {"FSEL", INSTRUCTION_FP32},
    [0x009] = {"FMNMX", INSTRUCTION_FP32},
    [0x00b] = {"FSETP", INSTRUCTION_FP32},
    [0x00c] = {"ISETP", INSTRUCTION_INTEGER},
    [0x010] = {"IADD3", INSTRUCTION_INTEGER},
    [0x011] = {"LEA", INSTRUCTION_INTEGER},
    [0x012] = {"LOP3", INSTRUCTION_INTEGER},
    [0x013] = {"IABS", INSTRUCTION_INTEGER},
    [0x014] = {"VABSDIFF", INSTRUCTION_INTEGER},
    [0x016] = {"PRMT", INSTRUCTION_INTEGER},
    [0x017] = {"IMNMX", INSTRUCTION_INTEGER},
    [0x019] = {"SHF", INSTRUCTION_INTEGER},
    [0x01a] = {"SGXT", INSTRUCTION_INTEGER},
    [0x01c] = {"PLOP3", INSTRUCTION_INTEGER},
    [0x020] = {"FMUL", INSTRUCTION_FP32},
    [0x021] = {"FADD", INSTRUCTION_FP32},
    [0x023] = {"FFMA", INSTRUCTION_FP32},
    [0x024] = {"IMAD", INSTRUCTION_INTEGER},
    [0x025] = {"IMAD", INSTRUCTION_INTEGER},
    [0x026] = {"IDP", INSTRUCTION_INTEGER},
    [0x027] = {"IMAD", INSTRUCTION_INTEGER},
    [0x028] = {"DMUL", INSTRUCTION_FP64},
    [0x029] = {"DADD", INSTRUCTION_FP64},
    [0x02a] = {"DSETP", INSTRUCTION_FP64},
    [0x02b] = {"DFMA", INSTRUCTION_FP64},
    [0x030] = {"HADD2", INSTRUCTION_FP16},
    [0x031] = {"HFMA2", INSTRUCTION_FP16},
    [0x032] = {"HMUL2", INSTRUCTION_FP16},
    [0x033] = {"HSET2", INSTRUCTION_FP16},
    [0x034] = {"HSETP2", INSTRUCTION_FP16},
    [0x035] = {"HFMA2", INSTRUCTION_FP16},
    [0x036] = {"VIADD", INSTRUCTION_INTEGER},
    [0x037] = {"IMMA", INSTRUCTION_TENSOR},
    [0x03b] = {"LDSM", INSTRUCTION_SHARED_LOAD},
    [0x03c] = {"HMMA", INSTRUCTION_TENSOR},
    [0x03e] = {"F2FP", INSTRUCTION_CONVERSION},
    [0x03f] = {"DMMA", INSTRUCTION_TENSOR},
    [0x040] = {"HMNMX2", INSTRUCTION_FP16},
    [0x044] = {"STSM", INSTRUCTION_SHARED_STORE},
    [0x045] = {"I2FP", INSTRUCTION_CONVERSION},
    [0x048] = {"VIMNMX", INSTRUCTION_INTEGER},
    [0x04b] = {"FADD2", INSTRUCTION_FP32},
    [0x082] = {"UMOV", INSTRUCTION_INTEGER},
    [0x086] = {"VOTEU", INSTRUCTION_SHUFFLE},
    [0x087] = {"USEL", INSTRUCTION_INTEGER},
    [0x08c] = {"UISETP", INSTRUCTION_INTEGER},
    [0x090] = {"UIADD3", INSTRUCTION_INTEGER},
    [0x091] = {"ULEA", INSTRUCTION_INTEGER},
    [0x092] = {"ULOP3", INSTRUCTION_INTEGER},
    [0x099] = {"USHF", INSTRUCTION_INTEGER},
    [0x09a] = {"USGXT", INSTRUCTION_INTEGER},
    [0x0a4] = {"UIMAD", INSTRUCTION_INTEGER},
    [0x0a5] = {"UIMAD", INSTRUCTION_INTEGER},
    [0x0b9] = {"ULDC", INSTRUCTION_CONSTANT_LOAD},
    [0x0bd] = {"UFLO", INSTRUCTION_INTEGER},
    [0x0ca] = {"R2UR", INSTRUCTION_INTEGER},
    [0x100] = {"FLO", INSTRUCTION_INTEGER},
    [0x101] = {"BREV", INSTRUCTION_INTEGER},
    [0x102] = {"FCHK", INSTRUCTION_FP32},
    [0x104] = {"F2F", INSTRUCTION_CONVERSION},
    [0x105] = {"F2I", INSTRUCTION_CONVERSION},
    [0x106] = {"I2F", INSTRUCTION_CONVERSION},
    [0x107] = {"FRND", INSTRUCTION_CONVERSION},
    [0x108] = {"MUFU", INSTRUCTION_SPECIAL_FUNCTION},
    [0x109] = {"POPC", INSTRUCTION_INTEGER},
    [0x110] = {"F2F", INSTRUCTION_FP64},
    [0x111] = {"F2I", INSTRUCTION_CONVERSION},
    [0x112] = {"I2F", INSTRUCTION_CONVERSION},
    [0x113] = {"FRND", INSTRUCTION_FP64},
    [0x119] = {"S2R", INSTRUCTION_INTEGER},
    [0x11a] = {"DEPBAR", INSTRUCTION_BARRIER},
    [0x11d] = {"BAR", INSTRUCTION_BARRIER},
    [0x141] = {"BSYNC", INSTRUCTION_BRANCH},
    [0x144] = {"CALL", INSTRUCTION_BRANCH},
    [0x145] = {"BSSY", INSTRUCTION_BRANCH},
    [0x147] = {"BRA", INSTRUCTION_BRANCH},
    [0x148] = {"WARPSYNC", INSTRUCTION_BRANCH},
    [0x149] = {"BRX", INSTRUCTION_BRANCH},
    [0x14d] = {"EXIT", INSTRUCTION_BRANCH},
    [0x150] = {"RET", INSTRUCTION_BRANCH},
    [0x160] = {"TEX", INSTRUCTION_TEXTURE},
    [0x163] = {"TLD4", INSTRUCTION_TEXTURE},
    [0x166] = {"TLD", INSTRUCTION_TEXTURE},
    [0x180] = {"LD", INSTRUCTION_GENERIC_LOAD},
    [0x181] = {"LDG", INSTRUCTION_GLOBAL_LOAD},
    [0x182] = {"LDC", INSTRUCTION_CONSTANT_LOAD},
    [0x183] = {"LDL", INSTRUCTION_LOCAL_LOAD},
    [0x184] = {"LDS", INSTRUCTION_SHARED_LOAD},
    [0x185] = {"ST", INSTRUCTION_GENERIC_STORE},
    [0x186] = {"STG", INSTRUCTION_GLOBAL_STORE},
    [0x187] = {"STL", INSTRUCTION_LOCAL_STORE},
    [0x188] = {"STS", INSTRUCTION_SHARED_STORE},
    [0x189] = {"SHFL", INSTRUCTION_SHUFFLE},
    [0x18a] = {"ATOM", INSTRUCTION_GLOBAL_ATOMIC},
    [0x18b] = {"ATOM", INSTRUCTION_GLOBAL_ATOMIC},
    [0x18c] = {"ATOMS", INSTRUCTION_SHARED_ATOMIC},
    [0x18d] = {"ATOMS", INSTRUCTION_SHARED_ATOMIC},
    [0x18e] = {"RED", INSTRUCTION_GLOBAL_ATOMIC},
    [0x192] = {"MEMBAR", INSTRUCTION_BARRIER},
    [0x199] = {"SULD", INSTRUCTION_TEXTURE},
    [0x19d] = {"SUST", INSTRUCTION_TEXTURE},
    [0x1a1] = {"MATCH", INSTRUCTION_SHUFFLE},
    [0x1a2] = {"ATOM", INSTRUCTION_GLOBAL_ATOMIC},
    [0x1a3] = {"ATOMG", INSTRUCTION_GLOBAL_ATOMIC},
    [0x1a6] = {"REDG", INSTRUCTION_GLOBAL_ATOMIC},
    [0x1a7] = {"SYNCS", INSTRUCTION_BARRIER},
    [0x1a8] = {"ATOMG", INSTRUCTION_GLOBAL_ATOMIC},
    [0x1a9] = {"ATOMG", INSTRUCTION_GLOBAL_ATOMIC},
    [0x1ac] = {"LDCU", INSTRUCTION_CONSTANT_LOAD},
    [0x1ae] = {"LDGSTS", INSTRUCTION_ASYNC_COPY},
    [0x1af] = {"LDGDEPBAR", INSTRUCTION_ASYNC_COPY},
    [0x1b1] = {"SYNCS", INSTRUCTION_BARRIER},
    [0x1b2] = {"SYNCS", INSTRUCTION_BARRIER},
    [0x1b4] = {"UTMALDG", INSTRUCTION_ASYNC_COPY},
    [0x1b5] = {"UTMASTG", INSTRUCTION_ASYNC_COPY},
    [0x1c3] = {"S2UR", INSTRUCTION_INTEGER},
    [0x1c4] = {"REDUX", INSTRUCTION_SHUFFLE},
    [0x1c5] = {"WARPGROUP", INSTRUCTION_TENSOR},
    [0x1c6] = {"FENCE", INSTRUCTION_BARRIER},
    [0x1ea] = {"UTCHMMA", INSTRUCTION_TENSOR},
    [0x1ed] = {"STTM", INSTRUCTION_TENSOR},
    [0x1ee] = {"LDTM", INSTRUCTION_TENSOR},
    [0x1f0] = {"HGMMA", INSTRUCTION_TENSOR},
    [0x1f1] = {"IGMMA", INSTRUCTION_TENSOR},
    [0x1f3] = {"QGMMA", INSTRUCTION_TENSOR},
};

static uint64_t field(__uint128_t word, unsigned start, unsigned width) {
    return (uint64_t)(word >> start) & ((1ULL << width) - 1);
}

static struct opcode opcode_of(uint64_t number, unsigned architecture) {
    if (number == OPCODE_HFMA2_OR_IADD && architecture >= 120)
        return (struct opcode){"IADD", INSTRUCTION_INTEGER};
    if (!opcodes[number].mnemonic)
        return (struct opcode){"", INSTRUCTION_UNKNOWN};
    return opcodes[number];
}

/* A number past the last scoreboard stands for none. */
static uint8_t scoreboard_bit(uint64_t number) {
    return number < SASS_SCOREBOARD_COUNT ? (uint8_t)(1U << number) : 0;
}

static uint32_t target_of(__uint128_t word, uint32_t index, unsigned architecture) {
    int64_t distance = (int64_t)field(word, AT_TARGET, TARGET_BITS);
    if (distance >> (TARGET_BITS - 1))
        distance -= 1LL << TARGET_BITS;
    if (architecture >= 90)
        distance = distance * 256 + (int64_t)field(word, AT_TARGET_LOW, 8);

    int64_t target = (int64_t)index + 1 + distance * 4 / SASS_INSTRUCTION_BYTES;
    return target >= 0 && target < SASS_NO_TARGET ? (uint32_t)target : SASS_NO_TARGET;
}

static bool always_leaves(__uint128_t word, uint64_t opcode) {
    if (field(word, AT_GUARD, 4) != ALWAYS_TRUE || field(word, AT_BRANCH_GUARD, 4) != ALWAYS_TRUE)
        return false;
    if (opcode == OPCODE_BRANCH)
        return !field(word, AT_BRANCH_MODE, 2) && !field(word, AT_BRANCH_UNIFORM, 1);
    return opcode == OPCODE_EXIT || opcode == OPCODE_RETURN;
}

struct sass_instruction sass_decode(const uint8_t *code, uint32_t index, unsigned architecture) {
    __uint128_t word;
    memcpy(&word, code + (size_t)index * SASS_INSTRUCTION_BYTES, sizeof word);
    uint64_t number = field(word, AT_OPCODE, OPCODE_BITS);
    struct opcode opcode = opcode_of(number, architecture);

    struct sass_instruction instruction = {
        .mnemonic = opcode.mnemonic,
        .kind = opcode.kind,
        .raises_for_result = scoreboard_bit(field(word, AT_RESULT_SCOREBOARD, 3)),
        .raises_for_operands = scoreboard_bit(field(word, AT_OPERAND_SCOREBOARD, 3)),
        .waits_for = (uint8_t)field(word, AT_WAITS, SASS_SCOREBOARD_COUNT),
        .is_call = number == OPCODE_CALL,
        .is_exit = number == OPCODE_EXIT,
        .never_falls_through = always_leaves(word, number),
        .target = SASS_NO_TARGET,
    };
    if (number == OPCODE_BRANCH || number == OPCODE_CALL)
        instruction.target = target_of(word, index, architecture);
    return instruction;
}
