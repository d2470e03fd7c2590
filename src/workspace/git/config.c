/* Follows git_parse_source in git's config.c, step by step. */
#include "workspace/git/config.h"

#include <ctype.h>
#include <string.h>

struct writer {
    char *text;
    size_t size;
    bool *is_cut;
    size_t length;
};

static struct writer start_writing(char *text, size_t size, bool *is_cut)
{
    text[0] = '\0';
    return (struct writer){text, size, is_cut, 0};
}

static void put(struct writer *writer, char byte)
{
    if (writer->length + 1 == writer->size) {
        *writer->is_cut = true;
        return;
    }
    writer->text[writer->length++] = byte;
    writer->text[writer->length] = '\0';
}

/* A CRLF, and the end of the text, read as a newline. */
static char take(struct span *text)
{
    if (text->size == 0 || span_take_prefix_nocase(text, "\r\n"))
        return '\n';
    return (char)span_take_number(text, 1);
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static bool is_in_name(char byte)
{
    return isalnum((unsigned char)byte) || byte == '-';
}

static char lower(char byte)
{
    return (char)tolower((unsigned char)byte);
}

static void skip_line(struct span *text)
{
    while (take(text) != '\n')
        continue;
}

/* At a NUL, git would end the whole name, and so take the subsection for the key. */
static bool take_subsection(struct span *text, struct writer *subsection)
{
    for (char byte; (byte = take(text)) != '"';) {
        if (byte == '\\')
            byte = take(text);
        if (byte == '\n' || byte == '\0')
            return false;
        put(subsection, byte);
    }
    return take(text) == ']';
}

/* [section.name] is an old way to write [section "name"]. */
static bool take_header(struct span *text, struct git_setting *setting)
{
    bool *is_cut = &setting->header_is_cut;
    struct writer section = start_writing(setting->section, sizeof(setting->section), is_cut);
    struct writer rest = start_writing(setting->subsection, sizeof(setting->subsection), is_cut);
    bool has_dot = false;
    char byte;

    *is_cut = false;
    while (is_in_name(byte = take(text)) || byte == '.') {
        if (byte == '.' && !has_dot)
            has_dot = true;
        else
            put(has_dot ? &rest : &section, lower(byte));
    }
    if (!is_blank(byte))
        return byte == ']' && (has_dot || section.length > 0);
    while (is_blank(byte))
        byte = take(text);
    if (has_dot)
        put(&rest, '.');
    return byte == '"' && take_subsection(text, &rest);
}

static bool take_escape(struct span *text, struct writer *value)
{
    char byte = take(text);

    if (byte != '\n')
        put(value, (char)(byte == 'n' ? '\n' : byte == 't' ? '\t' : byte == 'b' ? '\b' : byte));
    return byte != '\0' && strchr("\nntb\\\"", byte);
}

static bool take_value(struct span *text, struct writer value)
{
    bool quoted = false;
    size_t kept = 0; /* the length without trailing blanks */

    for (char byte; (byte = take(text)) != '\n';) {
        if (!quoted && (byte == '#' || byte == ';')) {
            skip_line(text);
            break;
        }
        if (!quoted && is_blank(byte)) {
            if (value.length > 0)
                put(&value, byte);
            continue;
        }
        if (byte == '"')
            quoted = !quoted;
        else if (byte != '\\')
            put(&value, byte);
        else if (!take_escape(text, &value))
            return false;
        kept = value.length;
    }
    value.text[kept] = '\0';
    return !quoted;
}

static bool take_setting(struct span *text, char byte, struct git_setting *setting)
{
    struct writer key = start_writing(setting->key, sizeof(setting->key), &setting->is_cut);

    setting->is_cut = setting->header_is_cut;
    for (; is_in_name(byte); byte = take(text))
        put(&key, lower(byte));
    while (byte == ' ' || byte == '\t')
        byte = take(text);
    if (byte == '=')
        return take_value(text,
                          start_writing(setting->value, sizeof(setting->value), &setting->is_cut));
    memcpy(setting->value, "true", sizeof("true"));
    return byte == '\n';
}

bool git_config_next_or_cut(struct span *text, struct git_setting *setting)
{
    bool is_understood = true;

    span_take_prefix_nocase(text, "\xef\xbb\xbf");
    while (is_understood && text->size > 0) {
        char byte = take(text);
        if (byte == '#' || byte == ';')
            skip_line(text);
        else if (byte == '[')
            is_understood = take_header(text, setting);
        else if (isalpha((unsigned char)byte) && take_setting(text, byte, setting))
            return true;
        else
            is_understood = byte == '\n' || is_blank(byte);
    }
    setting->is_incomplete |= !is_understood;
    return false;
}

bool git_config_next(struct span *text, struct git_setting *setting)
{
    while (git_config_next_or_cut(text, setting)) {
        if (!setting->is_cut)
            return true;
        setting->is_incomplete = true;
    }
    return false;
}

bool git_setting_is(const struct git_setting *setting, const char *section, const char *key)
{
    return strcmp(setting->section, section) == 0 && strcmp(setting->key, key) == 0;
}
