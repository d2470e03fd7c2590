/* What is taken for a certificate holds no other block, and is read back as the same. */
#include "fuzz.h"

#include "base/pem.h"

void fuzz(struct span input)
{
    struct span certificate;
    struct span again;

    while (pem_take_certificate(&input, &certificate)) {
        struct span rest = certificate;
        size_t dashes = 0;
        for (size_t i = 0; i < certificate.size; i++)
            dashes += certificate.data[i] == '-';
        REQUIRE(dashes == 20 && certificate.size >= 32);
        REQUIRE(!memchr(certificate.data, '\0', certificate.size));
        REQUIRE(pem_take_certificate(&rest, &again) && again.size == certificate.size);
    }
}
