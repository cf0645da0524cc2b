#include "Shared.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace mlir::tile::cpu {

Expr conceal(VectorEmitter &e, const Expr &number) {
  return e.make<arith::AddIOp>(e.get(number), e.get(0));
}

void callShared(VectorEmitter &e, const Twine &purpose, ArrayRef<View> views,
                ArrayRef<Expr> numbers, SharedBody body) {
  SmallVector<View> innerViews(views);
  SmallVector<Expr> innerNumbers(numbers);
  SmallVector<Value> arguments;
  SmallVector<Value *> bases;
  SmallVector<Expr *> terms(llvm::make_pointer_range(innerNumbers));
  std::string form = purpose.str();
  llvm::raw_string_ostream os(form);
  for (View &view : innerViews) {
    assert(!view.clip);
    view = view.settle(e);
    view.streams = {};
    os << ';' << static_cast<int>(view.kind) << view.adds << view.element << ' '
       << view.getRank() << ' ';
    llvm::interleaveComma(view.shape, os);
    if (view.base) {
      arguments.push_back(view.base);
      bases.push_back(&view.base);
    }
    terms.push_back(&view.offset);
    llvm::append_range(terms, llvm::make_pointer_range(view.strides));
  }
  SmallVector<Expr *> passed;
  for (Expr *term : terms) {
    if (std::optional<int64_t> known = term->getConstant()) {
      os << ';' << *known;
      *term = *known;
    } else {
      os << ';' << term->getType();
      arguments.push_back(**term);
      passed.push_back(term);
    }
  }

  Operation *caller = e.getEntryBlock().getParentOp();
  std::string name = "tile.shared." + llvm::utohexstr(llvm::xxh3_64bits(form));
  auto function = cast_if_present<func::FuncOp>(
      SymbolTable::lookupSymbolIn(caller->getParentOp(), name));
  if (!function) {
    OpBuilder builder(caller);
    function = func::FuncOp::create(
        builder, e.getLoc(), name,
        builder.getFunctionType(ValueRange(arguments).getTypes(), {}));
    function.setPrivate();
    function->setAttr("llvm.linkage", caller->getAttr("llvm.linkage"));
    VectorEmitter inner(e.getLoc(), function.addEntryBlock(), e.target, {});
    const auto *argument = function.args_begin();
    for (Value *base : bases)
      *base = *argument++;
    for (Expr *term : passed)
      *term = inner(*argument++);
    body(inner, innerViews, innerNumbers);
    func::ReturnOp::create(inner);
  }
  func::CallOp::create(e, function, arguments);
}

} // namespace mlir::tile::cpu
