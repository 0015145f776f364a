"""Shows the docstrings' doctests as code, where Markdown would see quotations."""

import re

import griffe

DOCTEST = re.compile(r"^( *)>>> .*(\n *\S.*)*", re.MULTILINE)


class FencedExamples(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"\1```pycon\n\g<0>\n\1```", obj.docstring.value)
