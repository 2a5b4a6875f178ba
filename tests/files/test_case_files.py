import json
import os
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given

from tensor_conformance import Supports, layouts, strategies
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.call import Call
from tensor_conformance._check.plan import Plan
from tensor_conformance._formats import corpus
from tensor_conformance._formats.case_reader import SHIPPED_CORPUS, read_file, read_line, read_paths, stored_in
from tensor_conformance._formats.case_schema import json_schema
from tensor_conformance._formats.case_writer import to_entry, to_line
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance._run.request import make_request

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs" / "case-file.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(PUBLISHED)
EVERYTHING = Supports(
    layouts=list(layouts._BUILT_IN.values()),
    dtypes=list(TYPES),
    negative_strides=True,
    zero_padding=True,
    sharded=True,
    pad_value=True,
    dynamic_shapes=True,
)
CLONE = {"op": {"name": "clone"}, "dtype": "int8", "inputs": [{"shape": [2, 3]}]}


def file_with(tmp_path, *entries, **fields):
    path = tmp_path / "cases.json"
    path.write_text(json.dumps({"format": 1, "cases": entries, **fields}))
    return path


@given(strategies.sequences(EVERYTHING))
def test_what_is_written_reads_back_and_meets_the_published_schema(steps):
    assert read_line(to_line(steps), "", "").example() == steps
    VALIDATOR.validate({"format": 1, "cases": [to_entry(steps[-1:])]})


def test_the_published_schema_is_current_and_the_shipped_corpus_meets_it():
    def without_repeats(table):  # pydantic 2.9 writes each `const` as an `enum` too
        return {key: value for key, value in table.items() if (key, value) != ("enum", [table.get("const")])}

    current = json.loads(json.dumps(json_schema(BUILT_IN)), object_hook=without_repeats)
    assert current == PUBLISHED, "run: conformance show --schema > docs/case-file.schema.json"
    for file in SHIPPED_CORPUS.glob("*.json"):
        VALIDATOR.validate(json.loads(file.read_text()))
    assert not VALIDATOR.is_valid({"format": 1, "cases": [CLONE | {"dtype": "int7"}]})
    assert len(read_paths([SHIPPED_CORPUS])) >= 32


def test_a_stored_case_keeps_its_data_from_release_to_release():
    (case,) = read_line(json.dumps(CLONE), "", "").example()
    assert Call(Plan(case, 0), 0).expected[0].tolist() == [[43, 202, 105], [8, 167, 70]]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (CLONE | {"op": {"name": "clon"}}, "op: unknown op 'clon'; did you mean 'clone'"),
        (CLONE | {"op": {"name": "flip", "dim": [0]}}, "op: unknown field 'dim'; did you mean 'dims'"),
        (CLONE | {"op": {"name": "flip"}}, r"op.dims: is missing"),
        (CLONE | {"op": {"name": "flip", "dims": [2]}}, "dims: dim 2 is out of range for rank 2"),
        (CLONE | {"op": "clone"}, "op: should be an object"),
        (CLONE | {"dtype": "flaot16"}, "did you mean 'float16'"),
        (CLONE | {"inputs": [{"shape": [2.0]}]}, r"inputs\[0\].shape\[0\]: should be a valid integer, not 2.0"),
        (CLONE | {"inputs": [{"shape": [True]}]}, "should be a valid integer"),
        (CLONE | {"inputs": []}, "takes one input, not 0"),
        (CLONE | {"output_layout": {"kind": "textrue"}}, "unknown layout 'textrue'; did you mean 'texture'"),
        (CLONE | {"output_layout": [{"kind": "buffer"}] * 2}, "2 entries for 1 outputs"),
        (CLONE | {"op": {"name": "pad", "before": [0, 0], "after": [0, 0], "value": {"bits": "0x100"}}}, "do not fit"),
        ({"sequence": [CLONE, CLONE | {"op": {"name": "select", "dim": 0, "index": 2}}]}, "step 2: index: "),
        ({"sequence": []}, "sequence: "),
        (7, "should be an object"),
    ],
)
def test_a_bad_entry_is_named_with_its_file_and_cause(tmp_path, entry, message):
    with pytest.raises(BadInput, match=f"cases.json, entry 2.*{message}"):
        read_file(file_with(tmp_path, CLONE, entry))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON at line 1"),
        (b'{"format": 2, "cases": [], "new": 1}', "format 2 is newer"),
        (b'{"format": true, "cases": []}', "format"),
        (b'{"format": 1, "cases": [NaN]}', "NaN is not JSON"),
        (b'{"format": 1, "cases": [], "cases": []}', "given twice"),
        (b'{"note": "caf\xe9"}', "not UTF-8"),
        (b"[" * 100_000, "recursion"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(BadInput, match=f"bad.json: .*{message}"):
        read_file(tmp_path / "bad.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    text = json.dumps({"format": 1, "note": "café", "cases": [CLONE]}, indent=1, ensure_ascii=False)
    (tmp_path / "a.JSON").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert [entry.note for entry in read_paths([tmp_path])] == ["café"]


@pytest.mark.parametrize(
    "tensor",
    [{"shape": [1 << 40]}, {"shape": [0, 1 << 70]}, {"shape": [1 << 19, 1, 1], "layout": {"kind": "tiled"}}],
)
def test_a_case_past_the_size_limit_is_refused_before_anything_is_allocated(tmp_path, tensor):
    entries = stored_in([file_with(tmp_path, CLONE | {"inputs": [tensor]})])
    with pytest.raises(BadInput, match=r"entry 1: .* past the size limit of 268,435,456"):
        make_request({}, tmp_path, entries).with_backends(["numpy"])


def test_a_portable_entry_runs_once_in_each_layout(project):
    rank_5 = CLONE | {"inputs": [{"shape": [1, 2, 1, 2, 3]}]}
    file = file_with(project.folder, CLONE, rank_5, CLONE | {"dtype": "float16"})
    name = project.plugin("""
        class Mine(NumpyBackend):
            capabilities = [Supports(dtypes=["int8"], layouts=[layouts.Strided, layouts.Texture])]
        """)
    counts = project.conformance("replay", file, "-b", name).backend["counts"]
    assert counts == {"passed": (2 + 3) + 2, "failed": 0, "unsupported": 1, "known": 0}
    filtered = project.conformance("replay", file, "-b", name, "--max-elements", 6)
    assert filtered.backend["counts"]["passed"] == 5 and "larger than --max-elements" in filtered.output


@pytest.mark.parametrize("moment", ["fsync", "replace"])
def test_a_kill_while_saving_leaves_no_case_file(tmp_path, monkeypatch, moment):
    steps = read_line(json.dumps(CLONE), "", "").example()

    def killed(*arguments):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, moment, killed)
        corpus.add(tmp_path, steps, "note")
    assert read_paths([tmp_path]) == []
    assert read_file(corpus.add(tmp_path, steps, "note"))[0].example() == steps
