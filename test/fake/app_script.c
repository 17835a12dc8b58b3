/* Reads the test program's script, and runs its commands. */
#include <stdio.h>

#include "app.h"

#define MAX_SCRIPT_BYTES (4 << 20)
#define MAX_COMMANDS 4096

static struct command *commands;

/* Numbers are whole, since a script may set a locale, which would change how strtod reads. */
static int64_t parse_number(const char *word) {
    return (int64_t)strtoull(word, NULL, 10);
}

const char *argument(const struct command *command) {
    return command->word_count > 1 ? command->words[1] : "";
}

int64_t argument_number(const struct command *command) {
    return parse_number(argument(command));
}

const char *option(const struct command *command, const char *name, const char *fallback) {
    size_t length = strlen(name);
    for (size_t i = 1; i < command->word_count; i++) {
        const char *word = command->words[i];
        if (strncmp(word, name, length) == 0 && word[length] == '=')
            return word + length + 1;
    }
    return fallback;
}

int64_t option_number(const struct command *command, const char *name, int64_t fallback) {
    const char *value = option(command, name, NULL);
    return value ? parse_number(value) : fallback;
}

bool has_option(const struct command *command, const char *name) {
    return option(command, name, NULL) != NULL;
}

static void percent_decode(char *word) {
    char *out = word;
    while (*word) {
        if (*word == '%') {
            const char digits[] = {word[1], word[2], '\0'};
            *out++ = (char)strtol(digits, NULL, 16);
            word += 3;
        } else {
            *out++ = *word++;
        }
    }
    *out = '\0';
}

static const struct verb *find_verb(const char *name, const struct verb *const *tables) {
    for (; *tables; tables++)
        for (const struct verb *verb = *tables; verb->name; verb++)
            if (strcmp(verb->name, name) == 0)
                return verb;
    return NULL;
}

static void split_words(struct command *command, char *line) {
    while (line) {
        if (command->word_count + 1 == ARRAY_SIZE(command->words))
            fake_violation("a command has too many words");

        char *word = strsep(&line, " ");
        percent_decode(word);
        command->words[command->word_count++] = word;
    }
}

bool script_load(const char *path, const struct verb *const *tables) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;

    char *text = fake_reserve(MAX_SCRIPT_BYTES);
    size_t size = fread(text, 1, MAX_SCRIPT_BYTES - 1, file);
    text[size] = '\0';
    (void)fclose(file);

    commands = fake_reserve(MAX_COMMANDS * sizeof *commands);
    char *rest = text;
    for (size_t i = 0; rest && *rest && *rest != '\n'; i++) {
        if (i + 1 == MAX_COMMANDS)
            fake_violation("the script has too many commands");

        split_words(&commands[i], strsep(&rest, "\n"));
        commands[i].verb = find_verb(commands[i].words[0], tables);
    }
    return true;
}

const struct command *script_start(void) {
    return commands;
}

static bool ends_block(const struct command *command) {
    return !command->word_count || (!command->verb && strcmp(command->words[0], "done") == 0);
}

/* The command after this one, and after the block that it opens. */
static const struct command *skip(const struct command *command) {
    if (!command->verb || !command->verb->opens_block)
        return command + 1;

    const struct command *inner = command + 1;
    while (!ends_block(inner))
        inner = skip(inner);
    return inner->word_count ? inner + 1 : inner;
}

static void run_from(const struct command *command) {
    for (; !ends_block(command); command = skip(command)) {
        if (!command->verb)
            fake_violation(command->words[0]);
        command->verb->run(command);
    }
}

void script_run(void) {
    run_from(commands);
}

void run_block(const struct command *opener) {
    run_from(opener + 1);
}
