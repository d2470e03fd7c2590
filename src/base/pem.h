/* Certificates in PEM text (RFC 7468). No I/O. */
#pragma once

#include "base/buffer.h"

/*
 * Takes the next certificate from `text`, from its BEGIN line to its END line; false if there is no
 * more. It holds nothing but those lines, base64 and white space.
 */
bool pem_take_certificate(struct span *text, struct span *certificate);
