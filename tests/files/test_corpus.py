"""No case of a project's corpus is passed over in silence."""

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._run.request import make_request

CASES = {"format": 1, "cases": [{"op": {"name": "clone"}, "dtype": "int8", "inputs": [{"shape": [2]}]}]}


@pytest.fixture
def files_of(project):
    project.write("tests/corpus/a.json", CASES)

    def files_of(corpus):
        project.write("pyproject.toml", f"[tool.tensor-conformance]\ncorpus = '{corpus}'")
        replays = make_request({}, project.folder).replays
        return [stored.file.name for job in replays if job.is_wanted for stored in job.entries]

    return files_of


@pytest.mark.parametrize(
    "slip",
    [
        *("tests/corpsu", "test/corpus", "Tests/CORPUS", "tests/corpora", "tests\\corpus", "tests/corpus ", "corpus"),
        *("src/tests/corpus", "/tests/corpus", "tests/corpus/a"),
    ],
)
def test_a_near_miss_is_refused(files_of, slip):
    with pytest.raises(BadInput, match=r"corpus: there is no .* did you mean .*tests.corpus"):
        files_of(slip)


@pytest.mark.parametrize("corpus", ["tests/regressions", "failures/gpu", "corpses"])
def test_a_corpus_need_not_be_there_yet(project, files_of, corpus):
    project.write("tests/regressions.py", "")
    project.write("corpse/package.json", {})
    assert files_of(corpus) == []


def test_links_are_followed_and_loops_end(project, files_of):
    elsewhere = project.write("elsewhere/b.json", CASES).parent
    (project.folder / "tests/corpus/linked").symlink_to(elsewhere)
    (elsewhere / "back").symlink_to(project.folder / "tests/corpus")
    assert files_of("tests/corpus") == ["a.json", "b.json"]


@pytest.mark.parametrize("corpus", ["tests/corpus", "tests/corpus/linked"])
def test_a_link_to_nothing_is_refused(project, files_of, corpus):
    (project.folder / "tests/corpus/linked").symlink_to("gone")
    with pytest.raises(BadInput, match="is a link to gone"):
        files_of(corpus)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_settings_that_are_not_utf_8_are_refused(tmp_path, encoding):
    (tmp_path / "pyproject.toml").write_text("[tool.tensor-conformance]\n# Müller's\n", encoding)
    with pytest.raises(BadInput, match=r"pyproject.toml: not UTF-8 text \(line \d\); save it as UTF-8"):
        make_request({}, tmp_path)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("seed =\xa03", r"line 2, column 7): 'seed =\xa03'"),
        ("seed = '3'", "seed: should be a valid integer or 'random', not '3'"),
        ("profile = 'QUICK'", "did you mean 'quick'?"),
    ],
)
def test_a_slip_in_the_settings_is_shown(tmp_path, line, words):
    (tmp_path / "pyproject.toml").write_text(f"[tool.tensor-conformance]\n{line}\n", "utf-8")
    with pytest.raises(BadInput) as refusal:
        make_request({}, tmp_path)
    assert words in str(refusal.value)
