tile_library(TileTransforms
  Check.cpp
  ExpandComplex.cpp
  Fuse.cpp
  Guard.cpp
  GuardArithmetic.cpp
  Inline.cpp
  Normalize.cpp
  LINK TileAnalysis TileCodegen
)
