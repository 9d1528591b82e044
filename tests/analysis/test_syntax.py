import ast

from nbdebug.analysis.syntax import syntax_of
from nbdebug.run.source import Source


def syntax(text, file="cell"):
    return syntax_of(file, Source("Cell 1", text))


def test_a_source_is_parsed_once_for_each_file():
    assert syntax("a = 1") is syntax("a = 1")
    assert syntax("a = 1").tree is not syntax("a = 1", "other").tree


def test_magics_keep_the_lines_of_the_code_around_them():
    tree = syntax("%time f()\nif a:\n    files = !ls\nb = 2").tree
    assert [(type(node), node.lineno) for node in tree.body[1:]] == [(ast.If, 2), (ast.Assign, 4)]


def test_a_line_that_begins_with_an_operator_is_no_magic():
    assert ast.unparse(syntax("a = (b\n  % c)").tree) == "a = b % c"


def test_text_that_is_not_python_is_empty():
    assert not syntax("a = (").span_of


def test_calls_are_found_in_headers_and_over_several_lines():
    source = Source("Cell 1", "if é < m.f(1):\n    y = f(\n  2)")
    found = [list(syntax_of("cell", source).calls_of("f", line)) for line in (1, 2)]
    assert [[source.segment(span) for span in spans] for spans in found] == [
        ["m.f(1)"],
        ["f(\n  2)"],
    ]
