#include "helpers/report.h"

#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static void count_one(unsigned *count)
{
    *count += *count < UINT_MAX;
}

void ledger_record(struct ledger *ledger, const struct denial *denial)
{
    for (size_t i = 0; i < ledger->count; i++) {
        if (strcmp(ledger->denials[i].target, denial->target) == 0) {
            count_one(&ledger->denials[i].count);
            return;
        }
    }
    if (ledger->count == LEDGER_SIZE) {
        count_one(&ledger->omitted);
        return;
    }
    ledger->denials[ledger->count] = *denial;
    ledger->denials[ledger->count++].count = 1;
}

static void clean(char *text, size_t size, const struct strings *secrets)
{
    text[size - 1] = '\0';
    text_redact(text, secrets);
}

struct ledger *ledger_copy(const struct ledger *ledger, const struct strings *secrets)
{
    struct ledger *copy = malloc(sizeof(*copy));

    if (!copy)
        return NULL;
    *copy = *ledger;
    if (copy->count > LEDGER_SIZE)
        copy->count = LEDGER_SIZE;
    for (size_t i = 0; i < copy->count; i++) {
        clean(copy->denials[i].target, sizeof(copy->denials[i].target), secrets);
        clean(copy->denials[i].hint, sizeof(copy->denials[i].hint), secrets);
    }
    return copy;
}
