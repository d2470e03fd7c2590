/* Finding the pinfold program. */
#pragma once

#include "base/error.h"

/* PINFOLD_BIN if it is set, with no fallback; else the one in `bindir`; else the first on PATH. */
int locate_pinfold(const char *bindir, char path[PATH_MAX], struct error *err) MUST_CHECK;
