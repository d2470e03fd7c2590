/* A line is refused, or is a request that widens nothing. */
#include "fuzz.h"

#include "base/json.h"
#include "frontend/serve/request.h"
#include "policy/variables.h"

#define TIMEOUT_MS 5000

static void check_id(const char *id)
{
    OWNED_JSON json_t *value = json_loads(id, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    REQUIRE(value && strlen(id) <= REQUEST_MAX_ID);
    for (; *id; id++)
        REQUIRE((unsigned char)*id >= ' ' && (unsigned char)*id < 0x80);
}

void fuzz(struct span input)
{
    const char *credential = "KEY";
    const struct policy policy = {.credentials = {&credential, 1}, .limits.timeout_ms = TIMEOUT_MS};
    SCOPED(request_release) struct request request = {0};
    struct error err;
    int outcome = request_parse(&request, input, &policy, &err);

    check_id(request.id);
    if (outcome < 0) {
        REQUIRE(err.code == E_REQUEST_INVALID && err.message[0]);
        return;
    }
    REQUIRE(strcmp(request.id, "null") != 0);
    if (request.cancels)
        return;
    REQUIRE(request.command.argv.count > 0 && command_fits(&request.command));
    REQUIRE(request.command.timeout_ms > 0 && request.command.timeout_ms <= TIMEOUT_MS);
    REQUIRE(!variable_find(&request.command.env, credential));
    for (size_t i = 0; i < request.command.env.count; i++)
        REQUIRE(strchr(request.command.env.items[i], '=') > request.command.env.items[i]);
}
