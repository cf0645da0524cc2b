/* Ends the program if a call of the C API fails. */

#ifndef CHECK_H
#define CHECK_H

#include <TileDialect/C/Runtime.h>

#include <stdio.h>
#include <stdlib.h>

static inline void check(TileStatus status) {
  if (status != TileOK) {
    fprintf(stderr, "error: %s\n", tileGetMessage());
    exit(1);
  }
}

#endif
