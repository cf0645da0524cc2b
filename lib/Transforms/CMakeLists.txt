tile_library(TileTransforms
  Check.cpp
  Expand.cpp
  ExpandComplex.cpp
  ExpandFFT.cpp
  ExpandIndexed.cpp
  ExpandRandom.cpp
  ExpandScan.cpp
  ExpandSolve.cpp
  ExpandSort.cpp
  Fuse.cpp
  Guard.cpp
  GuardArithmetic.cpp
  Inline.cpp
  Normalize.cpp
  Tiles.cpp
  LINK TileAnalysis TileCodegen
)
