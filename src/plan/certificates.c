/*
 * The CA certificates that the caller's variables name, for a command that has a network. A path
 * that is visible anyway is passed on. Of any other, the command gets a copy of the certificates
 * alone: a bundle may hold a private key too, and a directory anything.
 */
#include "plan/planner.h"

#include "base/pem.h"
#include "policy/variables.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define REASON "CA certificates that the caller's variables name"
#define MAX_FILES 2048

/* clang-format off */
static const char *const VARIABLES[] = {
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
    "REQUESTS_CA_BUNDLE", "PIP_CERT", "HTTPLIB2_CA_CERTS", "CONDA_SSL_VERIFY",
    "NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE", "npm_config_cafile", "YARN_HTTPS_CA_FILE_PATH",
    "DENO_CERT", "CARGO_HTTP_CAINFO", "BUNDLE_SSL_CA_CERT", "COMPOSER_CAFILE", "HEX_CACERTS_PATH",
    "PERL_LWP_SSL_CA_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "PGSSLROOTCERT",
    "AWS_CA_BUNDLE", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
};
/* clang-format on */

struct copier {
    struct planner *planner;
    const struct plan before; /* whose entries are in order */
    struct strings sources;   /* several variables mostly name one bundle */
    struct strings copies;    /* for each of those */
    size_t files;
};

/* Why what was found must not even be read; or NULL. */
static const char *find_objection(struct planner *planner, const struct resolution *found)
{
    bool is_denied = plan_is_denied(planner->plan, found->path);

    for (size_t i = 0; i < found->hop_count; i++)
        is_denied |= plan_is_denied(planner->plan, found->hops[i].path);
    if (is_denied)
        return "it is denied";
    return planner_find_escape(planner, found, found->path)
               ? "it leads out of a writable tree, through a link that a command could have planted"
               : NULL;
}

/* `*kept` is NULL if there are none. */
static int read_certificates(struct planner *planner, const char *path, const char **kept)
{
    const char *text;
    struct span certificate;

    *kept = NULL;
    if (planner_read(planner, path, &text) < 0)
        return -1;
    struct span rest = span_of(text ? text : "");
    /* A newline is added to each, which is far longer than that. */
    char *start = arena_alloc(planner->arena, rest.size + rest.size / 32 + 1, 1);
    if (!start)
        return fail_memory(planner->err);
    for (char *end = start; pem_take_certificate(&rest, &certificate); *kept = start) {
        end = mempcpy(end, certificate.data, certificate.size);
        *end++ = '\n';
    }
    return 0;
}

/* OpenSSL looks for a certificate under its subject's hash. Any other name stays outside. */
static bool is_hash_name(const char *name)
{
    return strspn(name, "0123456789abcdef") == 8 && name[8] == '.' && name[9] &&
           span_has_only(span_of(name + 9), "0123456789");
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct name *)left)->name, ((const struct name *)right)->name);
}

/* These return whether they found a certificate. */
static int copy_file(struct copier *copier, const char *path, const char *copy)
{
    const char *text;

    if (read_certificates(copier->planner, path, &text) < 0)
        return -1;
    if (!text)
        return 0;
    if (++copier->files > MAX_FILES)
        return fail(copier->planner->err, E_POLICY_TOO_LARGE,
                    "with %s, the caller's variables name more than %d files of certificates", path,
                    MAX_FILES);
    planner_add(copier->planner, (struct entry){ENTRY_FILE, copy, REASON, .text = text});
    return 1;
}

static int copy_directory(struct copier *copier, const char *path, const char *copy)
{
    struct planner *planner = copier->planner;
    size_t before = copier->files;
    struct resolution found;
    struct listing listing;

    if (planner_list(planner, path, &listing) < 0)
        return -1;
    if (listing.count > 0)
        qsort(listing.items, listing.count, sizeof(*listing.items), compare_names);
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.items[i].name;
        if (planner_resolve(planner, planner_join(planner, path, name), &found) < 0)
            return -1;
        if (found.cause || find_objection(planner, &found))
            continue;
        const char *numbered = FORMAT(32, "%zu.pem", copier->files);
        if (copy_file(copier, found.path,
                      planner_join(planner, copy, is_hash_name(name) ? name : numbered)) < 0)
            return -1;
    }
    /* Without a root, only a private directory of its own can be listed. */
    if (copier->files > before && !planner->plan->abilities.own_root)
        planner_add(planner,
                    (struct entry){ENTRY_TMPFS, copy, REASON, .writable = true, .node.mode = 0700});
    return copier->files > before;
}

/* `*inside` stays NULL if there is nothing to copy. */
static int make_copy(struct copier *copier, const struct resolution *found, const char **inside)
{
    struct planner *planner = copier->planner;
    bool is_directory = S_ISDIR(found->node.mode);

    for (size_t i = 0; i < copier->sources.count && i < copier->copies.count; i++) {
        if (strcmp(copier->sources.items[i], found->path) == 0) {
            *inside = copier->copies.items[i];
            return 0;
        }
    }
    const char *copy = planner_own_path(
        planner, FORMAT(32, "ca-%zu%s", copier->copies.count, is_directory ? "" : ".pem"));
    int has_some = (is_directory ? copy_directory : copy_file)(copier, found->path, copy);
    if (has_some <= 0)
        return has_some;
    planner_remember(planner, &copier->sources, found->path);
    planner_remember(planner, &copier->copies, *inside = copy);
    return 0;
}

/* A path that leads nowhere is passed over in silence: some of the variables also take words. */
static int bring_in(struct copier *copier, const char *variable, const char *path,
                    const char **inside)
{
    struct planner *planner = copier->planner;
    struct resolution found;

    *inside = NULL;
    if (!path[0] || (path[0] != '/' && !planner->host->cwd))
        return 0;
    const char *base = path[0] == '/' ? "/" : planner->host->cwd;
    if (planner_resolve(planner, planner_join(planner, base, path), &found) < 0)
        return -1;
    if (found.cause)
        return 0;
    const char *objection = find_objection(planner, &found);
    const struct entry *mount = plan_find_mount(&copier->before, found.path);
    if (!objection && mount && entry_shows_host(mount))
        *inside = found.path;
    else if (!objection && make_copy(copier, &found, inside) < 0)
        return -1;
    if (!*inside)
        planner_warn(planner, "%s names %s, which is not passed on: %s", variable, path,
                     objection ? objection : "no PEM certificate can be read there");
    return 0;
}

static int pass_variable(struct copier *copier, const char *variable)
{
    struct planner *planner = copier->planner;
    const char *value = host_variable(planner->host, variable);
    const char *separators = strcmp(variable, "SSL_CERT_DIR") == 0 ? ":" : "";
    const char *setting = NULL;

    if (!value || variable_find(&planner->policy->env, variable))
        return 0;
    for (struct span rest = span_of(value); rest.size > 0; span_take(&rest, 1)) {
        struct span path = span_take_until(&rest, separators);
        const char *inside;
        if (bring_in(copier, variable, FORMAT(PATH_MAX, "%.*s", (int)path.size, path.data),
                     &inside) < 0)
            return -1;
        if (inside &&
            !(setting = arena_format(planner->arena, "%s%c%s", setting ? setting : variable,
                                     setting ? ':' : '=', inside)))
            return fail_memory(planner->err);
    }
    if (setting)
        planner_remember(planner, &planner->certificate_settings, setting);
    return 0;
}

int plan_certificates(struct planner *planner)
{
    const struct network *network = &planner->policy->network;
    struct copier copier = {planner, .before = *planner->plan};

    if (!network->unrestricted && !network_has_egress(network))
        return 0;
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++)
        if (pass_variable(&copier, VARIABLES[i]) < 0)
            return -1;
    return copier.files > 0 ? plan_order(planner) : 0;
}
