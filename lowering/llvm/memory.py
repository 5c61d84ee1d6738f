"""Loads and stores of about one register, each by the best means that the chip has."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fusec.dialects.kernel import CACHE_LINE
from fusec.dtypes import DType
from fusec.lowering.llvm import syntax
from fusec.lowering.llvm.casts import cast
from fusec.lowering.llvm.primitives import all_lanes, fenced, from_lanes, lane, shuffle, splat
from fusec.lowering.llvm.writer import Function, Value, Values

_WIDEST_SHUFFLED_STRIDE = 4


@dataclass(frozen=True)
class Pointer:
    function: Function
    name: str
    dtype: DType

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, offset: Value | int) -> Pointer:
        if isinstance(offset, int):
            offset = self.function.constant(offset, DType.I64)
        return self if offset.number == 0 else self._at(self.addresses(offset))

    def addresses(self, offsets: Value) -> str:
        """Not `inbounds`: a prefetch or a masked lane may point anywhere."""
        return f"getelementptr {syntax.type_text(self.dtype)}, {self}, {offsets}"

    def unless(self, condition: Value, other: str) -> Pointer:
        """This pointer where the condition holds, and else the other."""
        return self._at(f"select {condition}, {self}, ptr {other}")

    def read(self, width: int = 1) -> Value:
        load = f"load {syntax.type_text(self.dtype, width)}, {self}, align {self.dtype.bytes}"
        return self.function.compute(load, self.dtype, width)

    def write(self, value: Value) -> Values:
        self.function.do(f"store {value}, {self}, align {self.dtype.bytes}")
        return ()

    def prefetch(self) -> None:
        self.function.do(f"call void @llvm.prefetch({self}, i32 0, i32 2, i32 1)")

    def stream(self, value: Value) -> None:
        """Past the caches. The address is a multiple of the value's size."""
        size = min(value.width * self.dtype.bytes, CACHE_LINE)
        self.function.do(f"store {value}, {self}, align {size}, !nontemporal !{{i32 1}}")

    def misalignment(self) -> Value:
        address = self.function.compute(f"ptrtoint {self} to i64", DType.I64)
        return (address & CACHE_LINE - 1) >> self.dtype.bytes.bit_length() - 1

    def _at(self, instruction: str) -> Pointer:
        return Pointer(self.function, self.function.assign(instruction), self.dtype)


def finish_streams(function: Function) -> None:
    """x86 orders streamed stores only by this fence. Elsewhere the pool's release covers them."""
    if function.chip.is_x86:
        function.do("call void @llvm.x86.sse.sfence()")


@dataclass(frozen=True)
class Access:
    """Lane `i` is at `base + i * stride`, or at `base + offsets[i]` if there are offsets."""

    base: Pointer
    width: int
    stride: Value
    offsets: Value | None
    mask: Value | None

    def load(self, dtype: DType) -> Value:
        step = self._constant_stride
        if step == 0 and self.mask is None:
            loaded = splat(self.base.read(), self.width)
        elif step and self._is_dense(step):
            loaded = self._load_span(step)
        elif self.offsets is not None and self._has_scatter:
            loaded = self._masked_load("gather", self._pointer_vector(self.offsets))
        else:
            loaded = self._load_lanes()
        return cast(loaded, dtype)

    def store(self, value: Value) -> None:
        value = cast(value, self.base.dtype)
        step = self._constant_stride
        if step == 1:
            self._store_contiguous(value)
        elif step == -1:
            backwards = range(self.width)[::-1]
            span = self._contiguous(1 - self.width, list(backwards))
            span._store_contiguous(shuffle(value, backwards))
        elif self.offsets is not None and self._has_scatter:
            self._masked_store("scatter", value, self._pointer_vector(self.offsets))
        else:
            self._store_lanes(value)

    # What the access and the chip allow

    @property
    def _function(self) -> Function:
        return self.base.function

    @property
    def _constant_stride(self) -> int | None:
        if self.offsets is not None or self.width == 1 or self.stride.number is None:
            return None
        return int(self.stride.number)

    def _is_dense(self, step: int) -> bool:
        """Whether whole vectors from the first lane to the last beat a load for each lane."""
        whole = self.mask is None or self._has_masked_moves
        return abs(step) == 1 or (
            whole and abs(step) <= min(_WIDEST_SHUFFLED_STRIDE, self.width // 2)
        )

    @property
    def _has_mask_registers(self) -> bool:
        return "avx512bw" in self._function.chip.features

    @property
    def _has_masked_moves(self) -> bool:
        words = self.base.dtype.bytes >= 4 and "avx2" in self._function.chip.features
        return words or self._has_mask_registers

    @property
    def _has_scatter(self) -> bool:
        """AVX2's gather is no faster than a load for each lane."""
        return self._has_mask_registers and self.base.dtype.bytes >= 4 and self.width >= 4

    # Whole vectors

    def _contiguous(self, start: int, owners: list[int | None]) -> Access:
        """The elements from `start` on, each masked as the lane that owns it."""
        mask = self.mask
        if mask is not None:
            positions = [self.width if owner is None else owner for owner in owners]
            mask = shuffle(mask, positions, mask.like(False))
        return replace(self, base=self.base + start, stride=self.stride.like(1), mask=mask)

    def _load_span(self, step: int) -> Value:
        """Loads vectors that cover the lanes, and picks the lanes out."""
        width = self.width
        owner = {position * step: position for position in range(width)}
        low, last = min(owner), max(owner) + 1 - width
        result = None
        # The last vector overlaps the one before it, so that it ends with the last lane.
        for start in (*range(low, last, width), last):
            covered = range(start, start + width)
            part = self._contiguous(start, [owner.get(each) for each in covered])._load_contiguous()
            if result is None:
                result = shuffle(part, [each - start if each in covered else 0 for each in owner])
            else:
                picks = [width + each - start if each in covered else owner[each] for each in owner]
                result = shuffle(result, picks, part)
        assert result is not None
        return result

    def _load_contiguous(self) -> Value:
        if self.mask is None:
            return self.base.read(self.width)
        if self._has_masked_moves:
            loaded = self._masked_load("load", self._aligned("ptr", self.base.name))
            # LLVM 22 folds the load into a reader that has the same mask register, and may then
            # split it off again without the mask, so that it passes the end of the tensor.
            return fenced(loaded) if self._has_mask_registers else loaded
        (loaded,) = self._function.branch(
            all_lanes(self.mask), lambda: [self.base.read(self.width)], lambda: [self._load_lanes()]
        )
        return loaded

    def _store_contiguous(self, value: Value) -> None:
        def partly() -> Values:
            if self._has_masked_moves:
                return self._masked_store("store", value, self._aligned("ptr", self.base.name))
            return self._store_lanes(value)

        if self.mask is None:
            self.base.write(value)
        elif self._has_mask_registers:
            partly()
        else:
            # Worth a branch on AVX2 too: a masked store takes AMD's chips over ten cycles.
            self._function.branch(all_lanes(self.mask), lambda: self.base.write(value), partly)

    def _masked_load(self, kind: str, address: str) -> Value:
        zero = self._function.constant(0, self.base.dtype, self.width)
        return zero.derive(
            f"call {zero.type} @llvm.masked.{kind}({address}, {self._lanes}, {zero})"
        )

    def _masked_store(self, kind: str, value: Value, address: str) -> Values:
        self._function.do(f"call void @llvm.masked.{kind}({value}, {address}, {self._lanes})")
        return ()

    @property
    def _lanes(self) -> Value:
        everything = self._function.constant(True, DType.BOOL, self.width)
        return everything if self.mask is None else self.mask

    def _pointer_vector(self, offsets: Value) -> str:
        addresses = self._function.assign(self.base.addresses(offsets))
        return self._aligned(syntax.vector_of("ptr", self.width), addresses)

    def _aligned(self, type: str, name: str) -> str:
        return f"{type} align {self.base.dtype.bytes} {name}"

    # Lane by lane. A masked lane is sent to a harmless address, which takes no branch.

    def _load_lanes(self) -> Value:
        zero = "" if self.mask is None else self._function.module.table("zero", bytes(8))
        return from_lanes([self._lane(position, zero).read() for position in range(self.width)])

    def _store_lanes(self, value: Value) -> Values:
        discard = "" if self.mask is None else self._function.stack_slot("discard")
        for position in range(self.width):
            self._lane(position, discard).write(lane(value, position))
        return ()

    def _lane(self, position: int, harmless: str) -> Pointer:
        if self.offsets is not None:
            pointer = self.base + lane(self.offsets, position)
        else:
            pointer = self.base + scaled(self.stride, position)
        return pointer if self.mask is None else pointer.unless(lane(self.mask, position), harmless)


def scaled(index: Value, factor: int) -> Value:
    """The product, as a constant if it is one."""
    if index.number is None and factor != 0:
        return index if factor == 1 else index * factor
    return index.like((index.number or 0) * factor)
