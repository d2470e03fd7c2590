/* The library is compiled with hidden symbols, but for those that pinfold.h declares. */
#pragma once

#pragma GCC visibility push(default)
#include <pinfold.h>
#pragma GCC visibility pop
