// The leading fields of NumPy's structures, which its C API fixes for versions
// 1 and 2. Declaring them here spares the build a dependency.

#ifndef TILE_PYTHON_NUMPY_H
#define TILE_PYTHON_NUMPY_H

#include "TileDialect/C/Runtime.h"

#include <nanobind/nanobind.h>

#include <array>
#include <string_view>

namespace tilepy {

/// `PyArray_Descr`.
struct NumPyType {
  /// It has no bits if DLPack has no such type, or its bytes are swapped.
  TileType getType() const {
    static_assert(sizeof(long) == 8);
    // In the order of NPY_TYPES.
    static constexpr std::array<TileType, 24> kTypes = [] {
      std::array<TileType, 24> types{{{TileBool, 8, 1}}};
      for (int i = 1; uint8_t bits : {8, 16, 32, 64, 64}) {
        types[i++] = {TileInt, bits, 1};
        types[i++] = {TileUnsigned, bits, 1};
      }
      types[11] = {TileFloat, 32, 1};
      types[12] = {TileFloat, 64, 1};
      types[14] = {TileComplex, 64, 1};
      types[15] = {TileComplex, 128, 1};
      types[23] = {TileFloat, 16, 1};
      return types;
    }();
    bool isNative = byteOrder == '=' || byteOrder == '|';
    return isNative && number < kTypes.size() ? kTypes[number] : TileType{};
  }

  PyObject head;
  PyTypeObject *scalar;
  char kind;
  char letter;
  char byteOrder;
  char flags;
  unsigned number;
};

/// `PyArrayObject`.
struct NumPyArray {
  static bool describes(nanobind::handle type) {
    if (reinterpret_cast<PyTypeObject *>(type.ptr())->tp_name !=
        std::string_view("numpy.ndarray"))
      return false;
    nanobind::module_ numpy = nanobind::module_::import_("numpy");
    nanobind::str version(numpy.attr("__version__"));
    std::string_view major = std::string_view(version.c_str()).substr(0, 2);
    return type.is(numpy.attr("ndarray")) && (major == "1." || major == "2.");
  }

  bool isWritable() const {
    constexpr unsigned kWritable = 0x400;
    // The results of `broadcast_arrays` have both.
    constexpr unsigned kWarnsOnWrite = 1U << 31;
    return (flags & (kWritable | kWarnsOnWrite)) == kWritable;
  }

  PyObject head;
  char *data;
  int rank;
  const int64_t *shape;
  /// In bytes.
  const int64_t *strides;
  PyObject *base;
  const NumPyType *dtype;
  unsigned flags;
};

} // namespace tilepy

#endif
