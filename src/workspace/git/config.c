#include "workspace/git/config.h"

#include <ctype.h>
#include <string.h>

#define BLANKS " \t\r"

struct writer {
    char *text;
    size_t size;
    size_t length;
};

static bool put(struct writer *writer, char byte)
{
    if (writer->length + 1 == writer->size || byte == '\0')
        return false;
    writer->text[writer->length++] = byte;
    writer->text[writer->length] = '\0';
    return true;
}

static char peek(const struct span *text)
{
    return (char)(text->size > 0 ? text->data[0] : '\n');
}

static char take(struct span *text)
{
    return (char)span_take_number(text, 1);
}

static void skip(struct span *text, const char *blanks)
{
    while (text->size > 0 && peek(text) != '\0' && strchr(blanks, peek(text)))
        take(text);
}

static bool take_name(struct span *text, struct writer name)
{
    name.text[0] = '\0';
    while (isalnum((unsigned char)peek(text)) || peek(text) == '-' || peek(text) == '.')
        if (!put(&name, (char)tolower((unsigned char)take(text))))
            return false;
    skip(text, BLANKS);
    return name.length > 0;
}

static bool take_header(struct span *text, struct git_setting *setting)
{
    struct writer subsection = {setting->subsection, sizeof(setting->subsection), 0};

    setting->subsection[0] = '\0';
    if (!take_name(text, (struct writer){setting->section, sizeof(setting->section), 0}))
        return false;
    if (span_take_prefix_nocase(text, "\"")) {
        while (!span_take_prefix_nocase(text, "\"")) {
            span_take_prefix_nocase(text, "\\");
            if (peek(text) == '\n' || !put(&subsection, take(text)))
                return false;
        }
    }
    return span_take_prefix_nocase(text, "]");
}

static char unescape(char byte)
{
    return (char)(byte == 'n' ? '\n' : byte == 't' ? '\t' : byte == 'b' ? '\b' : byte);
}

static bool take_value(struct span *text, struct writer value)
{
    bool quoted = false;
    size_t kept = 0; /* the length without trailing blanks */

    value.text[0] = '\0';
    skip(text, BLANKS);
    while (peek(text) != '\n' && (quoted || (peek(text) != '#' && peek(text) != ';'))) {
        if (span_take_prefix_nocase(text, "\\\n") || span_take_prefix_nocase(text, "\\\r\n"))
            continue;
        char byte = take(text);
        if (byte == '"')
            quoted = !quoted;
        else if (!put(&value, (char)(byte == '\\' ? unescape(take(text)) : byte)))
            return false;
        if (quoted || !strchr(BLANKS, byte))
            kept = value.length;
    }
    value.text[kept] = '\0';
    return !quoted;
}

bool git_config_next(struct span *text, struct git_setting *setting)
{
    span_take_prefix_nocase(text, "\xef\xbb\xbf");
    for (skip(text, BLANKS "\n"); text->size > 0; skip(text, BLANKS "\n")) {
        if (peek(text) == '#' || peek(text) == ';') {
            span_take_until(text, "\n");
        } else if (span_take_prefix_nocase(text, "[")) {
            if (!take_header(text, setting))
                return false;
        } else {
            memcpy(setting->value, "true", sizeof("true"));
            return take_name(text, (struct writer){setting->key, sizeof(setting->key), 0}) &&
                   (!span_take_prefix_nocase(text, "=") ||
                    take_value(text, (struct writer){setting->value, sizeof(setting->value), 0}));
        }
    }
    return false;
}

bool git_setting_is(const struct git_setting *setting, const char *section, const char *key)
{
    return strcmp(setting->section, section) == 0 && strcmp(setting->key, key) == 0;
}
