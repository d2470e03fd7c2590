/* How a handshake tells its client no, in the client's own protocol. Each returns STEP_REFUSE. */
#pragma once

#include "helpers/egress/handshake.h"

#define BYTES(literal) ((struct span){literal, sizeof(literal) - 1, false})
#define TLS_ACCESS_DENIED BYTES("\x15\x03\x03\x00\x02\x02\x31")
#define SOCKS_NO_AUTHENTICATION BYTES("\x05\x00")
#define SOCKS_NO_ACCEPTABLE_METHOD BYTES("\x05\xff")

/* The version, the code, a reserved byte, and the address 0.0.0.0:0. */
#define SOCKS_REPLY(code) BYTES("\x05" code "\x00\x01\0\0\0\0\0\0")
#define SOCKS_SUCCEEDED SOCKS_REPLY("\x00")
#define SOCKS_NOT_ALLOWED SOCKS_REPLY("\x02")
#define SOCKS_HOST_UNREACHABLE SOCKS_REPLY("\x04")
#define SOCKS_REFUSED SOCKS_REPLY("\x05")
#define SOCKS_NOT_SUPPORTED SOCKS_REPLY("\x07")

enum step refuse(struct handshake *handshake, struct span reply);
enum step refuse_http(struct handshake *handshake, const char *status, const char *body);
enum step refuse_malformed(struct handshake *handshake, const char *what);

/* In HTTP, with the authorizer's latest denial. */
enum step refuse_denied(struct handshake *handshake);
