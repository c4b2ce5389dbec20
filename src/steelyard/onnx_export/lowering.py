"""Lowers a JAX function to ONNX, one primitive at a time, so that each policy is written once.

A broadcast leaves its new axes at length 1. Elementwise nodes broadcast implicitly; the operands of
any other primitive are expanded first. Most graphs therefore need no shape arithmetic.

Jaxprs are read through `jax.extend.core`, which has no stability guarantee. This is the only module
that depends on their structure and on the parameters of primitives.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import JaxprEqn, Literal

from steelyard.onnx_export.graph import Graph, Shape, Value, is_static


def convert_to_onnx(
    function: Callable[..., dict[str, jax.Array]], inputs: Mapping[str, tuple[Shape, Any]]
) -> onnx.ModelProto:
    """A model of `function` for any batch size. `inputs` gives each unbatched shape and dtype.

    The function takes its inputs and returns its outputs by name. The model lists the outputs in
    alphabetical order, unless they are an OrderedDict. Raises NotImplementedError for a primitive
    that has no lowering rule.
    """
    (batch,) = jax.export.symbolic_shape("batch")
    specs = [jax.ShapeDtypeStruct((batch, *shape), dtype) for shape, dtype in inputs.values()]
    batched = jax.vmap(lambda *arrays: function(**dict(zip(inputs, arrays, strict=True))))
    with jax.disable_jit():  # Inlines nested calls and unrolls scans.
        traced, outputs = jax.make_jaxpr(batched, return_shape=True)(*specs)
    graph = Graph()
    values = [
        graph.add_input(name, s.shape, s.dtype) for name, s in zip(inputs, specs, strict=True)
    ]
    for name, value in zip(outputs, _lower_jaxpr(graph, traced, values), strict=True):
        graph.add_output(name, graph.expand(value, outputs[name].shape), outputs[name].dtype)
    return graph.build_model()


def _lower_jaxpr(graph: Graph, traced: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr = traced.jaxpr
    values_by_var = dict(zip(jaxpr.invars, arguments, strict=True))
    values_by_var.update(zip(jaxpr.constvars, map(graph.add_constant, traced.consts), strict=True))

    def read_atom(atom: Any) -> Value:
        if isinstance(atom, Literal):
            return graph.add_constant(atom.val, _get_dtype(atom))
        return values_by_var[atom]

    for equation in jaxpr.eqns:
        results = _lower_equation(graph, equation, [read_atom(atom) for atom in equation.invars])
        values_by_var.update(zip(equation.outvars, results, strict=True))
    return [read_atom(atom) for atom in jaxpr.outvars]


def _lower_equation(graph: Graph, equation: JaxprEqn, values: list[Value]) -> Sequence[Value]:
    name, params = equation.primitive.name, equation.params
    if name in _CALL_JAXPR_PARAMS:
        return _lower_jaxpr(graph, params[_CALL_JAXPR_PARAMS[name]], values)
    if name in _IDENTITY_PRIMITIVES:
        return values
    if name == "broadcast_in_dim":
        sizes_by_axis = dict(zip(params["broadcast_dimensions"], values[0].shape, strict=False))
        return [
            graph.reshape(values[0], [sizes_by_axis.get(i, 1) for i in range(len(params["shape"]))])
        ]
    if name in _ELEMENTWISE_OPS or name in _ELEMENTWISE_RULES:
        constants = [value.constant for value in values if value.constant is not None]
        if len(constants) == len(values):
            return _fold_constants(graph, equation, np.broadcast_arrays(*constants))
        if name in _ELEMENTWISE_OPS:
            return [graph.add_elementwise(_ELEMENTWISE_OPS[name], *values)]
        return [_ELEMENTWISE_RULES[name](graph, equation, *values)]
    pairs = zip(values, equation.invars, strict=True)
    values = [graph.expand(value, _get_shape(atom)) for value, atom in pairs]
    if all(v.constant is not None for v in values) and is_static(_get_shape(equation.outvars[0])):
        return _fold_constants(graph, equation, [value.constant for value in values])
    if name not in _LOWERING_RULES:
        raise NotImplementedError(name)
    results = _LOWERING_RULES[name](graph, equation, *values)
    return results if equation.primitive.multiple_results else [results]


def _fold_constants(graph: Graph, equation: JaxprEqn, constants: Sequence[Any]) -> list[Value]:
    results = equation.primitive.bind(*constants, **equation.params)
    return [graph.add_constant(result) for result in jax.tree.leaves(results)]


def _get_shape(atom: Any) -> Shape:
    return atom.aval.shape


def _get_result_shape(equation: JaxprEqn) -> Shape:
    return _get_shape(equation.outvars[0])


def _get_dtype(atom: Any) -> Any:
    return atom.aval.dtype


def _get_result_dtype(equation: JaxprEqn) -> Any:
    return _get_dtype(equation.outvars[0])


def _lower_rsqrt(graph: Graph, equation: JaxprEqn, value: Value) -> Value:
    # Unlike Reciprocal, onnxruntime fuses this with a following Mul.
    return graph.add_elementwise(
        "Div", graph.add_constant(1, np.float32), graph.add_elementwise("Sqrt", value)
    )


def _lower_max(graph: Graph, equation: JaxprEqn, left: Value, right: Value) -> Value:
    if _get_result_dtype(equation) == np.float32 and not right.shape and right.constant == 0:
        return graph.add_elementwise("Relu", left)
    return graph.add_elementwise("Max", left, right)


def _lower_integer_pow(graph: Graph, equation: JaxprEqn, value: Value) -> Value:
    exponent = equation.params.get("y", 2)
    if exponent == 2:
        return graph.add_elementwise("Mul", value, value)
    return graph.add_elementwise("Pow", value, graph.add_constant(exponent, np.float32))


def _lower_select(
    graph: Graph, equation: JaxprEqn, condition: Value, if_false: Value, if_true: Value
) -> Value:
    if _get_result_dtype(equation) != np.bool_:
        return graph.add_elementwise("Where", condition, if_true, if_false)
    # onnxruntime has no Where for booleans.
    selected = graph.add_elementwise(
        "Where", condition, graph.cast(if_true, np.uint8), graph.cast(if_false, np.uint8)
    )
    return graph.cast(selected, np.bool_)


def _lower_clamp(graph: Graph, equation: JaxprEqn, low: Value, value: Value, high: Value) -> Value:
    return graph.add_elementwise("Min", graph.add_elementwise("Max", value, low), high)


def _lower_round(graph: Graph, equation: JaxprEqn, value: Value) -> Value:
    if equation.params["rounding_method"] != jax.lax.RoundingMethod.TO_NEAREST_EVEN:
        raise NotImplementedError("rounding away from zero")
    return graph.add_elementwise("Round", value)


def _lower_rem(graph: Graph, equation: JaxprEqn, value: Value, divisor: Value) -> Value:
    """The remainder with the sign of `value`, as `lax.rem` defines it."""
    if np.issubdtype(_get_result_dtype(equation), np.floating):
        return graph.add_elementwise("Mod", value, divisor, fmod=1)
    # The schema allows fmod=1 only for floats, and fmod=0 takes the sign of the divisor.
    quotient = graph.add_elementwise("Div", value, divisor)
    return graph.add_elementwise("Sub", value, graph.add_elementwise("Mul", quotient, divisor))


def _lower_reduction(op_type: str, graph: Graph, equation: JaxprEqn, value: Value) -> Value:
    is_boolean = _get_result_dtype(equation) == np.bool_
    kept_axes = [axis for axis, size in enumerate(value.shape) if size != 1]
    axes = [index for index, axis in enumerate(kept_axes) if axis in equation.params["axes"]]
    value = graph.reshape(value, [value.shape[axis] for axis in kept_axes])
    inputs = [graph.cast(value, np.int32) if is_boolean else value, graph.add_int64_constant(axes)]
    reduced_shape = tuple(1 if index in axes else size for index, size in enumerate(value.shape))
    result = graph.add_node(op_type, inputs, reduced_shape) if axes else inputs[0]
    result = graph.reshape(result, _get_result_shape(equation))
    return graph.cast(result, np.bool_) if is_boolean else result


def _lower_arg_reduction(op_type: str, graph: Graph, equation: JaxprEqn, value: Value) -> Value:
    (axis,) = equation.params["axes"]
    indices = graph.add_node(op_type, [value], _get_result_shape(equation), axis=axis, keepdims=0)
    return graph.cast(indices, _get_result_dtype(equation))


def _lower_reshape(graph: Graph, equation: JaxprEqn, value: Value) -> Value:
    return graph.reshape(value, _get_result_shape(equation))


def _lower_concatenate(graph: Graph, equation: JaxprEqn, *values: Value) -> Value:
    # Omitting empty operands removes their nodes too; Reshape would read a size of 0 as "copy".
    axis = equation.params["dimension"]
    operands = [value for value in values if value.shape[axis] != 0] or values
    return graph.add_node("Concat", operands, _get_result_shape(equation), axis=axis)


def _lower_stack(graph: Graph, equation: JaxprEqn, *values: Value) -> Value:
    axis, shape = equation.params["axis"], _get_result_shape(equation)
    operands = [graph.reshape(value, (*shape[:axis], 1, *shape[axis + 1 :])) for value in values]
    return graph.add_node("Concat", operands, shape, axis=axis)


def _add_slice(
    graph: Graph, value: Value, starts: Sequence[int], shape: Shape, strides: Sequence[int] = ()
) -> Value:
    axes = [axis for axis, size in enumerate(shape) if size != value.shape[axis]]
    if not axes:
        return value
    strides = strides or [1] * len(shape)
    bounds = [(starts[i], starts[i] + shape[i] * strides[i], i, strides[i]) for i in axes]
    return graph.add_node(
        "Slice", [value, *map(graph.add_int64_constant, zip(*bounds, strict=True))], shape
    )


def _lower_slice(graph: Graph, equation: JaxprEqn, value: Value) -> Value:
    starts, strides = equation.params["start_indices"], equation.params["strides"]
    return _add_slice(graph, value, starts, _get_result_shape(equation), strides)


def _lower_split(graph: Graph, equation: JaxprEqn, value: Value) -> list[Value]:
    axis, starts, parts = equation.params["axis"], [0] * len(value.shape), []
    for shape in map(_get_shape, equation.outvars):
        parts.append(_add_slice(graph, value, starts, shape))
        starts[axis] += shape[axis]
    return parts


def _lower_iota(graph: Graph, equation: JaxprEqn) -> Value:
    shape, axis = equation.params["shape"], equation.params["dimension"]
    if not isinstance(shape[axis], int):
        raise NotImplementedError("iota along the batch axis")
    indices = graph.add_constant(np.arange(shape[axis]), _get_result_dtype(equation))
    return graph.reshape(indices, [size if i == axis else 1 for i, size in enumerate(shape)])


def _lower_dot_general(graph: Graph, equation: JaxprEqn, left: Value, right: Value) -> Value:
    contracting_axes, batch_axes = equation.params["dimension_numbers"]
    matrices = []
    for value, contracting, batched in zip(
        (left, right), contracting_axes, batch_axes, strict=True
    ):
        free = [axis for axis in range(len(value.shape)) if axis not in (*contracting, *batched)]
        sizes = [math.prod(value.shape[axis] for axis in axes) for axes in (free, contracting)]
        transposed = graph.transpose(value, [*batched, *free, *contracting])
        matrices.append(graph.reshape(transposed, [*transposed.shape[: len(batched)], *sizes]))
    # onnxruntime prepacks a constant matrix only if it is the right operand.
    is_swapped = left.constant is not None
    first, second = matrices[::-1] if is_swapped else matrices
    rank = len(first.shape)
    swap_last_axes = [*range(rank - 2), rank - 1, rank - 2]
    shape = (*first.shape[:-1], second.shape[-2])
    result = graph.add_node("MatMul", [first, graph.transpose(second, swap_last_axes)], shape)
    result = graph.transpose(result, swap_last_axes) if is_swapped else result
    return graph.reshape(result, _get_result_shape(equation))


def _to_onnx_pads(padding: Sequence[tuple[int, int]]) -> list[int]:
    return [int(pair[side]) for side in (0, 1) for pair in padding]


def _lower_convolution(graph: Graph, equation: JaxprEqn, image: Value, kernel: Value) -> Value:
    params = equation.params
    if set(params["lhs_dilation"]) != {1} or params["batch_group_count"] != 1:
        raise NotImplementedError("a transposed convolution")
    image_axes, kernel_axes, result_axes = params["dimension_numbers"]
    result = graph.add_node(
        "Conv",
        [graph.transpose(image, image_axes), graph.transpose(kernel, kernel_axes)],
        tuple(_get_result_shape(equation)[axis] for axis in result_axes),
        strides=params["window_strides"],
        pads=_to_onnx_pads(params["padding"]),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return graph.transpose(result, np.argsort(result_axes).tolist())


def _lower_max_pool(graph: Graph, equation: JaxprEqn, image: Value) -> Value:
    window, strides = equation.params["window_dimensions"], equation.params["window_strides"]
    pooled = [axis for axis, size in enumerate(window) if size * strides[axis] > 1]
    order = [axis for axis in range(len(window)) if axis not in pooled] + pooled
    shape = [_get_result_shape(equation)[axis] for axis in order]
    planes = (math.prod(shape[: -len(pooled)]), 1)
    sizes = [image.shape[axis] for axis in pooled]
    result = graph.add_node(
        "MaxPool",
        [graph.reshape(graph.transpose(image, order), (*planes, *sizes))],
        (*planes, *shape[-len(pooled) :]),
        kernel_shape=[window[axis] for axis in pooled],
        strides=[strides[axis] for axis in pooled],
        pads=_to_onnx_pads([equation.params["padding"][axis] for axis in pooled]),
    )
    return graph.transpose(graph.reshape(result, shape), np.argsort(order).tolist())


def _lower_gather(graph: Graph, equation: JaxprEqn, table: Value, indices: Value) -> Value:
    """Supports in-range indices, where each axis is either indexed or not sliced."""
    dimension_numbers, sizes = equation.params["dimension_numbers"], equation.params["slice_sizes"]
    batch_axes = dimension_numbers.operand_batching_dims
    # An unsliced axis always starts at 0, regardless of its index.
    columns = [i for i, axis in enumerate(dimension_numbers.start_index_map) if sizes[axis] == 1]
    indexed = [dimension_numbers.start_index_map[column] for column in columns]
    unsliced_axes = [axis for axis in range(len(sizes)) if axis not in (*batch_axes, *indexed)]
    has_leading_batch = dimension_numbers.start_indices_batching_dims == tuple(
        range(len(batch_axes))
    )
    if not has_leading_batch or any(sizes[axis] != table.shape[axis] for axis in unsliced_axes):
        raise NotImplementedError("a slice with a dynamic start index")
    rows = indices.shape[:-1]
    if len(columns) < indices.shape[-1]:
        shape = (*rows, len(columns))
        indices = graph.add_node(
            "Gather", [indices, graph.add_int64_constant(columns)], shape, axis=-1
        )
    result = graph.add_node(
        "GatherND",
        [
            graph.transpose(table, [*batch_axes, *indexed, *unsliced_axes]),
            graph.cast(indices, np.int64),
        ],
        (*rows, *[sizes[axis] for axis in unsliced_axes]),
        batch_dims=len(batch_axes),
    )
    shape = _get_result_shape(equation)
    order = [i for i in range(len(shape)) if i not in dimension_numbers.offset_dims] + [
        *dimension_numbers.offset_dims
    ]
    result = graph.reshape(result, [shape[axis] for axis in order])
    return graph.transpose(result, np.argsort(order).tolist())


_CALL_JAXPR_PARAMS = {
    "jit": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
_IDENTITY_PRIMITIVES = {"copy", "stop_gradient", "optimization_barrier"}
_ELEMENTWISE_OPS = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "neg", "abs", "sign", "pow")},
    **{name: name.title() for name in ("min", "floor", "ceil", "and", "or", "not")},
    **{name: name.title() for name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "erf")},
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_ELEMENTWISE_RULES: dict[str, Callable[..., Value]] = {
    "ne": lambda graph, _, *values: graph.add_elementwise(
        "Not", graph.add_elementwise("Equal", *values)
    ),
    "rsqrt": _lower_rsqrt,
    "max": _lower_max,
    "square": _lower_integer_pow,
    "integer_pow": _lower_integer_pow,
    "select_n": _lower_select,
    "clamp": _lower_clamp,
    "round": _lower_round,
    "rem": _lower_rem,
    "convert_element_type": lambda graph, equation, value: graph.cast(
        value, _get_result_dtype(equation)
    ),
}
_LOWERING_RULES: dict[str, Callable[..., Any]] = {
    "reduce_sum": partial(_lower_reduction, "ReduceSum"),
    "reduce_max": partial(_lower_reduction, "ReduceMax"),
    "reduce_min": partial(_lower_reduction, "ReduceMin"),
    "reduce_or": partial(_lower_reduction, "ReduceMax"),
    "reduce_and": partial(_lower_reduction, "ReduceMin"),
    "argmax": partial(_lower_arg_reduction, "ArgMax"),
    "argmin": partial(_lower_arg_reduction, "ArgMin"),
    "transpose": lambda graph, equation, x: graph.transpose(x, equation.params["permutation"]),
    "reshape": _lower_reshape,
    "squeeze": _lower_reshape,
    "concatenate": _lower_concatenate,
    "stack": _lower_stack,
    "slice": _lower_slice,
    "split": _lower_split,
    "iota": _lower_iota,
    "gather": _lower_gather,
    "dot_general": _lower_dot_general,
    "conv_general_dilated": _lower_convolution,
    "reduce_window_max": _lower_max_pool,
}
