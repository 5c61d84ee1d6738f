"""Text to syntax tree."""

import ast
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from importlib.resources import files
from pathlib import Path
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from fusec.compiler.fg import habits, lexer, limits, syntax
from fusec.compiler.fg.diagnostics import Place, SourceError, suggestion
from fusec.compiler.fg.syntax import Expression, Statement, Target

_KEYWORD_VALUES = {"true": True, "false": False, "None": None, "...": ...}
_STRING_PIECE = re.compile(
    r"""\\(?P<escaped>.)|(?P<doubled>\{\{|\}\})|\{(?P<code>[^{}]*)\}|[^\\{}]+|."""
)


@cache
def _lark() -> Lark:
    grammar = (files("fusec.compiler.fg") / "grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic")


def _unexpected(token: Token, expected: set[str]) -> str:
    """Names what was found, and the likeliest of what the grammar allows there."""
    found = {"_END": "the end of the statement", "$END": "the end of the text"}.get(token.type)
    if "_IMPORT" in expected:
        hint = suggestion(token, ["import", "weights", "const", "fn", "graph"])
        return f"expected import, weights, const, fn or graph, but found '{token}'{hint}"
    if "RETURN" in expected:
        wanted = "a statement"
    elif "NUMBER" in expected:
        wanted = "an expression"
    else:
        words = {
            "NAME": "a name",
            "STRING": "a string",
            "EQUAL": "'='",
            "OPEN": "'['",
            "LPAR": "'('",
            "DOTS": "'..'",
            "IN": "'in'",
            "COLON": "':'",
            "COMMA": "','",
            "RPAR": "')'",
            "RSQB": "']'",
            "LBRACE": "'{'",
            "ELSE": "'else'",
            "_END": "the end of the statement",
        }
        if "PLUS" in expected:  # Any operator could go on, but something else is likelier.
            del words["OPEN"], words["LPAR"]
        wanted = " or ".join(text for name, text in words.items() if name in expected) or "'}'"
    return f"expected {wanted}, but found {found or repr(str(token))}"


def _syntax_error(place: Place, message: str) -> SourceError:
    return SourceError(place, message + habits.for_syntax(place))


def _check_distinct(kind: str, named: Iterable[tuple[Place, str]]) -> None:
    seen: set[str] = set()
    for place, name in named:
        if name in seen:
            raise SourceError(place, f"the {kind} '{name}' is given twice")
        seen.add(name)


class Parser:
    """Parses text that begins at `start`. A method named after a rule builds that rule's node."""

    def __init__(self, start: Place, folder: Path) -> None:
        self._start, self._folder = start, folder

    def _at(self, line: int, column: int) -> Place:
        return Place(self._start.file, self._start.line + line - 1, self._start.column + column - 1)

    def _place(self, token: Token) -> Place:
        return self._at(token.line or 1, token.column or 1)

    def parse(self, text: str, *prefix: Token) -> Any:
        lark: Any = _lark()
        try:
            tokens = [*prefix, *lexer.significant(lark.lex(text), self._place)]
        except UnexpectedCharacters as error:
            found = text[error.pos_in_stream or 0]
            message = (
                "the string does not end" if found in "'\"" else f"unexpected character {found!r}"
            )
            raise _syntax_error(self._at(error.line, error.column), message) from None
        parser = lark.parse_interactive("")
        end = Token("$END", "", line=text.count("\n") + 1, column=len(text) - text.rfind("\n"))
        tree = None
        for token in (*tokens, end):
            try:
                tree = parser.feed_token(token)
            except UnexpectedToken:
                message = _unexpected(token, parser.accepts())
                raise _syntax_error(self._place(token), message) from None
        return self._build(tree)

    def _build(self, tree: Any) -> Any:
        """Bottom up and without recursion, since a long sum makes a deep tree."""
        built: dict[int, Any] = {}
        for node in tree.iter_subtrees():
            children = (built.pop(id(child), child) for child in node.children)
            built[id(node)] = getattr(self, node.data)(*children)
        return built[id(tree)]

    def _all(self, *children: Any) -> list[Any]:
        return list(children)

    file = block = items = arguments = subscripts = parameters = inputs = _all

    # Declarations

    def _path(self, token: Token) -> Path:
        name = self.string(token)
        if not isinstance(name, syntax.Literal):
            raise SourceError(name.place, "a file's name cannot interpolate")
        if "\0" in token:
            raise SourceError(name.place, "a file's name cannot hold a null character")
        return self._folder / str(name.value)

    def import_(self, path: Token) -> syntax.Import:
        return syntax.Import(self._place(path), self._path(path))

    def weights(self, path: Token) -> syntax.WeightsFile:
        return syntax.WeightsFile(self._place(path), self._path(path))

    def const(self, name: Token, value: Expression) -> syntax.Const:
        return syntax.Const(self._place(name), str(name), value)

    def function(
        self, name: Token, parameters: Sequence[syntax.Parameter], body: Sequence[Statement]
    ) -> syntax.Function:
        _check_distinct("parameter", ((each.place, each.name) for each in parameters))
        return syntax.Function(self._place(name), str(name), parameters, body)

    def parameter(self, name: Token, default: Expression | None) -> syntax.Parameter:
        return syntax.Parameter(self._place(name), str(name), default)

    def graph(
        self, name: Token, inputs: Sequence[syntax.Input], body: Sequence[Statement]
    ) -> syntax.Graph:
        _check_distinct("input", ((each.place, each.name) for each in inputs))
        return syntax.Graph(self._place(name), str(name), inputs, body)

    def input(self, name: Token, dtype: Token, shape: Sequence[Expression]) -> syntax.Input:
        return syntax.Input(self._place(name), str(name), self.name(dtype), shape)

    # Statements

    def names(self, *names: Token) -> Target:
        return [self.name(each) for each in names]

    def assign(self, target: Target, value: Expression) -> syntax.Assign:
        first = target if isinstance(target, syntax.Name) else target[0]
        return syntax.Assign(first.place, target, value)

    def update(self, name: Token, operator: Token, value: Expression) -> syntax.Assign:
        target = self.name(name)
        return self.assign(
            target, syntax.Binary(self._place(operator), operator[:-1], target, value)
        )

    def return_(self, keyword: Token, value: Expression) -> syntax.Return:
        return syntax.Return(self._place(keyword), value)

    def assert_(
        self, keyword: Token, condition: Expression, message: Expression | None
    ) -> syntax.Assert:
        place = self._place(keyword)
        return syntax.Assert(place, condition, message or syntax.Literal(place, "assertion failed"))

    def for_(
        self, keyword: Token, target: Target, iterable: Expression, body: Sequence[Statement]
    ) -> syntax.For:
        return syntax.For(self._place(keyword), target, iterable, body)

    def if_(
        self,
        keyword: Token,
        condition: Expression,
        then: Sequence[Statement],
        otherwise: Sequence[Statement] | None,
    ) -> syntax.If:
        return syntax.If(self._place(keyword), condition, then, otherwise or [])

    # Expressions

    def name(self, token: Token) -> syntax.Name:
        return syntax.Name(self._place(token), str(token))

    def keyword(self, token: Token) -> syntax.Literal:
        return syntax.Literal(self._place(token), _KEYWORD_VALUES[token])

    def number(self, token: Token) -> syntax.Literal:
        try:
            value: int | float = ast.literal_eval(token)
        except SyntaxError:
            raise SourceError(self._place(token), "this is not a valid number") from None
        if value == math.inf or (isinstance(value, int) and value >> limits.INTEGER_BITS):
            raise SourceError(self._place(token), "this number is too large")
        return syntax.Literal(self._place(token), value)

    def string(self, token: Token) -> syntax.Literal | syntax.Interpolation:
        place = self._place(token)
        texts, codes = [""], list[Expression]()
        for piece in _STRING_PIECE.finditer(token, token.index(token[-1]) + 1, len(token) - 1):
            here = place._replace(column=place.column + piece.start())
            if piece["code"] is not None:
                inner = Parser(here._replace(column=here.column + 1), self._folder)
                codes.append(inner.parse(piece["code"], Token("_EMBEDDED", "")))
                texts.append("")
            elif piece[0] in "{}":
                raise SourceError(here, f"this brace has no partner; write {piece[0] * 2} for one")
            elif piece["escaped"] and piece["escaped"] in "\\'\"":
                texts[-1] += piece["escaped"]
            else:
                texts[-1] += piece[0][0] if piece["doubled"] else piece[0]
        return (
            syntax.Interpolation(place, texts, codes) if codes else syntax.Literal(place, texts[0])
        )

    def list_(self, bracket: Token, items: Sequence[Expression]) -> syntax.List:
        return syntax.List(self._place(bracket), items)

    def several(self, *items: Expression) -> syntax.Tuple:
        return syntax.Tuple(items[0].place, items)

    def empty(self, bracket: Token) -> syntax.Tuple:
        return syntax.Tuple(self._place(bracket), [])

    def range(self, start: Expression, dots: Token, stop: Expression) -> syntax.Range:
        return syntax.Range(self._place(dots), start, stop)

    def comprehension(
        self, bracket: Token, item: Expression, _for: Token, target: Target, iterable: Expression
    ) -> syntax.Comprehension:
        return syntax.Comprehension(self._place(bracket), item, target, iterable)

    def unary(self, operator: Token, operand: Expression) -> syntax.Unary:
        return syntax.Unary(self._place(operator), str(operator), operand)

    def binary(self, left: Expression, operator: Token, right: Expression) -> syntax.Binary:
        return syntax.Binary(self._place(operator), str(operator), left, right)

    def comparison(self, *chain: Any) -> syntax.Binary:
        """`a < b < c` is `a < b and b < c`."""
        links = map(self.binary, chain[::2], chain[1::2], chain[2::2])
        return reduce(lambda left, right: syntax.Binary(right.place, "and", left, right), links)

    def conditional(
        self, then: Expression, keyword: Token, condition: Expression, otherwise: Expression
    ) -> syntax.Conditional:
        return syntax.Conditional(self._place(keyword), condition, then, otherwise)

    def named_argument(self, name: Token, value: Expression) -> syntax.Argument:
        return syntax.Argument(self._place(name), str(name), value)

    def call(
        self, callee: Expression, arguments: Sequence[Expression | syntax.Argument]
    ) -> syntax.Call:
        named = [each for each in arguments if isinstance(each, syntax.Argument)]
        positional = [each for each in arguments if not isinstance(each, syntax.Argument)]
        if any(isinstance(each, syntax.Argument) for each in arguments[: len(positional)]):
            raise SourceError(
                positional[-1].place, "an argument without a name follows a named one"
            )
        _check_distinct("argument", ((each.place, each.name) for each in named))
        return syntax.Call(callee.place, callee, positional, named)

    def slice(
        self, start: Expression | None, colon: Token, *rest: Expression | None
    ) -> syntax.Slice:
        absent = syntax.Literal(self._place(colon), None)
        return syntax.Slice(absent.place, [bound or absent for bound in (start, *rest)])

    def subscript(
        self, subject: Expression, bracket: Token, items: Sequence[Expression]
    ) -> syntax.Subscript:
        if len(items) == 1 and isinstance(items[0], syntax.Tuple):  # x[(0, 1)] is x[0, 1].
            items = items[0].items
        return syntax.Subscript(self._place(bracket), subject, items)

    def attribute(self, subject: Expression, name: Token) -> syntax.Attribute:
        return syntax.Attribute(self._place(name), subject, str(name))
