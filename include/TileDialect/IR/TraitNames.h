// Lets code that GCC compiles recognise the traits of an MLIR that Clang has
// compiled. MLIR knows a trait by its name, which the two spell differently:
//
//   Clang: mlir::OpTrait::SymbolTable<Empty>
//   GCC:   mlir::OpTrait::SymbolTable<mlir::TypeID::get<...>()::Empty>
//
// Where it is needed, the CMake targets put this file before all others.

#ifndef TILEDIALECT_IR_TRAITNAMES_H
#define TILEDIALECT_IR_TRAITNAMES_H

#include "mlir/Support/TypeID.h"

#include <string>
#include <string_view>

namespace mlir::detail {

template <template <typename> class Trait, typename Empty>
  requires(std::string_view(llvm::getTypeName<Empty>()).ends_with("()::Empty"))
class TypeIDResolver<Trait<Empty>> : public FallbackTypeIDResolver {
public:
  static TypeID resolveTypeID() {
    static TypeID id = [] {
      std::string_view name = llvm::getTypeName<Trait<Empty>>();
      // MLIR keeps the address of the name for good.
      auto *spelling =
          new std::string(name.substr(0, name.find("<mlir::TypeID::get<")));
      return registerImplicitTypeID(spelling->append("<Empty>"));
    }();
    return id;
  }
};

} // namespace mlir::detail

#endif
