import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._host.worker.target import parse
from tensor_conformance._run import settings
from tensor_conformance._run.request import make_request

WITNESS = """witness = '{"op":{"name":"clone"},"dtype":"int8","inputs":[{"shape":[2],"layout":{"kind":"buffer"}}]}'"""
KNOWN = f'[[tool.tensor-conformance.known]]\nbackend = "mine"\nreason = "r"\n{WITNESS}\n'


def test_settings_with_a_bom_and_crlf_are_found_from_below_and_flags_win(tmp_path):
    text = f'[tool.tensor-conformance]\nseed = 7\ntimeout = 5\nshrink-time = 1.5\n{KNOWN}kind = "crash"\n'
    file = tmp_path / "pyproject.toml"
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    request = make_request({"seed": 8}, tmp_path / "below", replay=[])
    assert (request.options.seed, request.options.timeout, request.options.shrink_time) == (8, 5, 1.5)

    settings.add_known(file, request.settings.known)
    assert [known.witness for known in settings.load(file, tmp_path).known] == [request.settings.known[0].witness] * 2
    assert file.read_bytes().count(b"\n") == file.read_bytes().count(b"\r\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.tensor-conformance\n", "line 1"),
        ("[tool.tensor_conformance]\n", "did you mean 'tool.tensor-conformance'"),
        ("[tool.tensor-conformance]\nshrink_time = 1\n", "did you mean 'shrink-time'"),
        ('[tool.tensor-conformance]\nbackends = "vulkan"\n', "backends: should be a valid list"),
        (
            '[tool.tensor-conformance]\nprofile = "fast"\n',
            "profile: unknown profile 'fast'; choose from: quick, ci, deep",
        ),
        (f'{KNOWN}kind = "crush"\n', "known failure 1: unknown kind 'crush'; did you mean 'crash'"),
        (f'{KNOWN}kind = "crash"\nwhen = {{rnak = 1}}\n', "did you mean 'rank'"),
        (f'{KNOWN}kind = "crash"\nwhen = {{rank = "1"}}\n', "when.rank: should be"),
        (f'{KNOWN}kind = "crash"\nwhen = {{rank = {{min = 2}}}}\n', "does not meet `when`: it has rank = 1"),
    ],
)
def test_bad_settings_are_named_with_their_cause(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(BadInput, match=f"pyproject.toml.*{message}"):
        make_request({}, tmp_path, replay=[]).check_names([])


def test_backend_options_survive_the_trip_through_a_replay_command():
    target = parse('tile,n=3,word=recursive,flag=True,text="a,b=c",digits="12",list=[1,2]')
    assert target.options == {
        "n": 3,
        "word": "recursive",
        "flag": True,
        "text": "a,b=c",
        "digits": "12",
        "list": [1, 2],
    }
    assert parse(str(target)) == target
