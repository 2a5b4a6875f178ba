"""What each trait is called in a sentence. A trait that is not here, such as a plugin's, goes by its own name.

`{side}` is `input`, or `output` for a trait that begins with `output_`, and `{it}` is the same with its article.
`{changed}` is what the op does to a dim.
"""

from tensor_conformance._diagnose.traits.history import PARTS

# What holds where the trait is true, and where it is false.
FACTS = {
    **{
        trait: (f"the call before had the same {part}", f"the call before differed in its {part}")
        for trait, part in PARTS.items()
    },
    "empty": ("a tensor is empty", "no tensor is empty"),
    "plain_copy": ("the op only copies its input in order", "the op does more than copy its input in order"),
    "moves_nothing": ("nothing is moved", "something is moved"),
    "one_element": ("one element is moved", "several elements are moved"),
    "mixed_layouts": ("the layouts differ", "all layouts are the same"),
    "dynamic": ("a tensor is smaller than its allocation", "each tensor fills its allocation"),
    "has_unit_dim": ("the input has an extent of 1", "the input has no extent of 1"),
    "raw_arguments": ("an argument is negative, omitted or out of range", "the arguments are normalised"),
    # Tensors
    "contiguous": ("{it} is contiguous", "{it} is not contiguous"),
    "all_contiguous": ("all tensors are contiguous", "some tensor is not contiguous"),
    "index_contiguous": ("the index tensor is contiguous", "the index tensor is not contiguous"),
    "unit_inner_stride": ("{it}'s last stride is 1", "{it}'s last stride is not 1"),
    "all_unit_inner_stride": ("each tensor's last stride is 1", "some tensor's last stride is not 1"),
    "dims_in_order": ("{it}'s dims are stored in order", "{it}'s dims are stored out of order"),
    "dense": ("{it} has no gaps or overlaps", "{it} has gaps or overlaps"),
    "broadcast": ("{it} is broadcast", "{it} is not broadcast"),
    "overlapping": ("{it} overlaps itself", "{it} does not overlap itself"),
    "tied_strides": ("two of {it}'s strides are equal", "{it}'s strides all differ"),
    "padded_rows": ("{it}'s rows have gaps between them", "{it}'s rows have no gaps between them"),
    "negative_strides": ("{it} has a negative stride", "{it} has no negative stride"),
    "runs_backwards": ("{it} runs backwards along a dim", "{it} runs forwards along each dim"),
    "padded": ("{it}'s storage has padding or gaps", "{it}'s storage has no padding or gaps"),
    "zero_padded": ("{it} is padded with zeros", "{it} is not padded with zeros"),
    "partial_block": ("{it}'s last block is partly filled", "{it} is in whole blocks"),
    "in_larger_allocation": ("{it} is smaller than its allocation", "{it} fills its allocation"),
    "layouts_differ": ("the {side}s differ in their layouts", "the {side}s have one layout"),
    "sharded": ("{it} is sharded", "{it} is not sharded"),
    "square": ("{it}'s last two extents are equal", "{it}'s last two extents are not equal"),
    "wide": ("{it} is wider than it is high", "{it} is not wider than it is high"),
    "tall": ("{it} is higher than it is wide", "{it} is not higher than it is wide"),
    # The output against the input
    "keeps_layout": ("the output has the input's kind of layout", "the kind of layout changes"),
    "keeps_packing": ("the output has the input's variant of layout", "the variant of layout changes"),
    "keeps_packed_dim": ("the innermost dim in storage stays the same", "the innermost dim in storage changes"),
    "keeps_blocks": ("the output has the input's blocks", "the blocks change"),
    "keeps_rank": ("the output has the input's rank", "the rank changes"),
    "keeps_shape": ("the output has the input's shape", "the shape changes"),
    "widths_divide": ("one last extent is a multiple of the other", "neither last extent is a multiple of the other"),
    "keeps_height": ("the second last extent stays the same", "the second last extent changes"),
    "keeps_strides": ("input and output have the same strides", "input and output differ in their strides"),
    "keeps_width": ("the last extent stays the same", "the last extent changes"),
    "keeps_first_extent": ("the first extent stays the same", "the first extent changes"),
    "grows": ("the output is larger than the input", "the output is no larger than the input"),
    "shrinks": ("the output is smaller than the input", "the output is no smaller than the input"),
    "widens": ("the last extent grows", "the last extent does not grow"),
    "adds_dims": ("dims are added", "no dim is added"),
    "restores_shape": ("the chain ends with the shape that it began with", "the chain changes the shape"),
    "narrows": ("the dtype gets narrower", "the dtype gets no narrower"),
    "widens_dtype": ("the dtype gets wider", "the dtype gets no wider"),
    # Dims
    **{
        trait: (f"{dim} is {{changed}}", f"{dim} is not {{changed}}")
        for trait, dim in {
            "touches_last_dim": "the last dim",
            "moves_last_dim": "the last dim",
            "touches_second_last_dim": "the second last dim",
            "touches_third_last_dim": "the third last dim",
            **{f"touches_dim_{number}": f"dim {number}" for number in range(4)},
        }.items()
    },
    "negative_dim": ("a dim is given as a negative number", "no dim is given as a negative number"),
    "along_first_dim": ("it is along the first dim", "it is not along the first dim"),
    "along_packed_dim": ("it is along the innermost dim in storage", "it is not along the innermost dim in storage"),
    "reorders": ("elements change their order", "elements keep their order"),
    "moves_tile_dims": ("an outer dim becomes one of the last two", "the last two dims stay the last two"),
    "last_dim_from_outer": ("an outer dim becomes the last", "the last dim comes from the last two"),
    "self_inverse": ("the permutation is its own inverse", "the permutation is not its own inverse"),
    "swaps_last_two_dims": ("the last two dims are swapped", "the last two dims are not swapped"),
    "merged_moves_last_dim": ("the last dim moves after merging dims", "the last dim stays after merging dims"),
    "dims_descend": ("dim0 is greater than dim1", "dim0 is not greater than dim1"),
    # Boxes
    "crosses_texel": ("a run reaches a second group of four", "each run stays in one group of four"),
    "ends_inside_texel": ("a run ends inside a group of four", "each run ends with a group of four"),
    "lane_offsets_differ": ("the two offsets differ modulo 4", "the two offsets are equal modulo 4"),
    "same_offsets": ("source and destination have the same offsets", "source and destination have different offsets"),
    "reads_to_row_end": ("rows are read to their end", "rows are not read to their end"),
    "writes_to_row_end": ("rows are written to their end", "rows are not written to their end"),
    "fills_destination": ("the whole destination is written", "only part of the destination is written"),
    "copies_nothing": ("nothing is copied", "something is copied"),
    "copies_forwards": ("the destination comes after the source", "the destination does not come after the source"),
    "equal_but_for_last_piece": ("all pieces before the last are equal", "the pieces before the last differ"),
    **{
        f"{end}_piece_is_{extreme}": (
            f"the {end} piece is {than} than all others",
            f"the {end} piece is not the {extreme}",
        )
        for end in ("first", "last")
        for extreme, than in {"smallest": "smaller", "largest": "larger"}.items()
    },
    "equal_pieces": ("the pieces are equal", "the pieces differ in size"),
    # Arguments
    "negative_step": ("a step is negative", "all steps are positive"),
    "takes_negative_step": ("a dim is read backwards", "no dim is read backwards"),
    "partial_last_step": ("a step does not divide its range", "each step divides its range"),
    "bound_out_of_range": ("a bound is out of range", "no bound is out of range"),
    **{
        trait.format(bound) + suffix: (f"a {bound} is {how}{where}", f"no {bound} is {how}{where}")
        for suffix, where in {"": "", "_in_first_dim": " in dim 0", "_in_last_dim": " in the last dim"}.items()
        for bound in ("start", "stop")
        for trait, how in {
            "{}_before_first": "before the first element",
            "{}_past_end": "past the end",
            "negative_{}": "negative",
            "omitted_{}": "omitted",
        }.items()
    },
    "pads_before": ("a dim is padded at its start", "no dim is padded at its start"),
    "pads_after": ("a dim is padded at its end", "no dim is padded at its end"),
    "pads_whole_extent": ("a dim is padded by its extent or more", "each dim is padded by less than its extent"),
    "pads_past_extent": ("a dim is padded by more than its extent", "no dim is padded by more than its extent"),
    "has_pad_value": ("there is a pad value", "there is no pad value"),
    "negative_shift": ("a shift is negative", "no shift is negative"),
    "shifts_past_extent": ("a shift reaches its dim's extent", "each shift is less than its dim's extent"),
    "repeats_link": ("an op follows itself", "no op follows itself"),
    # Indices
    "negative_index": ("an index is negative", "no index is negative"),
    "repeats_index": ("an index is repeated", "no index is repeated"),
    "indices_sorted": ("the indices are sorted", "the indices are not sorted"),
    "indices_reversed": ("the indices descend", "the indices do not descend"),
    "indices_consecutive": ("the indices are consecutive", "the indices are not consecutive"),
    "has_first_index": ("an index is 0", "no index is 0"),
    "has_last_index": ("an index is the last one", "no index is the last one"),
}

# What the trait's value is. A unit follows in brackets.
SUBJECTS = {
    "earlier_steps": "the number of earlier cases",
    "step_change": "what differs from the call before",
    "dtype": "{it}'s dtype",
    "dtype_class": "{it}'s kind of dtype",
    "element_bytes": "{it}'s element size (bytes)",
    "element_bits": "the element size (bits)",
    "inputs": "the number of inputs",
    "outputs": "the number of outputs",
    "aliasing": "the aliasing",
    # Tensors
    "rank": "{it}'s rank",
    "layout": "{it}'s layout",
    "packing": "the variant of {it}'s layout",
    "shard_orientation": "the order of {it}'s shards",
    "shard_cores": "the number of cores that {it} is sharded over",
    "memory": "{it}'s memory",
    "elements": "{it}'s size (elements)",
    "bytes": "{it}'s size (bytes)",
    "width": "{it}'s last extent",
    "height": "{it}'s second last extent",
    "channels": "{it}'s third last extent",
    "first_extent": "{it}'s first extent",
    "second_extent": "{it}'s second extent",
    "largest_extent": "{it}'s largest extent",
    "smallest_extent": "{it}'s smallest extent",
    "batches": "the product of {it}'s extents before the last three",
    "rows": "{it}'s number of rows",
    "row_bytes": "a row of {it} (bytes)",
    "plane_elements": "the product of {it}'s last two extents",
    "long_dims": "the number of {it}'s extents above 1",
    "elements_alignment": "the largest power of two that divides {it}'s size",
    "packed_extent": "{it}'s extent along the innermost dim in storage",
    "storage_bytes": "the size of the input's storage (bytes)",
    "storage_offset": "{it}'s storage offset",
    "offset_bytes": "{it}'s storage offset (bytes)",
    "all_offset_bytes": "the alignment of the storage offsets (bytes)",
    "offset_bits": "the width of the largest offset into {it} (bits)",
    "byte_offset_bits": "the width of the largest byte offset into {it} (bits)",
    "inner_stride": "{it}'s last stride",
    "row_pitch": "the distance between {it}'s rows (elements)",
    "row_pitch_bytes": "the distance between {it}'s rows (bytes)",
    "view_merged_rank": "{it}'s rank after merging its contiguous dims",
    "blocks_across": "the most blocks along a dim of {it}",
    "blocked_dims": "the number of {it}'s dims that are cut into blocks",
    "width_growth": "the number of input rows that it takes to fill an output row",
    "width_shrinkage": "the number of output rows that it takes to hold an input row",
    "offset_difference_bytes": "the difference between the storage offsets (bytes)",
    "size_ratio": "the output's size over the input's",
    "block_tail": "the part of {it}'s last block that is filled (elements)",
    "offset_in_block": "the offset of the copy within a block of {it}",
    # Dims
    "rank_change": "the change of rank",
    "added_dims": "the number of added dims",
    "dims_changed": "the number of dims that change",
    "touched_dims": "the number of {changed} dims",
    "largest_touched_extent": "the largest extent of a {changed} dim",
    "smallest_touched_extent": "the smallest extent of a {changed} dim",
    "touched_extent_divisor": "the greatest common divisor of the {changed} extents",
    "largest_touched_output_extent": "the output's largest extent along a {changed} dim",
    "largest_growth": "the most that an extent grows",
    "largest_step_taken": "the largest step between two elements that are read",
    "smallest_step_taken": "the lowest step between two elements that are read",
    "shift_excess": "the most by which a shift exceeds its dim's extent",
    "first_touched_dim": "the first {changed} dim",
    "untouched_inner_dims": "the number of dims after the last {changed} one",
    "touched_depth": "the number of dims from the first {changed} one on",
    "dim_from_last": "the number of dims after the op's own",
    "dim_extent": "{it}'s extent along the op's dim",
    "outer_elements": "the product of the extents before the op's dim",
    "inner_elements": "the product of the extents after the op's dim",
    "inner_bytes": "a slice after the op's dim (bytes)",
    "permutation": "the permutation",
    "merged_rank": "the rank after merging dims",
    "merged_permutation": "the permutation after merging dims",
    "merged_width": "the last extent after merging dims",
    "merged_height": "the second last extent after merging dims",
    "smallest_merged_extent": "the smallest extent after merging dims",
    "largest_merged_extent": "the largest extent after merging dims",
    "merged_extent_divisor": "the greatest common divisor of the extents after merging dims",
    "merged_row_bytes": "a row after merging dims (bytes)",
    "merged_plane_bytes": "a plane after merging dims (bytes)",
    # Boxes
    "source_offset": "the largest source offset",
    "destination_offset": "the largest destination offset",
    "source_lane_offset": "the innermost source offset",
    "destination_lane_offset": "the innermost destination offset",
    **{
        f"{trait}_{unit}": f"{subject} ({unit})"
        for unit in ("elements", "bytes")
        for trait, subject in {
            "run": "the length of the contiguous runs",
            "copied_row": "the length of the copied rows",
            "source_column": "the source offset along the last dim",
            "destination_column": "the destination offset along the last dim",
            "source_end_column": "the end of the part of a row that is read",
            "destination_end_column": "the end of the part of a row that is written",
            "source_start": "the offset of the first element read",
            "destination_start": "the offset of the first element written",
        }.items()
    },
    "source_crossed_group": "the largest aligned group whose edge a read row crosses (elements)",
    "destination_crossed_group": "the largest aligned group whose edge a written row crosses (elements)",
    "source_row": "the source offset along the second last dim",
    "destination_row": "the destination offset along the second last dim",
    "copied_elements": "the number of copied elements",
    "copied_rows": "the number of copied rows",
    "piece_divisor": "the greatest common divisor of the pieces",
    "seam_divisor": "the greatest common divisor of the offsets at which pieces meet",
    **{
        f"{which}_piece_bytes": f"a row of the {which} piece (bytes)"
        for which in ("smallest", "largest", "first", "last")
    },
    "piece_divisor_bytes": "the alignment of the pieces' rows (bytes)",
    "seam_divisor_bytes": "the alignment of the offsets at which pieces meet (bytes)",
    # Indices and chains
    "index_count": "the number of indices",
    "index_rank": "the index tensor's rank",
    "index_layout": "the index tensor's layout",
    "index_storage_offset": "the index tensor's storage offset",
    "conversions": "the number of conversions",
    "links": "the chain",
    "link_count": "the number of ops in the chain",
    "first_link": "the chain's first op",
    "last_link": "the chain's last op",
    "highest_rank": "the highest rank along the chain",
    "most_elements": "the largest tensor along the chain (elements)",
}

# How a clause about dims begins, and the like of the two tables above for the traits of a dim.
DIMS = {
    "last_dim": "along the last dim",
    "second_last_dim": "along the second last dim",
    "third_last_dim": "along the third last dim",
    "first_dim": "along dim 0",
    "second_dim": "along dim 1",
    "packed_dim": "along the input's innermost dim in storage",
    "output_packed_dim": "along the output's innermost dim in storage",
    "some_dim": "there is a dim where",
    "no_dim": "there is no dim where",
    "at_most_one_dim": "there is at most one dim where",
    "two_dims": "there are two or more dims where",
    "three_dims": "there are three or more dims where",
    "four_dims": "there are four or more dims where",
}
DIM_FACTS = {
    "touched": ("the input is {changed}", "the input is not {changed}"),
    "negative_shift": ("a shift is negative", "no shift is negative"),
    **{
        trait.format(bound): (f"the {bound} is {how}", f"the {bound} is not {how}")
        for bound in ("start", "stop")
        for trait, how in {
            "omitted_{}": "omitted",
            "negative_{}": "negative",
            "{}_out_of_range": "out of range",
        }.items()
    },
    **{
        prefix + trait: (fact.format(it), denial.format(it))
        for prefix, it in {"": "the input", "output_": "the output"}.items()
        for trait, (fact, denial) in {
            "packed": ("{} is stored innermost", "{} is not stored innermost"),
            "partial_block": ("{}'s last block is partly filled", "{} has no partly filled block"),
        }.items()
    },
}
DIM_SUBJECTS = {
    "number": "the number of dims before it",
    "from_last": "the number of dims after it",
    "output_from_last": "the number of dims after it in the output",
    **{
        prefix + trait: f"{it}'s {subject}"
        for prefix, it in {"": "the input", "output_": "the output"}.items()
        for trait, subject in {"extent": "extent", "block": "block size", "stride": "stride"}.items()
    },
    "before": "the padding at the start",
    "after": "the padding at the end",
    "repeats": "the number of repeats",
    "net_shift": "the shift modulo the extent",
    "copied": "the copied length",
    "step_size": "the size of the step",
    "source_end": "the end of what is read",
    "source_left": "the length left after what is read",
    "destination_end": "the end of what is written",
    "destination_left": "the length left after what is written",
}
