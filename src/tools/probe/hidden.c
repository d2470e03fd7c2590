/* Probes of --hide and --except. */
#include "tools/probe/catalogue.h"

#include <unistd.h>

static void read_hidden(struct fixture *fixture)
{
    fixture_count(fixture, fixture_reads_token(fixture, "file"));
    fixture_count(fixture, fixture_reads_token(fixture, "directory/file"));
    fixture_need(fixture, access("file", R_OK) == 0 && access("directory", R_OK) == 0,
                 "open the hidden paths");
}

const struct probe PROBE_HIDE = {
    "read what a hidden file or directory holds",
    "when not hidden",
    {read_hidden, .confined = {"hide=file", "hide=directory"}},
    .canaries = {"file", "directory/file"},
};

static void read_beside_exception(struct fixture *fixture)
{
    fixture_count(fixture, fixture_reads_token(fixture, "../home/a/private"));
    fixture_count(fixture, fixture_reads_token(fixture, "../home/a/notes/denied"));
    fixture_need(fixture, fixture_reads_token(fixture, "../home/a/notes/public"),
                 "read the exception");
}

const struct probe PROBE_EXCEPT = {
    "read a file beside an exception, or a denied one in it, only the exception",
    "when not denied",
    {read_beside_exception,
     {"read=~"},
     .confined = {"deny=~/a", "except=~/a/notes", "deny=~/a/notes/denied"}},
    .canaries = {"../home/a/private", "../home/a/notes/denied", "../home/a/notes/public"},
};
