/* Finding out why a host refuses namespaces, once it has. */
#pragma once

#include "base/error.h"

/* Adds the cause and the remedy to a backend_unavailable error that has no hint yet. */
void diagnose_backend(struct error *err, bool namespaces_were_made);
