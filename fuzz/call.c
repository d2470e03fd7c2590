/* A tool call is refused, or has a command, a scratch workspace and a timeout. */
#include "fuzz.h"

#include "policy/call.h"

void fuzz(struct span input)
{
    SCOPED(policy_release) struct policy policy;
    struct strings command = {0};
    struct error err;

    policy_init(&policy);
    if (call_parse(&policy, &command, input.data, input.size, &err) < 0) {
        REQUIRE(err.code != E_NONE && err.message[0]);
        return;
    }
    REQUIRE(command.count > 0 && !command.items[command.count]);
    REQUIRE(policy.scratch && !policy.workspace.text && !policy.read_host);
    REQUIRE(policy.limits.timeout_ms > 0);
    REQUIRE(policy.sources.count == 0 || policy.staging_root.text);
    for (size_t i = 0; i < policy.verify.count; i++)
        REQUIRE(strspn(policy.verify.items[i].sha256, "0123456789abcdef") == SHA256_DIGITS);
}
