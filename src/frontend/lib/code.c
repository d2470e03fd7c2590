/* The table of error codes. A `struct pinfold_code` is a `struct code_info` under another name. */
#include "frontend/lib/public.h"

#include "base/codes.h"

static const struct code_info *info(const struct pinfold_code *code)
{
    return (const struct code_info *)code;
}

const char *pinfold_version(void)
{
    return PINFOLD_VERSION;
}

const struct pinfold_code *pinfold_code_find(const char *name)
{
    enum error_code code = name ? code_from_name(name) : E_NONE;

    return code == E_NONE ? NULL : (const struct pinfold_code *)code_info(code);
}

const struct pinfold_code *pinfold_code_at(size_t index)
{
    if (index >= ERROR_CODE_COUNT - 1)
        return NULL;
    return (const struct pinfold_code *)code_info((enum error_code)(index + 1));
}

const char *pinfold_code_get_name(const struct pinfold_code *code)
{
    return info(code)->name;
}

const char *pinfold_code_get_meaning(const struct pinfold_code *code)
{
    return info(code)->meaning;
}

const char *pinfold_code_get_trigger(const struct pinfold_code *code)
{
    return info(code)->trigger;
}

const char *pinfold_code_get_remedy(const struct pinfold_code *code)
{
    return info(code)->remedy;
}
