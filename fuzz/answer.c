/* An answer that passes the check is printed as plain ASCII that means the same. */
#include "fuzz.h"

#include "base/io.h"
#include "base/json.h"
#include "runtime/answer.h"

#define FLAGS (JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL)

void fuzz(struct span input)
{
    OWNED_MEMORY char *text = NULL;
    struct error err;
    size_t size;

    if (answer_check(input, &err) < 0)
        return;
    FILE *out = open_memstream(&text, &size);
    REQUIRE(out);
    answer_print(input, out);
    REQUIRE(fclose(out) == 0);
    for (size_t i = 0; i < size; i++)
        REQUIRE(text[i] >= ' ' && text[i] <= '~');
    OWNED_JSON json_t *given = json_loadb(input.data, input.size, FLAGS, NULL);
    OWNED_JSON json_t *printed = json_loadb(text, size, FLAGS, NULL);
    REQUIRE(json_equal(given, printed));
}
