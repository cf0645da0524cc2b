#include "Arguments.h"

#include "NumPy.h"

#include <nanobind/stl/complex.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <map>

namespace tilepy {

// The parts of DLPack 1.3 that TileArray does not cover.

struct Version {
  uint32_t major;
  uint32_t minor;
};

struct VersionedTensor {
  enum Flags : uint8_t { IsReadOnly = 1, IsCopy = 2 };

  Version version;
  void *context;
  void *deleter;
  uint64_t flags;
  TileArray array;
};

struct ExchangeAPI {
  Version version;
  const ExchangeAPI *older;
  void *allocate;
  void *toManaged;
  void *fromManaged;
  /// May be null.
  int (*describe)(void *object, TileArray *array);
  int (*getStream)(int32_t place, int32_t ordinal, void **stream);
};

[[noreturn]] static void refuse(size_t number, const std::string &problem) {
  raise(TileInvalidArgument,
        "argument " + std::to_string(number) + ": " + problem);
}

/// Python's objects are leaked here, since they would outlive the interpreter.
static nb::handle intern(const char *name) {
  return PyUnicode_InternFromString(name);
}

namespace {
struct Library {
  const ExchangeAPI *api = nullptr;
  bool isTorch = false;
  bool isNumPy = false;
};
} // namespace

static const Library &findLibrary(nb::handle type) {
  static std::map<PyObject *, Library> known;
  if (auto found = known.find(type.ptr()); found != known.end())
    return found->second;
  nb::object capsule =
      nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const ExchangeAPI *api = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api"))
    api = static_cast<const ExchangeAPI *>(
        PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (api && api->version.major != 1)
    api = api->older;
  Library library{api,
                  nb::hasattr(type, "is_neg") && nb::hasattr(type, "_version"),
                  NumPyArray::describes(type)};
  // No other type may come to have its address.
  return known[type.inc_ref().ptr()] = library;
}

TileArray DeviceArray::describe() const {
  return {
      memory.get(), TileOnGPU,    ordinal, static_cast<int32_t>(shape.size()),
      type,         shape.data(), nullptr, 0};
}

/// The standard `__dlpack__`, with no copy. A GPU's array becomes ready on the
/// default stream.
static nb::object exportCapsule(nb::handle object) {
  static const nb::handle method = intern("__dlpack__");
  static const nb::handle version = nb::make_tuple(1, 0).release();
  static const nb::handle names =
      nb::make_tuple(intern("max_version"), intern("copy")).release();
  PyObject *arguments[] = {object.ptr(), version.ptr(), Py_False};
  if (PyObject *capsule =
          PyObject_VectorcallMethod(method.ptr(), arguments, 1, names.ptr()))
    return nb::steal(capsule);
  // The standard says to ask an older library again, with no keywords.
  if (!PyErr_ExceptionMatches(PyExc_TypeError))
    throw nb::python_error();
  PyErr_Clear();
  return object.attr(method)();
}

/// What PyTorch's `describe` points to lasts only until Python runs again.
void Argument::keepLayout(TileArray &array) {
  if (!array.strides || array.rank > std::ssize(shape))
    return;
  std::copy_n(array.shape, array.rank, shape.begin());
  std::copy_n(array.strides, array.rank, strides.begin());
  array.shape = shape.data();
  array.strides = strides.data();
}

/// Reading NumPy's fields takes a fraction of the time of its `__dlpack__` or
/// its buffers. This gives nothing for an unusual array, which DLPack then
/// takes or refuses.
std::optional<TileArray> Argument::takeFromNumPy(nb::handle object,
                                                 bool writes) {
  const auto &array = *reinterpret_cast<const NumPyArray *>(object.ptr());
  TileType type = array.dtype->getType();
  if (type.bits == 0 || array.rank > std::ssize(shape) ||
      (writes && !array.isWritable()))
    return std::nullopt;
  int shift = std::countr_zero(type.bits / 8U);
  for (int axis = 0; axis < array.rank; ++axis) {
    shape[axis] = array.shape[axis];
    strides[axis] = array.strides[axis] >> shift;
    if (strides[axis] << shift != array.strides[axis])
      return std::nullopt;
  }
  return TileArray{array.data,   TileOnHost,     0, array.rank, type,
                   shape.data(), strides.data(), 0};
}

TileArray Argument::takeArray(nb::handle object, bool writes, size_t number) {
  const Library &library = findLibrary(object.type());
  if (auto own = library.isNumPy ? takeFromNumPy(object, writes) : std::nullopt)
    return *own;
  if (nb::isinstance<DeviceArray>(object))
    return nb::cast<const DeviceArray &>(object).describe();
  api = library.api;
  TileArray array{};
  bool isReadOnly = false;
  try {
    // That call cannot say that an array is read-only, which PyTorch's never
    // are.
    if (library.isTorch && api && api->describe) {
      if (api->describe(object.ptr(), &array) != 0)
        throw nb::python_error();
      keepLayout(array);
    } else if (capsule = exportCapsule(object);
               PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
      const auto &tensor = *static_cast<VersionedTensor *>(
          PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
      if (tensor.version.major != 1)
        refuse(number, "its version of DLPack is not 1");
      array = tensor.array;
      isReadOnly = tensor.flags &
                   (VersionedTensor::IsReadOnly | VersionedTensor::IsCopy);
      api = nullptr;
    } else if (void *old = PyCapsule_GetPointer(capsule.ptr(), "dltensor")) {
      // Before version 1, nothing tells whether an array may be written.
      array = *static_cast<TileArray *>(old);
      isReadOnly = true;
      api = nullptr;
    } else {
      throw nb::python_error();
    }
  } catch (nb::python_error &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    refuse(number, "expected an array that DLPack can share, but this " +
                       std::string(nb::inst_name(object).c_str()) +
                       " is none (" + nb::str(error.value()).c_str() + ")");
  }
  if (writes && isReadOnly)
    refuse(number, "the array is read-only, but the program writes it");
  if (!library.isTorch)
    return array;

  // A view with no storage gives its offset as its address. Asking takes time,
  // and real addresses are high.
  if (auto address = std::bit_cast<int64_t>(array.data);
      address < int64_t{1} << 40 &&
      address == nb::cast<int64_t>(object.attr("storage_offset")()) *
                     (array.type.bits / 8))
    array.data = nullptr;
  static const nb::handle isNegated = intern("is_neg");
  if (object.attr(isNegated)().is(Py_True) ||
      (array.type.code == TileComplex && object.attr("is_conj")().is(Py_True)))
    refuse(number, "its memory does not hold its values; pass "
                   "tensor.resolve_conj().resolve_neg()");
  static const nb::handle noteWrite =
      nb::object(nb::module_::import_("tile_dialect.torch").attr("note_write"))
          .release();
  if (writes && !noteWrite(object).is(Py_True))
    refuse(number, "the program writes it, but it requires a gradient; use "
                   "torch.no_grad(), or tile_dialect.torch.custom_op");
  return array;
}

bool Argument::findStream(const TileArray &array, void *&stream) const {
  if (api && api->getStream(array.place, array.ordinal, &stream) != 0)
    throw nb::python_error();
  return api != nullptr;
}

/// f16 has 11 significant bits, and bf16 8. Both are rounded once.
static uint16_t toHalf(double value, bool isBrain) {
  int digits = isBrain ? 8 : 11;
  int bias = isBrain ? 127 : 15;
  auto infinity = static_cast<double>((2 * bias + 1) << (digits - 1));
  int exponent = std::clamp(std::ilogb(value), 1 - bias, bias + 1);
  double bits =
      std::nearbyint(std::ldexp(std::abs(value), digits - 1 - exponent)) +
      ((exponent + bias - 1) << (digits - 1));
  return std::isnan(value) ? 0x7fff
                           : static_cast<uint16_t>(std::min(bits, infinity)) |
                                 std::signbit(value) << 15;
}

TileArray Argument::takeScalar(nb::handle object, TileType type,
                               size_t number) {
  auto put = [&](auto value) { std::memcpy(scalar, &value, sizeof value); };
  auto expect = [&](bool holds, const char *what) {
    if (holds && !PyErr_Occurred())
      return;
    PyErr_Clear();
    refuse(number, std::string("expected ") + what + ", but got " +
                       nb::repr(object).c_str());
  };
  if (type.code == TileInt || type.code == TileBool) {
    // Integers are signless, so either reading of the bits will do.
    bool isNumPyBool =
        type.code == TileBool && !PyIndex_Check(object.ptr()) &&
        std::strcmp(Py_TYPE(object.ptr())->tp_name, "numpy.bool") == 0;
    nb::object whole = nb::steal(isNumPyBool ? PyNumber_Long(object.ptr())
                                             : PyNumber_Index(object.ptr()));
    expect(whole.is_valid(), "an integer");
    int bits = type.code == TileBool ? 1 : type.bits;
    int overflow = 0;
    int64_t value = PyLong_AsLongLongAndOverflow(whole.ptr(), &overflow);
    if (overflow > 0 && bits == 64)
      value = static_cast<int64_t>(PyLong_AsUnsignedLongLong(whole.ptr()));
    expect(bits == 64 ? overflow >= 0
                      : overflow == 0 && value >> bits <= 0 &&
                            value >> (bits - 1) >= (bits == 1 ? 0 : -1),
           "an integer that its type can hold");
    put(value);
  } else if (type.code == TileComplex) {
    Py_complex value = PyComplex_AsCComplex(object.ptr());
    expect(true, "a number");
    std::complex<double> z(value.real, value.imag);
    type.bits == 64 ? put(std::complex<float>(z)) : put(z);
  } else {
    expect(!PyComplex_Check(object.ptr()), "a real number");
    double value = PyFloat_AsDouble(object.ptr());
    expect(true, "a real number");
    if (type.bits == 16)
      put(toHalf(value, type.code == TileBFloat));
    else
      type.bits == 32 ? put(static_cast<float>(value)) : put(value);
  }
  return {scalar, TileOnHost, 0, 0, type, nullptr, nullptr, 0};
}

nb::object toPython(const void *bytes, TileType type) {
  auto get = [&](auto value) {
    std::memcpy(static_cast<void *>(&value), bytes, sizeof value);
    return value;
  };
  if (type.code == TileBool)
    return nb::bool_(get(uint8_t{}) & 1);
  if (type.code == TileInt) {
    int spare = 64 - type.bits;
    return nb::int_(get(int64_t{}) << spare >> spare);
  }
  if (type.code == TileComplex)
    return type.bits == 64 ? nb::cast(get(std::complex<float>()))
                           : nb::cast(get(std::complex<double>()));
  if (type.code == TileBFloat)
    return nb::float_(std::bit_cast<float>(uint32_t{get(uint16_t{})} << 16));
  if (type.bits == 16)
    return nb::float_(PyFloat_Unpack2(static_cast<const char *>(bytes), 1));
  return nb::float_(type.bits == 32 ? get(0.0F) : get(0.0));
}

} // namespace tilepy
