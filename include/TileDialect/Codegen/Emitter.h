// A builder that lets code generators write arithmetic as C++ expressions.
//
//   Emitter e(op);
//   e.loop(0, rows, 1, [&](Expr row) {
//     Expr first = row * stride + 4;       // arith.muli, arith.addi
//     e.when(first < size, [&] { ... });   // arith.cmpi, scf.if
//   });
//
// Integer arithmetic folds as it is built, and so do branches on constants and
// loops of no trip or one. A generator can therefore be written once for static
// and dynamic sizes. Integers compare as signed, and floats as ordered.

#ifndef TILEDIALECT_CODEGEN_EMITTER_H
#define TILEDIALECT_CODEGEN_EMITTER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

#include <concepts>

namespace mlir::tile {

class Emitter;

/// A scalar, vector or tile of integers or floats, a complex scalar, or a
/// number that takes its type from the other operand. A number on its own is an
/// i64.
class Expr {
public:
  Expr() = default;
  Expr(Emitter &emitter, Value value) : emitter(&emitter), value(value) {}
  Expr(std::integral auto number) : number(static_cast<int64_t>(number)) {}
  Expr(double real) : real(real) {}

  /// The value; a plain number needs `Emitter::get` in place of this.
  Value operator*() const {
    assert(value && "a plain number has no value yet");
    return value;
  }
  Type getType() const { return (**this).getType(); }
  std::optional<int64_t> getConstant() const;
  bool is(int64_t constant) const { return getConstant() == constant; }
  /// Whether the two are known to be equal.
  bool isSameAs(const Expr &other) const;

  friend Expr operator+(const Expr &a, const Expr &b);
  friend Expr operator-(const Expr &a, const Expr &b);
  friend Expr operator*(const Expr &a, const Expr &b);
  friend Expr operator/(const Expr &a, const Expr &b);
  friend Expr operator%(const Expr &a, const Expr &b);
  friend Expr operator&(const Expr &a, const Expr &b);
  friend Expr operator|(const Expr &a, const Expr &b);
  friend Expr operator^(const Expr &a, const Expr &b);
  friend Expr operator<<(const Expr &a, const Expr &b);
  friend Expr operator>>(const Expr &a, const Expr &b);
  friend Expr operator<(const Expr &a, const Expr &b);
  friend Expr operator<=(const Expr &a, const Expr &b);
  friend Expr operator>(const Expr &a, const Expr &b) { return b < a; }
  friend Expr operator>=(const Expr &a, const Expr &b) { return b <= a; }
  friend Expr operator-(const Expr &a);
  friend Expr operator!(const Expr &a) { return a ^ 1; }
  friend Expr equal(const Expr &a, const Expr &b);
  /// `a < b` as unsigned integers.
  friend Expr below(const Expr &a, const Expr &b);
  /// `a < b ? a : b`, so a NaN on either side gives `b`.
  friend Expr min(const Expr &a, const Expr &b);
  /// `a > b ? a : b`, so a NaN on either side gives `b`.
  friend Expr max(const Expr &a, const Expr &b);
  friend Expr select(const Expr &condition, const Expr &a, const Expr &b);
  /// `a * b + c`, rounded once.
  friend Expr fma(const Expr &a, const Expr &b, const Expr &c);

private:
  friend class Emitter;
  friend struct BinaryOperands;

  Emitter *emitter = nullptr;
  Value value;
  std::optional<int64_t> number;
  double real = 0;
};

class Emitter : public ImplicitLocOpBuilder {
public:
  using Values = SmallVector<Value>;

  /// Starts before `op`, which is inside a function.
  explicit Emitter(Operation *op);
  /// Starts at the end of `block`, which is inside a function.
  Emitter(Location loc, Block *block);
  Emitter(const Emitter &) = delete;
  Emitter &operator=(const Emitter &) = delete;

  Expr operator()(Value value) { return {*this, value}; }
  /// The value of `expr`; a plain number is given `type`, by default i64.
  Value get(const Expr &expr, Type type = {});
  Expr constant(Type type, const Expr &number) {
    return {*this, get(number, type)};
  }
  Expr constant(TypedAttr attribute);
  /// Creates an op with one result.
  template <typename Op, typename... Args>
  Expr make(Args &&...args) {
    return {*this, Op::create(*this, std::forward<Args>(args)...)};
  }

  Expr toI64(OpFoldResult index);
  Value toIndex(const Expr &i64);
  /// `value`'s type with another element type.
  static Type withElement(Value value, Type element);
  Expr bitcast(const Expr &value, Type element);
  /// The product of two i64; `fits` becomes false if it overflows.
  Expr multiplyChecked(const Expr &a, const Expr &b, Expr &fits);

  /// How often a loop runs, as an unsigned number. `step` must not be zero.
  Expr countTrips(const Expr &begin, const Expr &end, const Expr &step,
                  bool isUnsigned = false);
  void loop(const Expr &begin, const Expr &end, const Expr &step,
            function_ref<void(Expr)> body);
  /// A loop whose body maps the carried values to their next ones.
  Values loop(const Expr &begin, const Expr &end, const Expr &step,
              ValueRange initial, function_ref<Values(Expr, ValueRange)> body);
  /// A loop that runs `body` for as long as `condition` holds.
  Values loopWhile(ValueRange initial, function_ref<Expr(ValueRange)> condition,
                   function_ref<Values(ValueRange)> body);
  /// One loop for each extent, the last innermost.
  void nest(ArrayRef<int64_t> extents, function_ref<void(ArrayRef<Expr>)> body);
  void when(const Expr &condition, function_ref<void()> then,
            function_ref<void()> otherwise = nullptr);
  Values choose(const Expr &condition, function_ref<Values()> then,
                function_ref<Values()> otherwise);
  /// Ends the launch or call with `message` unless `condition` holds.
  void require(const Expr &condition, const Twine &message);

  /// The address `bytes` past `pointer`.
  Value advance(Value pointer, const Expr &bytes);
  Block &getEntryBlock() { return *entry; }

private:
  /// Constants are made once, at the top of the function.
  Block *entry;
  DenseMap<Attribute, Value> constants;
};

} // namespace mlir::tile

#endif
