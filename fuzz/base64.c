/* Decoding undoes encoding, and any text decodes within the room that is promised. */
#include "fuzz.h"

#include "base/base64.h"
#include "base/io.h"

static void check_round_trip(struct span bytes)
{
    OWNED_MEMORY char *text = base64_encode(bytes.data, bytes.size);
    OWNED_MEMORY char *again = malloc(bytes.size + 1);

    REQUIRE(text && again);
    REQUIRE(base64_decode(text, again) == (ssize_t)bytes.size);
    REQUIRE(memcmp(again, bytes.data, bytes.size) == 0);
}

void fuzz(struct span input)
{
    OWNED_MEMORY char *text = fuzz_text(input);
    OWNED_MEMORY char *decoded = fuzz_text(input);
    ssize_t size = base64_decode(text, decoded);

    REQUIRE(size < 0 || ((size_t)size + 2) / 3 * 4 == strlen(text));
    check_round_trip(input);
}
