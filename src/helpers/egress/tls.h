/* Finding the server name in a TLS ClientHello (RFC 8446, RFC 6066). */
#pragma once

#include "base/net/target.h"
#include "helpers/egress/parse.h"

#define TLS_HANDSHAKE_RECORD 0x16
#define TLS_MAJOR_VERSION 3

/* Whether a stream starts with a record of any kind: some servers skip an alert before the hello.
 */
enum parse tls_recognise(struct span bytes);

/* The hello may be split over records. Sets the host of `name` if `has_name`. */
enum parse tls_parse_hello(struct span bytes, struct target *name, bool *has_name);
