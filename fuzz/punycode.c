/* A name's spelling is ASCII, and spelling that again changes nothing. */
#include "fuzz.h"

#include "base/io.h"
#include "base/punycode.h"

void fuzz(struct span input)
{
    OWNED_MEMORY char *name = fuzz_text(input);
    char ascii[4096];
    char again[sizeof(ascii)];
    char cut[16];

    if (punycode_spell(name, ascii, sizeof(ascii)) < 0)
        return;
    for (const char *next = ascii; *next; next++)
        REQUIRE(!(*next & 0x80) && (*next < 'A' || *next > 'Z'));
    /* It fails if a label has grown too long. */
    REQUIRE(punycode_spell(ascii, again, sizeof(again)) < 0 || strcmp(again, ascii) == 0);
    REQUIRE(punycode_spell(name, cut, sizeof(cut)) == 0);
    REQUIRE(fuzz_agree(span_of(cut), span_of(ascii)));
}
