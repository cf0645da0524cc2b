/* Compiles a kernel that squares an array in place, launches it twice on a
 * tape, and gets the gradient of the result, which is x to the fourth. */

#include "check.h"

#include <TileDialect/C/Compiler.h>

static const char kSource[] =
    "tile.kernel @square(%x: memref<?xf64>) {\n"
    "  %c0 = arith.constant 0 : index\n"
    "  %t = tile.load %x[%c0] : memref<?xf64> -> tensor<8xf64>\n"
    "  %s = arith.mulf %t, %t : tensor<8xf64>\n"
    "  tile.store %s, %x[%c0] : tensor<8xf64>, memref<?xf64>\n"
    "  tile.return\n"
    "}\n";

static TileArray describe(double *values) {
  static const int64_t kShape[] = {3};
  return (TileArray){.data = values,
                     .place = TileOnHost,
                     .rank = 1,
                     .type = {TileFloat, 64, 1},
                     .shape = kShape};
}

int main() {
  TileModule *module;
  const TileEntryPoint *square;
  check(tileCompile(kSource, sizeof kSource - 1,
                    &(TileCompileOptions){.name = "square.mlir", .tape = 1},
                    &module));
  check(tileModuleFind(module, "square", &square));

  double x[] = {1, 2, 3}, ones[] = {1, 1, 1}, dx[3];
  TileArray array = describe(x);
  TileTape *tape;
  check(tileTapeCreate(nullptr, &tape));
  for (int i = 0; i < 2; ++i)
    check(tileTapeLaunch(tape, square, &array, 1,
                         &(TileLaunchOptions){.gridAxes = 1, .grid = {1}}));
  check(tileTapeBackward(tape, &(TilePair){array, describe(ones)}, 1,
                         &(TilePair){array, describe(dx)}, 1));
  printf("x = [%g, %g, %g]\n", x[0], x[1], x[2]);
  printf("dx = [%g, %g, %g]\n", dx[0], dx[1], dx[2]);
  check(tileTapeDestroy(tape));
  check(tileModuleDestroy(module));
  return 0;
}
