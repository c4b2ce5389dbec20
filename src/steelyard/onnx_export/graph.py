"""An ONNX graph builder, whose shapes may contain a symbolic batch size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 18
Shape = tuple[Any, ...]


@dataclass(frozen=True)
class Value:
    """A tensor in the graph: either a node's output or a constant."""

    name: str
    shape: Shape
    constant: np.ndarray | None = None


def is_static(shape: Shape) -> bool:
    return all(isinstance(size, int) for size in shape)


def get_element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Builds a graph. Reshapes and transposes of constants, and no-ops, add no node."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._reshape_inputs: dict[str, Value] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def add_input(self, name: str, shape: Shape, dtype: Any) -> Value:
        """A named input, whose first axis is the batch."""
        self._inputs.append(_make_value_info(name, shape, dtype))
        return Value(name, shape)

    def add_output(self, name: str, value: Value, dtype: Any) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(_make_value_info(name, value.shape, dtype))

    def add_constant(self, array: Any, dtype: Any = None) -> Value:
        name = f"constant_{len(self._constants)}"
        self._constants[name] = array = np.asarray(array, dtype)
        return Value(name, array.shape, array)

    def add_int64_constant(self, values: Any) -> Value:
        return self.add_constant(values, np.int64)

    def add_node(
        self, op_type: str, inputs: Sequence[Value], shape: Shape, **attributes: Any
    ) -> Value:
        name = f"{op_type.lower()}_{len(self._nodes)}"
        names = [value.name for value in inputs]
        self._nodes.append(helper.make_node(op_type, names, [name], **attributes))
        return Value(name, tuple(shape))

    def add_elementwise(self, op_type: str, *inputs: Value, **attributes: Any) -> Value:
        shapes = [value.shape for value in inputs if value.shape]
        shape = tuple(next((n for n in sizes if n != 1), 1) for sizes in zip(*shapes, strict=True))
        # The shape is restored afterwards, so that a chain of nodes needs no reshapes: a single
        # array operand is used in its original layout, and several are combined with their unit
        # axes removed.
        if len(shapes) == 1:
            operands = [self._reshape_inputs.get(v.name, v) if v.shape else v for v in inputs]
            layout = max((value.shape for value in operands), key=len)
        else:
            kept_axes = [axis for axis, size in enumerate(shape) if size != 1] or [
                *range(len(shape))
            ]
            operands = [
                self.reshape(value, [value.shape[axis] for axis in kept_axes])
                if value.shape
                else value
                for value in inputs
            ]
            layout = tuple(shape[axis] for axis in kept_axes)
        return self.reshape(self.add_node(op_type, operands, layout, **attributes), shape)

    def cast(self, value: Value, dtype: Any) -> Value:
        return self.add_elementwise("Cast", value, to=get_element_type(dtype))

    def reshape(self, value: Value, shape: Sequence[Any]) -> Value:
        if value.shape != tuple(shape):
            value = self._reshape_inputs.get(value.name, value)
        if value.shape == tuple(shape):
            return value
        if value.constant is not None:
            return self.add_constant(value.constant.reshape(shape))
        sizes = [size if isinstance(size, int) else -1 for size in shape]
        result = self.add_node("Reshape", [value, self.add_int64_constant(sizes)], tuple(shape))
        self._reshape_inputs[result.name] = value
        return result

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        permutation = [int(axis) for axis in permutation]
        if permutation == sorted(permutation):
            return value
        if value.constant is not None:
            return self.add_constant(value.constant.transpose(permutation))
        shape = tuple(value.shape[axis] for axis in permutation)
        return self.add_node("Transpose", [value], shape, perm=permutation)

    def expand(self, value: Value, shape: Shape) -> Value:
        """Repeats axes of length 1 until the value has this shape."""
        if value.shape == shape:
            return value
        if value.constant is not None and is_static(shape):
            return self.add_constant(np.broadcast_to(value.constant, shape))
        pairs = zip(value.shape or (1,) * len(shape), shape, strict=True)
        repeats = [1 if current == requested else requested for current, requested in pairs]
        sizes = self.add_node(
            "Concat", [self.add_dimension_size(n) for n in repeats], (len(shape),), axis=0
        )
        return self.add_node("Expand", [value, sizes], shape)

    def add_dimension_size(self, size: Any) -> Value:
        """A fixed size or the batch size, as a vector of one integer."""
        if isinstance(size, int):
            return self.add_int64_constant([size])
        if str(size) != "batch":
            raise NotImplementedError(f"repeating a value {size} times")
        return self.add_node("Shape", [Value(self._inputs[0].name, ())], (1,), end=1)

    def build_model(self) -> onnx.ModelProto:
        """The model, without the nodes and constants that no output depends on."""
        live_names = {output.name for output in self._outputs}
        nodes = []
        for node in reversed(self._nodes):
            if node.output[0] in live_names:
                live_names.update(node.input)
                nodes.append(node)
        constants = [
            numpy_helper.from_array(array, name)
            for name, array in self._constants.items()
            if name in live_names
        ]
        graph = helper.make_graph(nodes[::-1], "policy", self._inputs, self._outputs, constants)
        # The oldest IR version that supports this opset, so that older runtimes can load the file.
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def _make_value_info(name: str, shape: Shape, dtype: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, get_element_type(dtype), ["batch", *shape[1:]])
