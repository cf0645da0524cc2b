include "TileDialect/IR/ComputeOps.td"
include "TileDialect/IR/KernelOps.td"
include "TileDialect/IR/ShapeOps.td"
include "TileDialect/IR/WindowOps.td"
