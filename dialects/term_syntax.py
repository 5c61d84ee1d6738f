"""Terms as text.

    let t0 = sum[k0](mul(%x[i0, k0], %w[k0, i1]))
    mul(t0, if [i1 - 1](exp(t0), f32(0.0)))

A `let` only names a shared or deep term; its axes mean what they mean where it is used. So that a
`let` can mention them, a nest declares every axis first, and a binder lists names only.
"""

from collections import Counter
from collections.abc import Callable, Iterable

from xdsl.ir import SSAValue
from xdsl.parser import AttrParser

from fusec.dialects import syntax, term
from fusec.dialects.index import Axis
from fusec.dialects.scalar import REDUCERS, SCALAR_OPS
from fusec.dialects.syntax import index_text, indices_text, quote
from fusec.dialects.term import Axes, Slot, Term
from fusec.dtypes import DType

_LONGEST_INLINE = 64
_SWEEP_OPERANDS = {"scan": 1, "argsort": 1, "merge": 3, "scatter": 3, "collect": 3}


def axes_text(axes: Iterable[Axis]) -> str:
    return f"[{', '.join(f'{axis.name} < {index_text(axis.extent)}' for axis in axes)}]"


def parse_axes(parser: AttrParser) -> Axes:
    def declaration() -> Axis:
        name = parser.parse_identifier()
        parser.parse_punctuation("<")
        return Axis(name, syntax.parse_index(parser))

    return syntax.parse_list(parser, declaration)


def term_lines(root: Term, source_text: Callable[[Slot], str]) -> list[str]:
    """The `let`s, and then the term itself."""
    nodes = term.walk(root)
    uses = Counter(child for node in nodes for child in node.children)
    lines: list[str] = []
    texts: dict[Term, str] = {}
    for node in nodes:
        text = _node_text(node, ", ".join(texts[each] for each in node.children), source_text)
        if node.children and uses[node] and (uses[node] > 1 or len(text) > _LONGEST_INLINE):
            texts[node] = f"t{len(lines)}"
            lines.append(f"let {texts[node]} = {text}")
        else:
            texts[node] = text
    return [*lines, texts[root]]


def _node_text(node: Term, children: str, source_text: Callable[[Slot], str]) -> str:
    match node:
        case term.Constant():
            return f"{node.dtype}({syntax.number_text(node.value)})"
        case term.Position():
            return f"index({index_text(node.indices[0])})"
        case term.Read():
            return source_text(node.slot) + indices_text(node.indices)
        case term.Apply():
            return f"{node.op}({children})"
        case term.Cast():
            return f"cast {node.dtype}({children})"
        case term.Guard():
            return f"if {indices_text(node.indices)}({children})"
        case term.Reduce():
            return f"{node.kind}{indices_text(node.binds)}({children})"
        case term.Word():
            return f"word{indices_text(node.binds)}({children})"
        case term.Widen():
            return f"widen {node.part}({children})"
        case term.Dot():
            return f"dot {' '.join(node.factors)}({children})"
        case term.Lookup():
            return f"lookup{indices_text(node.binds)}({children}) else {quote(node.failure)}"
        case _:
            assert isinstance(node, term.Sweep)
            failure = f" else {quote(node.failure)}" if node.failure else ""
            return f"{node.kind} {node.mode}[{node.line}, {node.step}]({children}){failure}"


class TermParser:
    def __init__(
        self, parser: AttrParser, axes: Axes, source: Callable[[], SSAValue | Slot | None]
    ) -> None:
        self.parser = parser
        self.scope = {axis.name: axis for axis in axes}
        self.source = source
        self.named: dict[str, Term] = {}

    def body(self) -> Term:
        while self.parser.parse_optional_keyword("let"):
            name = self.parser.parse_identifier()
            self.parser.parse_punctuation("=")
            self.named[name] = self._term()
        return self._term()

    def _term(self) -> Term:
        parser = self.parser
        if (source := self.source()) is not None:
            return term.Read(source, syntax.parse_indices(parser, self.scope))
        word = parser.parse_identifier()
        if word in self.named:
            return self.named[word]
        if word in SCALAR_OPS:
            operands = self._operands(SCALAR_OPS[word].arity)
            if SCALAR_OPS[word].result_type([each.dtype for each in operands]) is None:
                parser.raise_error(f"{word} does not take these types")
            return term.Apply(word, operands)
        if word in REDUCERS:
            return term.reduce(word, self._axes(), *self._operands(1))
        if word in _SWEEP_OPERANDS:
            mode, (line, step) = parser.parse_identifier(), self._axes(2)
            operands = self._operands(_SWEEP_OPERANDS[word])
            return term.Sweep(word, mode, line, step, operands, self._failure())
        if word in tuple(DType):
            with parser.in_parens():
                return term.constant(syntax.parse_number(parser), DType(word))
        match word:
            case "index":
                with parser.in_parens():
                    return term.position(syntax.parse_index(parser, self.scope))
            case "cast":
                dtype = syntax.parse_dtype(parser)
                return term.cast(self._operands(1)[0], dtype)
            case "if":
                return term.guard(syntax.parse_indices(parser, self.scope), *self._operands(2))
            case "word":
                return self._typed(term.Word, *self._axes(1), *self._operands(1))
            case "widen":
                return self._typed(term.Widen, syntax.parse_dtype(parser), *self._operands(1))
            case "dot":
                factors = syntax.parse_dtype(parser), syntax.parse_dtype(parser)
                return self._typed(term.Dot, factors, self._operands(2))
            case "lookup":
                (axis,), (key, body) = self._axes(1), self._operands(2)
                return term.Lookup(axis, key, body, self._failure())
            case _:
                parser.raise_error(f"unknown term {word}")

    def _typed(self, kind: Callable[..., Term], *fields: object) -> Term:
        try:
            return kind(*fields)
        except TypeError as error:
            self.parser.raise_error(str(error))

    def _operands(self, count: int) -> tuple[Term, ...]:
        operands = self.parser.parse_comma_separated_list(self.parser.Delimiter.PAREN, self._term)
        if len(operands) != count:
            self.parser.raise_error(f"expected {count} operands")
        return tuple(operands)

    def _axes(self, count: int | None = None) -> Axes:
        names = syntax.parse_list(self.parser, lambda: self.parser.parse_keyword_in(self.scope))
        if count not in (None, len(names)):
            self.parser.raise_error(f"expected {count} axes")
        return tuple(self.scope[name] for name in names)

    def _failure(self) -> str:
        return (
            syntax.parse_string(self.parser) if self.parser.parse_optional_keyword("else") else ""
        )
