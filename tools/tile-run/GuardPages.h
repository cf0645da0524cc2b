// --guard-pages: arrays whose neighbours in memory cannot be touched.

#ifndef TILE_RUN_GUARDPAGES_H
#define TILE_RUN_GUARDPAGES_H

#include "Elements.h"

namespace tilerun {

/// Which end of an array meets its guard page. The other may have a gap.
enum class Guard : uint8_t { None, Start, End };

/// A copy with the same strides, between two pages that fault.
llvm::Expected<Array> copyBetweenGuards(const Array &array, Guard guard);

} // namespace tilerun

#endif
