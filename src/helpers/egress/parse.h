#pragma once

/* What a parser makes of the bytes that have come so far. */
enum parse {
    PARSE_BAD,
    PARSE_INCOMPLETE,
    PARSE_DONE,
};
