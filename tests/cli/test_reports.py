"""A backend's text stays text in every report."""

import os
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

HOSTILE = "<script>document.title='run'</script> ``` | [red]x[/red] <img src=x> ]]> &amp;"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.classes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.classes.append(dict(attributes).get("class"))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def run(project):
    source = f"""
        class Mine(NumpyBackend):
            name = device = {HOSTILE!r}
            capabilities = [Supports(ops=["permute", "flip"], layouts=[layouts.Texture], dtypes=["int16", "float32"])]

            def run(self, op, inputs, outputs):
                print({HOSTILE!r}, "\\0")
                if len(inputs[0].shape) == 3:
                    raise Unsupported({HOSTILE!r})
                super().run(op, inputs, outputs)
                if op.name == "flip" and inputs[0].shape[-1:] > (4,) and outputs[0].storage.size:
                    outputs[0].storage[:1] = 0
        """
    return project.run(source, "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml", "--shrink-time", 2)


def test_text_stays_text(project, run):
    assert HOSTILE in run.output
    assert HOSTILE in "".join(ElementTree.parse(project.folder / "r.xml").getroot().itertext())

    markdown = Page(MarkdownIt("commonmark").enable("table").render((project.folder / "r.md").read_text()))
    assert HOSTILE in markdown.text and "table" in markdown.tags and not markdown.tags & {"script", "img"}

    browser = shutil.which("chromium")
    assert browser, "this test needs Chromium"
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += [
        "--no-first-run",
        f"--user-data-dir={project.folder / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    dump = subprocess.run(
        [browser, *flags, "--dump-dom", (project.folder / "r.html").as_uri()], capture_output=True, text=True
    )
    page = Page(dump.stdout)
    assert not page.tags & {"script", "img", "link"}
    assert HOSTILE in page.text and "What was not tested" in page.text and "does not conform" in page.text
    assert {"wrong", "edge", "passed", "failed"} <= set(page.classes)
