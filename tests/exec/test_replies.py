"""Whatever a program sends gives a result or a clear error."""

import io
import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensor_conformance import Case, TensorSpec, Violation, ops
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.call import Call
from tensor_conformance._check.plan import Plan
from tensor_conformance._exec import link
from tensor_conformance._exec.calls import Answer, Request
from tensor_conformance._exec.framing import MAGIC, Kind, Malformed, Message, Truncated, integers, read_message, string
from tensor_conformance._exec.greeting import Greeting
from tensor_conformance._exec.program import RunningProgram

CASE = Case(ops.Clone(), "int32", [TensorSpec([3])])
INPUTS, OUTPUTS = Call(Plan(CASE, 0), 0).tensors()
REQUEST = Request.of(CASE.op, INPUTS, OUTPUTS, None)


def greeting(capabilities="[{}]", version=1, fences=1):
    return Message(
        Kind.GREETING, integers(version) + string("x") + string("y") + string(capabilities) + integers(fences)
    )


def messages_from(program, sent):
    done = subprocess.run([program], input=sent, capture_output=True)
    stream = io.BytesIO(done.stdout[done.stdout.index(MAGIC) :])
    return done, list(iter(lambda: read_message(stream.read, 1 << 20), None))


@pytest.fixture(scope="module")
def answer(built):
    return messages_from(built("tests/exec/faulty.c"), REQUEST.message.framed())[1][1]


@st.composite
def damaged(draw, data):
    """One stretch is replaced, most often by a number that could pass for a size."""
    start = draw(st.integers(0, len(data) - 1) | st.integers(0, 12).map(lambda field: 8 * field))
    sizes = st.sampled_from([-1, 0, 1, 9, 1 << 30, (1 << 63) - 1]).map(integers)
    other = draw(sizes | st.binary(max_size=12))
    changed = data[:start] + other + data[start + draw(st.sampled_from([len(other), 0, 1, len(data)])) :]
    return changed if changed != data else data[:-1]


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_message_is_never_taken_for_another(answer, data):
    stream = io.BytesIO(data.draw(damaged(answer.framed())))

    def read(count):
        assert count <= REQUEST.largest_answer
        return stream.read(count)

    with suppress(Malformed):
        found = read_message(read, REQUEST.largest_answer)
        assert found is None or found.payload == answer.payload or not found.payload


@settings(max_examples=200)
@given(st.data())
def test_an_answer_is_refused_unless_it_fits_its_tensors(answer, data):
    with suppress(Malformed):
        found = Answer.of(data.draw(damaged(answer.payload)), INPUTS + OUTPUTS)
        assert list(map(len, found.memories)) == [tensor.allocation.nbytes for tensor in INPUTS + OUTPUTS]


KEYWORDS = ["ops", "dtypes", "layouts", "max_rank", "empty", "relax", "aliasing", "overread", "index_dtypes", "kind"]
WORDS = st.sampled_from(["clone", "int8", "buffer", "tagged", "strided", "", "inputs"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(KEYWORDS), VALUES, max_size=2))
def test_any_capabilities_give_rows_or_an_error_that_names_them(row):
    try:
        assert len(Greeting.of(greeting(json.dumps([row]))).rows) == 1
    except BadInput as error:
        assert str(error).startswith("the capabilities of x: ")


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (greeting(version=2), "version 2 of the protocol"),
        (greeting("[{"), "not valid JSON"),
        (greeting('[{"opps": []}]'), "did you mean 'ops'"),
        (greeting('[{"empty": "false"}]'), "neither true nor false"),
        (greeting('[{"layouts": ["bufer"]}]'), "did you mean 'buffer'"),
        (greeting('[{"past_32_bits": true}]'), "too large to send"),
        (greeting('[{"overread": 0}]', fences=0), "needs a POSIX target"),
    ],
)
def test_a_greeting_that_cannot_be_served_says_why(sent, message):
    with pytest.raises(BadInput, match=message):
        Greeting.of(sent)


@pytest.mark.parametrize(
    ("reply", "stays", "message"),
    [
        (lambda good: good[:100], False, "the link to the program broke: a message breaks off after 84"),
        (lambda good: good[:100], True, "nothing more came"),
        (lambda good: b"Segmentation fault\n", True, "a message should begin where it has b'Segm"),
        (lambda good: good[:8] + b"\xff" * 8, True, "claims 4,294,967,295 bytes"),
        (lambda good: Message(Kind.ANSWER, bytes(64)).framed(), True, "another call"),
        (lambda good: b"", False, "exited with status 0"),
    ],
)
def test_a_bad_reply_is_an_error_and_no_hang(answer, tmp_path, monkeypatch, reply, stays, message):
    monkeypatch.setattr(link, "STALL_SECONDS", 0.1)
    (tmp_path / "replies").write_bytes(greeting().framed() + reply(answer.framed()))
    program = RunningProgram(["cat", str(tmp_path / "replies"), *["-"] * stays], patience=30)
    try:
        program._awaited.append((REQUEST.tag, REQUEST.largest_answer))  # unsent, or cat would echo it
        with pytest.raises((Malformed, Violation), match=message):
            program.next_answer()
    finally:
        program.kill()


@settings(max_examples=40)
@given(st.data())
def test_the_header_survives_any_call(built, data):
    program = built("tests/exec/faulty.c", "-g", "-fsanitize=address,undefined")
    payload = REQUEST.message.payload
    cut = payload[: data.draw(st.integers(0, len(payload) - 1))]
    sent = data.draw(damaged(REQUEST.message.framed()) | st.just(Message(Kind.CALL, cut).framed()))
    done, replies = messages_from(program, sent)
    assert b"Sanitizer" not in done.stderr
    assert replies[-1].kind == Kind.END


def test_the_end_between_two_messages_is_no_truncation():
    assert read_message(io.BytesIO().read, sys.maxsize) is None
    with pytest.raises(Truncated):
        read_message(io.BytesIO(MAGIC).read, sys.maxsize)
