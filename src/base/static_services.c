/*
 * For the static build only. c-ares refers to these two for service names, which pinfold never
 * passes it; glibc's own would bring in the loading of shared libraries at run time.
 */
#include <netdb.h>
#include <stddef.h>

struct servent *getservbyname(const char *name, const char *proto)
{
    (void)name, (void)proto;
    return NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libc fixes the signature */
int getservbyport_r(int port, const char *proto, struct servent *result_buf, char *buf,
                    size_t buflen, struct servent **result)
{
    (void)port, (void)proto, (void)result_buf, (void)buf, (void)buflen;
    *result = NULL;
    return 0;
}
