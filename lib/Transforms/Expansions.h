// Composite ops, written with simpler ones. Each function emits at the op, and
// returns what replaces its results.

#ifndef TILE_LIB_TRANSFORMS_EXPANSIONS_H
#define TILE_LIB_TRANSFORMS_EXPANSIONS_H

#include "TileDialect/Transforms/Tiles.h"

namespace mlir::tile {

using Values = Emitter::Values;

// ExpandScan.cpp.
Values expandScan(Emitter &e, ScanOp op);
/// A running maximum or minimum whose ties share the gradient evenly.
Values expandExtremeScan(Emitter &e, ScanOp op);
Values expandSearch(Emitter &e, Operation *argMaxOrMin);

// ExpandSort.cpp.
Values expandSort(Emitter &e, SortOp op);

// ExpandSolve.cpp.
Values expandCholesky(Emitter &e, CholeskyOp op);
Values expandTriangularSolve(Emitter &e, TriangularSolveOp op);

// ExpandFFT.cpp.
Values expandBluestein(Emitter &e, FFTOp op);
Values expandRFFT(Emitter &e, RFFTOp op);
Values expandIRFFT(Emitter &e, IRFFTOp op);

// ExpandRandom.cpp.
Values expandRandom(Emitter &e, RandomOp op);

// ExpandComplex.cpp.
Values expandComplexMatmul(Emitter &e, MatmulOp op);

// ExpandIndexed.cpp.
/// An access by a simpler op, if there is one for it.
std::optional<Values> simplifyAccess(Emitter &e, Operation *op);
/// A maximum or minimum into a tile, whose ties share the gradient evenly.
Values expandExtremeScatter(Emitter &e, ScatterOp op);
/// Gives the indices the whole shape. Unless the back end `writesInOrder`, it
/// also masks the stores that lose.
void normalizeAccess(Emitter &e, Operation *op, bool writesInOrder);

} // namespace mlir::tile

#endif
