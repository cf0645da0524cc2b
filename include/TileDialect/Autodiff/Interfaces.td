// The interface through which every op gives its derivative.

include "mlir/IR/OpBase.td"

def DifferentiableOpInterface : OpInterface<"DifferentiableOpInterface"> {
  let cppNamespace = "::mlir::tile";
  let methods = [
    InterfaceMethod<"Emits the code that pulls cotangents back through the op.",
                    "void", "reverse", (ins "::mlir::tile::Reverser &":$reverser)>
  ];
}
