// Takes out of a differentiated function all that its results do not need.

#ifndef TILE_LIB_AUTODIFF_DEADCODE_H
#define TILE_LIB_AUTODIFF_DEADCODE_H

#include "mlir/IR/Operation.h"

namespace mlir::tile {

/// The marks are attributes, so they survive cloning.
void markForward(Operation *op);
bool isForward(Operation *op);
/// For a check that must stay, whatever else does.
void markNeeded(Operation *op);
bool isNeeded(Operation *op);
/// A push is needed only if its pop is.
void markPair(Operation *push, Operation *pop, int64_t slot);
void removeMarks(Operation *root);

/// Keeps what the reverse pass writes, all of the forward pass if
/// `keepsForward`, `root`, and what those need. Unlike upstream's passes it
/// folds nothing, and it follows single values through loops, branches, maps
/// and arrays.
void removeDeadCode(Operation *function, bool keepsForward,
                    Operation *root = nullptr);

} // namespace mlir::tile

#endif
