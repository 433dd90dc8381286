"""Lowers each function of `normcli.jit.intrinsics` to LLVM IR, for use in kernels."""

from collections.abc import Callable, Sequence
from functools import partial

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, type_callable

from normcli.jit import intrinsics
from normcli.jit.abi import CHECK_BOUNDS

INT8, INT32, INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
OFFSETS = types.Array(types.int32, 1, "C")
INTS = types.Array(types.int64, 1, "C")
BYTES = types.Array(types.uint8, 1, "C")

type ArrayStruct = cgutils.Structure  # an array argument, with the fields `data` and `nitems`
type EmitFunction = Callable[..., ir.Value | None]  # takes an `_Emitter`, then the arguments


def _register_intrinsic(
    function: Callable[..., object], signature: Signature
) -> Callable[[EmitFunction], None]:
    """Return a decorator that registers an `EmitFunction` as the lowering of `function`."""

    def register_emitter(emit_ir: EmitFunction) -> None:
        def infer_signature(
            a: object,
            b: object = None,
            c: object = None,
            d: object = None,
            e: object = None,
            f: object = None,
        ) -> Signature | None:
            # An intrinsic may be overloaded for several array types, as `prefetch` is.
            is_other_overload = isinstance(a, types.Array) and a != signature.args[0]
            return None if is_other_overload else signature

        def lower_call(
            context: BaseContext,
            builder: ir.IRBuilder,
            _signature: Signature,
            values: Sequence[ir.Value],
        ) -> ir.Value:
            arguments = [
                context.make_array(numba_type)(context, builder, value)
                if isinstance(numba_type, types.Array)
                else value
                for numba_type, value in zip(signature.args, values, strict=True)
            ]
            result = emit_ir(_Emitter(context, builder), *arguments)
            return context.get_dummy_value() if signature.return_type == types.none else result

        type_callable(function)(lambda _context: infer_signature)
        lower_builtin(function, *signature.args)(lower_call)

    return register_emitter


class _Emitter:
    def __init__(self, context: BaseContext, builder: ir.IRBuilder) -> None:
        self.context, self.builder = context, builder

    def get_pointer(
        self,
        data: ArrayStruct,
        offset: ir.Value,
        pointee_type: ir.Type,
        size: int,
        padding: int = 0,
    ) -> ir.Value:
        """Emit a pointer to `size` elements at `offset`, which may be as low as `-padding`."""
        if CHECK_BOUNDS:
            for index in (
                self.builder.add(offset, INT64(padding)),
                self.builder.add(offset, INT64(size - 1 + padding)),
            ):
                cgutils.do_boundscheck(
                    self.context, self.builder, index, self.builder.add(data.nitems, INT64(padding))
                )
        return self.builder.bitcast(
            self.builder.gep(data.data, [offset]), pointee_type.as_pointer()
        )

    def load_vector(
        self,
        data: ArrayStruct,
        offset: ir.Value,
        size: int,
        padding: int = 0,
        lane_type: ir.Type = INT8,
    ) -> ir.Value:
        vector_type = ir.VectorType(lane_type, size)
        return self.builder.load(
            self.get_pointer(data, offset, vector_type, size, padding), align=1
        )

    def splat_value(self, value: ir.Value, count: int) -> ir.Value:
        one_lane = self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT64(0))
        return self.builder.shuffle_vector(one_lane, one_lane, ir.VectorType(INT32, count)(None))


def _splat_like(template: ir.Value, number: int) -> ir.Value:
    """Return a constant vector of the type of `template`, with `number` in every lane."""
    return template.type([number] * template.type.count)


@_register_intrinsic(intrinsics.match_bytes, types.uint64(BYTES, types.int64, types.uint8))
def _emit_match_bytes(
    emitter: _Emitter, data: ArrayStruct, offset: ir.Value, byte: ir.Value
) -> ir.Value:
    equal = emitter.builder.icmp_unsigned(
        "==", emitter.load_vector(data, offset, 64), emitter.splat_value(byte, 64)
    )
    return emitter.builder.bitcast(equal, INT64)


@_register_intrinsic(intrinsics.match_bytes_32, types.uint64(BYTES, types.int64, types.uint8))
def _emit_match_bytes_32(
    emitter: _Emitter, data: ArrayStruct, offset: ir.Value, byte: ir.Value
) -> ir.Value:
    lanes = emitter.load_vector(data, offset, 32, intrinsics.PADDING_BYTES)
    equal = emitter.builder.icmp_unsigned("==", lanes, emitter.splat_value(byte, 32))
    return emitter.builder.zext(emitter.builder.bitcast(equal, INT32), INT64)


@_register_intrinsic(intrinsics.match_non_ascii, types.uint64(BYTES, types.int64))
def _emit_match_non_ascii(emitter: _Emitter, data: ArrayStruct, offset: ir.Value) -> ir.Value:
    lanes = emitter.load_vector(data, offset, 64)
    return emitter.builder.bitcast(
        emitter.builder.icmp_signed("<", lanes, _splat_like(lanes, 0)), INT64
    )


@_register_intrinsic(intrinsics.match_non_digits, types.uint64(BYTES, types.int64))
def _emit_match_non_digits(emitter: _Emitter, data: ArrayStruct, offset: ir.Value) -> ir.Value:
    lanes = emitter.load_vector(data, offset, 32, intrinsics.PADDING_BYTES)
    non_digits = emitter.builder.icmp_unsigned(
        ">", emitter.builder.sub(lanes, _splat_like(lanes, ord("0"))), _splat_like(lanes, 9)
    )
    return emitter.builder.zext(emitter.builder.bitcast(non_digits, INT32), INT64)


@_register_intrinsic(
    intrinsics.parse_digits_before, types.boolean(BYTES, *[types.int64] * 3, INTS, types.int64)
)
def _emit_parse_digits_before(
    emitter: _Emitter,
    data: ArrayStruct,
    end: ir.Value,
    length: ir.Value,
    fraction_length: ir.Value,
    out: ArrayStruct,
    out_index: ir.Value,
) -> ir.Value:
    builder = emitter.builder
    integer_part, fraction = (
        emitter.load_vector(data, builder.sub(end, INT64(n)), 32, intrinsics.PADDING_BYTES)
        for n in (33, 32)
    )
    # Loading a mask from a sliding window is faster than computing one.
    window = cgutils.global_constant(
        builder.module, "window", ir.ArrayType(INT8, 65)([0] * 33 + [-1] * 32)
    )

    def load_suffix_mask(length_plus_one: ir.Value) -> ir.Value:
        start = builder.bitcast(
            builder.gep(window, [INT64(0), length_plus_one]), integer_part.type.as_pointer()
        )
        return builder.icmp_signed("<", builder.load(start, align=1), _splat_like(integer_part, 0))

    lanes = builder.select(
        load_suffix_mask(length), integer_part, _splat_like(integer_part, ord("0"))
    )
    lanes = builder.select(
        load_suffix_mask(builder.add(fraction_length, INT64(1))), fraction, lanes
    )
    lanes = builder.sub(lanes, _splat_like(lanes, ord("0")))
    non_digits = builder.bitcast(builder.icmp_unsigned(">", lanes, _splat_like(lanes, 9)), INT32)
    # Pairwise multiply-add: adjacent lanes merge into one of twice the width, up to eight digits.
    for base, bits in ((10, 16), (100, 32)):
        pairs = builder.bitcast(lanes, ir.VectorType(ir.IntType(bits), lanes.type.count // 2))
        joined = builder.mul(pairs, _splat_like(pairs, base << bits // 2 | 1))
        lanes = builder.lshr(joined, _splat_like(pairs, bits // 2))
    pairs = builder.bitcast(lanes, ir.VectorType(INT64, 4))
    high_groups = builder.mul(
        builder.and_(pairs, _splat_like(pairs, 0xFFFFFFFF)), _splat_like(pairs, 10_000)
    )
    digit_groups = builder.add(high_groups, builder.lshr(pairs, _splat_like(pairs, 32)))
    builder.store(digit_groups, emitter.get_pointer(out, out_index, digit_groups.type, 4), align=8)
    return builder.icmp_unsigned("==", non_digits, INT32(0))


@_register_intrinsic(
    intrinsics.write_ascii_digits, types.none(BYTES, types.int64, OFFSETS, types.int64)
)
def _emit_write_ascii_digits(
    emitter: _Emitter,
    text: ArrayStruct,
    write_offset: ir.Value,
    numbers: ArrayStruct,
    start: ir.Value,
) -> None:
    builder, lanes = emitter.builder, emitter.load_vector(numbers, start, 8, lane_type=INT32)
    # Split each lane in two, by 10^4, 100 and 10. Each division is a reciprocal multiplication.
    lanes = builder.zext(lanes, ir.VectorType(INT64, 8))
    high = builder.lshr(builder.mul(lanes, _splat_like(lanes, 109_951_163)), _splat_like(lanes, 40))
    low = builder.sub(lanes, builder.mul(high, _splat_like(lanes, 10_000)))
    int16_vector, int32_vector = ir.VectorType(ir.IntType(16), 32), ir.VectorType(INT32, 16)
    lanes = builder.bitcast(builder.or_(high, builder.shl(low, _splat_like(low, 32))), int16_vector)

    def multiply_high(values: ir.Value, factor: int) -> ir.Value:
        """Multiply each 16-bit lane by `factor` / 2^16, rounding down."""
        wide = builder.zext(values, ir.VectorType(INT32, 32))
        product = builder.mul(wide, _splat_like(wide, factor))
        return builder.trunc(builder.lshr(product, _splat_like(wide, 16)), int16_vector)

    high = builder.lshr(multiply_high(lanes, 5243), _splat_like(lanes, 3))
    low = builder.bitcast(
        builder.sub(lanes, builder.mul(high, _splat_like(lanes, 100))), int32_vector
    )
    lanes = builder.or_(high, builder.bitcast(builder.shl(low, _splat_like(low, 16)), int16_vector))
    tens = builder.mul(multiply_high(lanes, 6554), _splat_like(lanes, 10 * 256 - 1))
    lanes = builder.sub(builder.shl(lanes, _splat_like(lanes, 8)), tens)
    builder.store(
        builder.or_(lanes, _splat_like(lanes, 0x3030)),
        emitter.get_pointer(text, write_offset, int16_vector, 64),
        align=1,
    )


@_register_intrinsic(intrinsics.load_uint64, types.uint64(BYTES, types.int64))
def _emit_load_uint64(emitter: _Emitter, data: ArrayStruct, offset: ir.Value) -> ir.Value:
    return emitter.builder.load(
        emitter.get_pointer(data, offset, INT64, 8, intrinsics.PADDING_BYTES), align=1
    )


@_register_intrinsic(intrinsics.store_uint64, types.none(BYTES, types.int64, types.uint64))
def _emit_store_uint64(
    emitter: _Emitter, data: ArrayStruct, offset: ir.Value, word: ir.Value
) -> None:
    emitter.builder.store(word, emitter.get_pointer(data, offset, INT64, 8), align=1)


def _emit_copy(
    size: int,
    emitter: _Emitter,
    target: ArrayStruct,
    target_offset: ir.Value,
    source: ArrayStruct,
    source_offset: ir.Value,
) -> None:
    lanes = emitter.load_vector(source, source_offset, size)
    emitter.builder.store(
        lanes, emitter.get_pointer(target, target_offset, lanes.type, size), align=1
    )


_COPY_SIGNATURE = types.none(BYTES, types.int64, BYTES, types.int64)
_register_intrinsic(intrinsics.copy_16_bytes, _COPY_SIGNATURE)(partial(_emit_copy, 16))
_register_intrinsic(intrinsics.copy_32_bytes, _COPY_SIGNATURE)(partial(_emit_copy, 32))


def _emit_prefetch(emitter: _Emitter, array: ArrayStruct, index: ir.Value) -> None:
    address = emitter.builder.bitcast(emitter.builder.gep(array.data, [index]), INT8.as_pointer())
    function_type = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(
        emitter.builder.module, function_type, "llvm.prefetch.p0"
    )
    # The flags select a read, the highest temporal locality, and the data cache.
    emitter.builder.call(function, [address, INT32(0), INT32(3), INT32(1)])


for _array_type in (BYTES, INTS, types.Array(types.float64, 2, "C")):
    _register_intrinsic(intrinsics.prefetch, types.none(_array_type, types.int64))(_emit_prefetch)


@_register_intrinsic(intrinsics.unlikely, types.boolean(types.boolean))
def _emit_unlikely(emitter: _Emitter, condition: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(condition.type, [condition.type] * 2)
    expect = cgutils.get_or_insert_function(emitter.builder.module, function_type, "llvm.expect.i1")
    return emitter.builder.call(expect, [condition, cgutils.false_bit])


_BIT_COUNT_SIGNATURE = types.int64(types.uint64)
_ZERO_IS_DEFINED = cgutils.false_bit
_register_intrinsic(intrinsics.count_trailing_zeros, _BIT_COUNT_SIGNATURE)(
    lambda emitter, word: emitter.builder.cttz(word, _ZERO_IS_DEFINED)
)
_register_intrinsic(intrinsics.count_leading_zeros, _BIT_COUNT_SIGNATURE)(
    lambda emitter, word: emitter.builder.ctlz(word, _ZERO_IS_DEFINED)
)
_register_intrinsic(intrinsics.to_signed, _BIT_COUNT_SIGNATURE)(lambda emitter, word: word)
_register_intrinsic(intrinsics.popcount, _BIT_COUNT_SIGNATURE)(
    lambda emitter, word: emitter.builder.ctpop(word)
)
_register_intrinsic(intrinsics.float_to_bits, types.int64(types.float64))(
    lambda emitter, x: emitter.builder.bitcast(x, INT64)
)
_register_intrinsic(intrinsics.bits_to_float, types.float64(types.int64))(
    lambda emitter, bits: emitter.builder.bitcast(bits, ir.DoubleType())
)
_register_intrinsic(intrinsics.fma, types.float64(types.float64, types.float64, types.float64))(
    lambda emitter, a, b, c: emitter.builder.fma(a, b, c)
)
_register_intrinsic(intrinsics.add_reassociative, types.float64(types.float64, types.float64))(
    lambda emitter, total, term: emitter.builder.fadd(total, term, flags=("reassoc", "nsz"))
)
