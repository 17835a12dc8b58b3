/* The table is a series of units. A unit lists its files, and then has a program that makes *rows*:
 * an address and its line. The rows of one function are a *sequence*, whose first address is given
 * by a relocation. A row of inlined code names the earlier row of its sequence that called it. Of
 * several rows at one address, the last is the innermost. */
#include "inject/sass/line_table.h"

#include <limits.h>

#include "base/text.h"
#include "inject/sass/ownership.h"
#include "inject/sass/sass.h"

enum {
    OP_EXTENDED = 0,
    OP_COPY,
    OP_ADVANCE_ADDRESS,
    OP_ADVANCE_LINE,
    OP_SET_FILE,
    OP_ADD_CONSTANT_ADDRESS = 8,
    OP_ADVANCE_ADDRESS_FIXED,
};

enum { EXTENDED_END_SEQUENCE = 1, EXTENDED_SET_ADDRESS, EXTENDED_INLINED_AT = 0x90 };

struct unit_file {
    const char *name;
    const char *directory;

    /* Worked out at the first use. */
    uint32_t path;
    enum ownership ownership;
};

struct row {
    uint64_t address;
    struct instruction_lines lines;
    enum ownership ownership; /* of lines.source */
};

struct unit {
    uint8_t address_step;
    int8_t line_base;
    uint8_t line_range;
    uint8_t first_special_opcode;
    struct wire_reader operand_counts; /* of the standard opcodes */
    VECTOR(const char *) directories;
    VECTOR(struct unit_file) files;
};

/* The registers of the table's program. */
struct sequence {
    bool is_wanted; /* it is of the section that was asked for */
    uint64_t address;
    uint64_t file;
    uint64_t line;
    uint64_t caller; /* the number of a row, from 1; 0 outside inlined code */
};

struct reading {
    const uint8_t *table_start;
    struct map addresses; /* uint64_t, to add at each offset that is relocated into the section */

    struct unit unit;
    struct sequence sequence;
    VECTOR(struct row) rows; /* of the sequence, if it is wanted */

    struct instruction_lines *lines;
    size_t count;
    struct string_table *files; /* NULL for the table of PTX lines, which names no file */
    bool failed;
};

static bool check(struct reading *reading, bool succeeded) {
    if (!succeeded)
        reading->failed = true;
    return succeeded;
}

static void read_relocations(struct reading *reading, const struct cubin *cubin, size_t section,
                             const char *table_name, bool has_addends) {
    char name[64];
    text_format(name, sizeof name, "%s%s", has_addends ? ".rela" : ".rel", table_name);

    Elf64_Shdr header;
    if (!cubin_find_section(cubin, name, &header))
        return;

    struct wire_reader entries = cubin_contents(cubin, &header);
    while (wire_remaining(&entries)) {
        uint64_t offset = cubin_read_number(&entries, 8);
        uint64_t info = cubin_read_number(&entries, 8);
        uint64_t addend = has_addends ? cubin_read_number(&entries, 8) : 0;

        Elf64_Sym symbol;
        if (!cubin_symbol(cubin, ELF64_R_SYM(info), &symbol) || symbol.st_shndx != section)
            continue;
        uint64_t *address = map_insert(&reading->addresses, offset);
        if (check(reading, address))
            *address = symbol.st_value + addend;
    }
}

/* "" at the end. */
static const char *read_text(struct wire_reader *reader) {
    const char *text = (const char *)reader->next;
    size_t size = wire_remaining(reader) ? strnlen(text, wire_remaining(reader)) : 0;
    wire_take(reader, size + 1);
    return reader->overrun ? "" : text;
}

/* DWARF's signed numbers, in two's complement. */
static uint64_t read_signed(struct wire_reader *reader) {
    const uint8_t *start = reader->next;
    uint64_t value = wire_get(reader);
    size_t bits = 7 * (size_t)(reader->next - start);

    if (bits && bits < 64 && value >> (bits - 1))
        value -= 1ULL << bits;
    return value;
}

static void read_files(struct reading *reading, struct wire_reader *header) {
    struct unit *unit = &reading->unit;
    unit->directories.count = 0;
    unit->files.count = 0;

    for (const char *name = read_text(header); *name; name = read_text(header))
        check(reading, vector_push(&unit->directories, name));

    for (const char *name = read_text(header); *name; name = read_text(header)) {
        struct unit_file file = {name, ""};
        uint64_t directory = wire_get(header);
        if (directory && directory <= unit->directories.count)
            file.directory = unit->directories.items[directory - 1];

        wire_get(header); /* its time */
        wire_get(header); /* its size */
        check(reading, vector_push(&unit->files, file));
    }
}

/* Leaves `contents` at the unit's program. */
static bool read_header(struct reading *reading, struct wire_reader *contents) {
    struct unit *unit = &reading->unit;
    uint64_t version = cubin_read_number(contents, 2);
    struct wire_reader header = wire_take(contents, cubin_read_number(contents, 4));
    if (version < 2 || version > 4)
        return false;

    unit->address_step = (uint8_t)cubin_read_number(&header, 1);
    wire_take(&header, version == 4 ? 2 : 1); /* about statements and VLIW */
    unit->line_base = (int8_t)cubin_read_number(&header, 1);
    unit->line_range = (uint8_t)cubin_read_number(&header, 1);
    unit->first_special_opcode = (uint8_t)cubin_read_number(&header, 1);
    if (!unit->line_range || !unit->first_special_opcode)
        return false;

    unit->operand_counts = wire_take(&header, unit->first_special_opcode - 1U);
    read_files(reading, &header);
    return !header.overrun;
}

/* NULL if the unit has no such file. */
static const struct unit_file *file_in_use(struct reading *reading) {
    uint64_t number = reading->sequence.file;
    if (!reading->files || !number || number > reading->unit.files.count)
        return NULL;

    struct unit_file *file = &reading->unit.files.items[number - 1];
    if (file->path)
        return file;

    char path[PATH_MAX];
    if (*file->name == '/' || !*file->directory)
        text_format(path, sizeof path, "%s", file->name);
    else
        text_format(path, sizeof path, "%s/%s", file->directory, file->name);

    file->path = string_table_add_text(reading->files, path);
    file->ownership = ownership_of(path);
    check(reading, file->path != STRING_NONE);
    return file;
}

/* Gives the last row's lines to the instructions from it up to the present address. */
static void end_last_row(struct reading *reading) {
    if (!reading->rows.count)
        return;

    const struct row *last = vector_last(&reading->rows);
    uint64_t end = MIN(reading->sequence.address / SASS_INSTRUCTION_BYTES, reading->count);
    for (uint64_t i = last->address / SASS_INSTRUCTION_BYTES; i < end; i++)
        reading->lines[i] = last->lines;
}

static void add_row(struct reading *reading) {
    const struct sequence *sequence = &reading->sequence;
    if (!sequence->is_wanted)
        return;
    end_last_row(reading);

    struct row row = {sequence->address};
    const struct unit_file *file = file_in_use(reading);
    if (file && sequence->line && sequence->line <= UINT32_MAX) {
        struct source_line line = {file->path, (uint32_t)sequence->line};
        row.lines = (struct instruction_lines){line, line};
        row.ownership = file->ownership;
    } else if (!reading->files && sequence->line <= UINT32_MAX) {
        row.lines.innermost.line = (uint32_t)sequence->line;
    }

    if (sequence->caller && sequence->caller <= reading->rows.count) {
        const struct row *caller = &reading->rows.items[sequence->caller - 1];
        if (caller->lines.source.line && yields_to_caller(row.ownership, caller->ownership)) {
            row.lines.source = caller->lines.source;
            row.ownership = caller->ownership;
        }
    }
    check(reading, vector_push(&reading->rows, row));
}

static void begin_sequence(struct reading *reading) {
    reading->sequence = (struct sequence){.file = 1, .line = 1};
    reading->rows.count = 0;
}

static void set_address(struct reading *reading, struct wire_reader *operand) {
    const uint64_t *relocated =
        map_find(&reading->addresses, (uint64_t)(operand->next - reading->table_start));

    reading->sequence.is_wanted = relocated != NULL;
    if (relocated)
        reading->sequence.address = *relocated + cubin_read_number(operand, 8);
}

static void run_extended(struct reading *reading, struct wire_reader *program) {
    struct wire_reader operands = wire_take(program, wire_get(program));
    switch (cubin_read_number(&operands, 1)) {
    case EXTENDED_END_SEQUENCE:
        if (reading->sequence.is_wanted)
            end_last_row(reading);
        begin_sequence(reading);
        break;
    case EXTENDED_SET_ADDRESS:
        set_address(reading, &operands);
        break;
    case EXTENDED_INLINED_AT: /* the function's name follows */
        reading->sequence.caller = wire_get(&operands);
        break;
    default:
        break;
    }
}

static uint64_t address_advance(const struct unit *unit, unsigned special_opcode) {
    uint64_t steps = (special_opcode - unit->first_special_opcode) / unit->line_range;
    return steps * unit->address_step;
}

static void run_special(struct reading *reading, unsigned opcode) {
    const struct unit *unit = &reading->unit;
    int lines = unit->line_base + (int)(opcode - unit->first_special_opcode) % unit->line_range;

    reading->sequence.address += address_advance(unit, opcode);
    reading->sequence.line += (uint64_t)lines;
    add_row(reading);
}

static void run_standard(struct reading *reading, unsigned opcode, struct wire_reader *program) {
    const struct unit *unit = &reading->unit;
    struct sequence *sequence = &reading->sequence;

    switch (opcode) {
    case OP_EXTENDED:
        run_extended(reading, program);
        break;
    case OP_COPY:
        add_row(reading);
        break;
    case OP_ADVANCE_ADDRESS:
        sequence->address += wire_get(program) * unit->address_step;
        break;
    case OP_ADVANCE_LINE:
        sequence->line += read_signed(program);
        break;
    case OP_SET_FILE:
        sequence->file = wire_get(program);
        break;
    case OP_ADD_CONSTANT_ADDRESS:
        sequence->address += address_advance(unit, UINT8_MAX);
        break;
    case OP_ADVANCE_ADDRESS_FIXED:
        sequence->address += cubin_read_number(program, 2);
        break;
    default:
        for (unsigned left = unit->operand_counts.next[opcode - 1]; left; left--)
            wire_get(program);
    }
}

static void read_unit(struct reading *reading, struct wire_reader contents) {
    if (!read_header(reading, &contents))
        return;

    begin_sequence(reading);
    while (wire_remaining(&contents) && !reading->failed) {
        unsigned opcode = (unsigned)cubin_read_number(&contents, 1);
        if (opcode >= reading->unit.first_special_opcode)
            run_special(reading, opcode);
        else
            run_standard(reading, opcode, &contents);
    }
}

static bool read_table(const struct cubin *cubin, const char *name, size_t section,
                       struct instruction_lines *lines, size_t count, struct string_table *files) {
    Elf64_Shdr header;
    if (!cubin_find_section(cubin, name, &header))
        return true;

    struct wire_reader table = cubin_contents(cubin, &header);
    struct reading reading = {
        .table_start = table.next,
        .addresses = MAP_OF(uint64_t),
        .lines = lines,
        .count = count,
        .files = files,
    };
    read_relocations(&reading, cubin, section, name, true);
    read_relocations(&reading, cubin, section, name, false);

    while (wire_remaining(&table) && !reading.failed)
        read_unit(&reading, wire_take(&table, cubin_read_number(&table, 4)));

    map_free(&reading.addresses);
    vector_free(&reading.unit.directories);
    vector_free(&reading.unit.files);
    vector_free(&reading.rows);
    return !reading.failed;
}

bool line_table_read(const struct cubin *cubin, size_t section, struct instruction_lines *lines,
                     size_t count, struct string_table *files) {
    return read_table(cubin, ".debug_line", section, lines, count, files);
}

bool line_table_read_ptx(const struct cubin *cubin, size_t section, struct instruction_lines *lines,
                         size_t count) {
    return read_table(cubin, ".nv_debug_line_sass", section, lines, count, NULL);
}
