"""The bits that fill a case's memory: a function of the case, the step and the pass alone.

Every slot of every allocation, guards and padding included, has its own number. The position passes spell that
number out, one digit a pass, so a wrong element tells where it came from. The special passes then try the values
that conversions damage, and a conversion's last ones sweep its range. One more pass has runs of zeros and of
equal values. The halves of a complex number count as two slots.
"""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from math import prod, sqrt

import numpy as np

from tensor_conformance._basics.dtypes import Array, DType, ElementType, resized_bits
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._check.conversion_data import Types, alphabet_for, in_a_prime_cycle, specials_for, sweep_for
from tensor_conformance._model.backend import EDITION
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import is_dense, largest_tensor
from tensor_conformance._model.probing import conversions_in, possible_conversions
from tensor_conformance._model.properties import converted_types
from tensor_conformance.ops._arithmetic import Arithmetic
from tensor_conformance.ops._exact import whole_numbers
from tensor_conformance.ops._links import takes_whole_numbers
from tensor_conformance.ops._roles import ANY, POWERS_OF_TWO, SMALL, WHOLE, Role
from tensor_conformance.ops._values import noise
from tensor_conformance.ops.convert import converted

# Cut to a width and made odd, these keep numbers apart while they spread them over all the bits.
_SPREAD = 0x9E3779B97F4A7C15
_STIR = 0xD1B54A32D192ED03
_CHUNK = 1 << 16  # keeps temporaries in the cache, and memory use flat
_ESSENTIAL = 8  # even a one-element case meets this many special values and the full NaNs, or all of a conversion's
_LEAST_SWEPT = 128  # elements; a smaller conversion would need too many passes for the sweep
_LEAST_SPARSE = 128  # elements; fewer have no room for long runs
_ROOM_FOR_BOTH = 1 << 21  # slots, from which on the middle of the last special pass takes the place of the sparse one
_ALONE = 67  # slots from one value to the next among zeros: past a cache line, and at each place in one in turn
_INDEX_BITS = 31
_SMALL = 7  # the largest of the small numbers, which every dtype but the 4-bit float holds
_SCALE_BITS = 2  # of its place, that a power of two spells in one pass
_PASSES_OF_FEW_VALUES = 3  # in one, a misplaced element is the right one too often
_PASSES_OF_A_REDUCTION = 8  # an element that it misses shows only where that is the largest
_BITS_IN_WHOLE_NUMBERS = 14  # in all passes together, by which a misplaced element shows


class _Source:
    """The data of the operands that have one dtype, and that are converted to the same others."""

    def __init__(self, types: Types, elements: int, first_edition: bool, has_open_casts: bool, is_scaled: bool) -> None:
        self.types, self.elements = types, elements  # the second is the most special values that one pass can show
        self.alphabet = alphabet_for(types, is_scaled) if types[1:] else None
        element, self.sweep = types[0], np.empty(0, types[0].raw)
        if self.alphabet:
            self.specials = specials_for(types, first_edition=first_edition)
            if has_open_casts and element.part.has_nan and not all(to.part.has_nan for to in types):
                # No reference can say what a NaN becomes in a dtype that has none.
                is_nan = element.part.is_nan(element.parts(self.specials)).any(axis=-1)
                self.specials = in_a_prime_cycle(self.specials[~is_nan])
            self.digit_bits, self.numbers_a_slot, essential = self.alphabet.bits, 1, len(self.specials)
            if elements >= _LEAST_SWEPT and not first_edition:
                self.sweep = sweep_for(types)
        else:
            full_nans = () if first_edition else element.full_nans
            self.specials = _special_values(element, full_nans)
            self.digit_bits, self.numbers_a_slot = _digit_bits(element.part), element.bits // element.part.bits
            essential = min(_ESSENTIAL + len(full_nans), len(self.specials))
        self.special_passes, self.sweep_passes = self._passes_for(essential), self._passes_for(len(self.sweep))

    def _passes_for(self, values: int) -> int:
        return -(-values // self.elements) if self.elements else 0


_source = lru_cache(maxsize=1024)(_Source)


def _sources_in(case: Case, first_edition: bool) -> dict[str, _Source]:
    """By the name of each operand that holds any data."""
    computes, converted = case.op._computes, converted_types(case)
    conversions = conversions_in if case.op._names_its_operands and not is_dense(case) else possible_conversions
    converted_to = conversions(case._operands, case.dtype) if computes else {}
    names: dict[Types, list[str]] = {}
    read: dict[Types, int] = {}
    for role, spec in case._operands.each():
        if role.is_read and role.values == ANY and not role.is_listed:
            types = case._type_of(spec), *_types_of(case, converted_to.get(role.name)), *converted
            names.setdefault(types, []).append(role.name)
            read[types] = read.get(types, 0) + prod(spec.shape)
    written, sources = sum([prod(spec.shape) for spec in case.outputs]), dict[str, _Source]()
    is_scaled = any(role.values == POWERS_OF_TWO for role in case._roles)
    for types, alike in names.items():
        source = _source(types, min(read[types] or written, written), first_edition, computes, is_scaled)
        sources |= dict.fromkeys(alike, source)
    return sources


def _types_of(case: Case, names: Iterable[str] | None) -> Iterable[ElementType]:
    if not names:
        return ()
    operands = {role.name: spec for role, spec in case._operands.each()}
    return dict.fromkeys(case._type_of(operands[name]) for name in names)


class Data:
    def __init__(self, case: Case, step: int, slots: int, *, edition: int = EDITION, key: int | None = None) -> None:
        self._case, self._key = case, case._digest + step * _STIR if key is None else key
        self.sources = _sources_in(case, edition == 1)
        has_few_values = (case.op._computes or takes_whole_numbers(case.op)) and any(
            r.values in (SMALL, POWERS_OF_TWO) for r in case._roles
        )
        self.position_passes, special_passes, sweep_passes = _PASSES_OF_FEW_VALUES if has_few_values else 1, 0, 0
        self.whole = whole_numbers(case.op, case._type) if takes_whole_numbers(case.op) else range(0)
        if self.whole:
            least = _PASSES_OF_A_REDUCTION if _most_merged(case) > 1 else _PASSES_OF_FEW_VALUES
            self.position_passes = max(least, -(-_BITS_IN_WHOLE_NUMBERS // self.whole_bits))
        is_roomy = False
        for role, spec in case._operands.each() if has_few_values else ():
            if role.values == POWERS_OF_TWO:
                digits = -(-(spec._slots - 1).bit_length() // _SCALE_BITS)
                self.position_passes = max(self.position_passes, digits)
        for source in self.sources.values():
            digits = -(-(slots * source.numbers_a_slot - 1).bit_length() // source.digit_bits)
            self.position_passes = max(self.position_passes, digits)
            special_passes = max(special_passes, source.special_passes)
            sweep_passes = max(sweep_passes, source.sweep_passes)
            is_roomy |= edition > 2 and source.elements >= _LEAST_SPARSE
        self._first_sweep = self.position_passes + special_passes
        self.passes = self._first_sweep + sweep_passes
        self.sparse_pass = self.passes if is_roomy and slots < _ROOM_FOR_BOTH else None
        self.passes += self.sparse_pass is not None
        self._half_sparse_pass = self.passes - 1 if is_roomy and self.sparse_pass is None else None

    @property
    def whole_bits(self) -> int:
        """That one of the whole numbers tells."""
        return len(self.whole).bit_length() - 1

    def of(self, role: Role, element: ElementType, slots: range, number: int) -> Array:
        """For an operand that is not listed, and its guards, in a pass that has no special values."""
        if role.values == POWERS_OF_TWO:
            digits = np.concatenate(list(self._digits(slots, number, _SCALE_BITS))).astype(int)
            return element.bits_of(converted(_powers_of_two(digits, number, element), element))
        if role.values != ANY:
            lots = noise((len(slots),), (self._key + number * _STIR + slots.start) % (1 << _INDEX_BITS))
            if role.values == WHOLE:
                skew = _most_merged(self._case) if number % 2 else 1
                return element.bits_of(converted(_whole(lots, self.whole, skew), element))
            numbers = _small(lots, element, self._case)
            if element.category == "complex":
                numbers = numbers + 1j * _small(lots >> _INDEX_BITS, element, self._case)
            return element.bits_of(converted(numbers, element))
        if (source := self.sources.get(role.name)) and source.alphabet:
            chunks = self._digits(slots, number, source.alphabet.bits)
            return np.concatenate(list(map(source.alphabet.values, chunks)))
        bits = np.empty(len(slots), element.raw)
        self.fill_with_positions(bits, element, slots.start, number)
        return bits

    def fill_with_positions(self, bits: Array, element: ElementType, start: int, number: int) -> None:
        """The digit of pass `number` for each slot from `start` on. Floats are normal numbers with full mantissas."""
        part, width = element.part, _digit_bits(element.part)
        codes, start = bits if part is element else bits.view(part.raw), start * element.bits // part.bits
        chunk = _chunk_of(codes.dtype)
        spare = np.empty_like(codes[:chunk])
        for done in range(0, len(codes), chunk):
            code = self._put_digits(codes[done : done + chunk], start + done, number, width)
            if part.is_float:
                # Makes the exponent's two top bits differ, which rules out zeros, subnormals, infinities and NaNs.
                code += np.bitwise_and(code, _constant(1 << (width - 1), part.raw), spare[: len(code)])
                code += _constant(1 << (width - 2), part.raw)

    def add_runs(self, storage: Array, number: int) -> None:
        """To an input's, if this is the pass for them."""
        if number == self.sparse_pass:
            _make_sparse(storage)
        elif number == self._half_sparse_pass:
            _make_sparse(storage[len(storage) // 4 : -len(storage) // 4])

    def stray_indices(self, slots: range, number: int, reach: int) -> Array:
        """For all round an index tensor. They are in range, since a device may drop an access that is far outside."""
        return np.concatenate([code % max(reach, 1) for code in self._digits(slots, number, _INDEX_BITS)])

    def fill_with_specials(self, bits: Array, source: _Source, start: int, number: int, first: int) -> None:
        """In a cycle, from slot `start` on. A small case starts it at slot `first`, and moves it on with each pass."""
        is_sweep = self._first_sweep <= number < self.passes and len(source.sweep)
        values, first_pass = (source.sweep, self._first_sweep) if is_sweep else (source.specials, self.position_passes)
        turn = self._key if source.elements >= len(values) else (number - first_pass) * source.elements
        shift, period = (turn - first + start) % len(values), rounded_up(_CHUNK, len(values))
        cycles = _cycles(values.tobytes(), values.dtype, bits.dtype)
        for done in range(0, len(bits), period):
            bits[done : done + period] = cycles[shift : shift + min(period, len(bits) - done)]

    def _digits(self, slots: range, number: int, width: int) -> Iterator[Array]:
        """In chunks."""
        word = np.min_scalar_type((1 << width) - 1)  # the narrower, the quicker
        for start in slots[::_CHUNK]:
            yield self._put_digits(np.empty(min(_CHUNK, slots.stop - start), word), start, number, width)

    def _put_digits(self, code: Array, start: int, number: int, width: int) -> Array:
        spread, mask, word = _odd_cut(_SPREAD, width), (1 << width) - 1, code.dtype
        first, shift = start * spread + self._key + number * _STIR**2, width * number
        if not 0 < number < self.position_passes:
            np.add(_multiples(spread, word)[: len(code)], first & mask, code)
        else:  # each slot also gets a multiple of its number's higher digits
            stir, (high, low) = _odd_cut(_STIR, width), divmod(start, 1 << shift)
            if 1 << shift <= _chunk_of(word):
                stairs = _stairs(spread, stir, shift, word)[low : low + len(code)]
                np.add(stairs, (first + high * stir - low * spread) & mask, code)
            else:
                np.add(_multiples(spread, word)[: len(code)], (first + high * stir) & mask, code)
                code[min((1 << shift) - low, len(code)) :] += _constant(stir, word)
        if width < 8 * word.itemsize:
            code &= _constant(mask, word)
        return code


def _chunk_of(word: DType) -> int:
    """Narrow items have longer ones, or Python would take as long as the arithmetic."""
    return _CHUNK * max(4 // word.itemsize, 1)


def _make_sparse(storage: Array) -> None:
    """A run of zeros, some of the data, a run of one value, and then zeros with single values among them."""
    zeros_end, run_start, run_end = (len(storage) * eighths // 8 for eighths in (2, 3, 5))
    single, zero = storage[run_end::_ALONE].copy(), np.zeros((), storage.dtype)
    storage[:zeros_end] = storage[run_end:] = zero
    storage[run_start:run_end] = storage[run_start : run_start + 1].copy()
    storage[run_end::_ALONE] = single


@lru_cache(maxsize=32)
def _cycles(values: bytes, raw: DType, wide: DType) -> Array:
    """Enough of them for a chunk that starts with any value."""
    cycle = resized_bits(np.frombuffer(values, raw), wide)
    return np.tile(cycle, _CHUNK // len(cycle) + 2)


@cache
def _constant(value: int, word: DType) -> Array:
    """numpy takes longer over a Python integer than over all the elements of a small case."""
    return np.array(value, word)


def _small(lots: Array, element: ElementType, case: Case) -> Array:
    """Whole numbers about zero. The longer the dims that may be summed along, the smaller and sparser they are."""
    if element.category == "bool":
        return lots % 2
    if element.category == "integer":  # whose sums are exact even where they wrap
        return np.asarray(lots % (2 * _SMALL + 1) - _SMALL if element.integers.start else lots % (_SMALL + 1))
    longest = max(extent for spec in case._tensors for extent in (1, *spec.shape))
    # A sum along one dim cannot pass the limit. One over all of them stays six standard deviations short of it.
    limit = min(2 << part.mantissa_bits for part in (case._type_of(s).part for s in case._tensors) if part.is_float)
    most = min(limit / max(longest, 6 * sqrt(largest_tensor(case))), _SMALL)
    if most >= 1:
        return np.asarray(lots % (2 * int(most) + 1) - int(most))
    return np.asarray((lots % 2 * 2 - 1) * (lots // 2 % _CHUNK < most / 2 * _CHUNK))


def _whole(lots: Array, numbers: range, skew: int) -> Array:
    """Low ones are the likelier by so much that the largest of `skew` of them is as likely to be any."""
    fractions = lots % (1 << _INDEX_BITS) / (1 << _INDEX_BITS)
    whole = numbers.start + (fractions**skew * len(numbers)).astype(np.int64)
    return np.asarray(whole)


def _most_merged(case: Case) -> int:
    """How many elements its reductions make into one."""
    sizes = [prod(shape) or 1 for shape in case.dataflow.shapes]
    nodes = (node for node in case.dataflow.nodes if isinstance(node.op, Arithmetic))
    return prod(max(sizes[node.inputs[0]] // sizes[node.outputs[0]], 1) for node in nodes)


def _powers_of_two(digits: Array, number: int, element: ElementType) -> Array:
    """A float's are from a quarter to 4, or from a half where it has no quarter, and an integer's from 1 to 4."""
    if element.part.is_float:
        return np.asarray(np.ldexp(1.0, digits - (1 if element.is_packed else 2 - number % 2)))
    return np.asarray(1 << digits % 3)


@cache
def _odd_cut(constant: int, width: int) -> int:
    """Its highest bits, made odd."""
    return constant >> (64 - width) | 1


@cache
def _multiples(factor: int, word: DType) -> Array:
    """A chunk of them, from 0. They wrap round, which leaves the low bits right."""
    multiples: Array = np.arange(_chunk_of(word)).astype(word) * factor
    return multiples


@lru_cache(maxsize=64)
def _stairs(factor: int, rise: int, shift: int, word: DType) -> Array:
    """Two chunks of multiples, which also go up by `rise` after each `1 << shift` of them."""
    numbers = np.arange(2 * _chunk_of(word))
    stairs: Array = numbers.astype(word) * factor + (numbers >> shift).astype(word) * rise
    return stairs


@cache
def _digit_bits(part: ElementType) -> int:
    """A float gives up one bit to stay a normal number."""
    return 1 if part.category == "bool" else part.bits - part.is_float


@cache
def _special_values(element: ElementType, full_nans: tuple[int, ...]) -> Array:
    values = np.stack([element.as_raw(bits) for bits in (*full_nans, *element.specials)])
    return in_a_prime_cycle(values) if full_nans else values
