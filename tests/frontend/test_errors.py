"""Every mistake gets a message at the right place, and none gets a traceback."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fusec.compiler.fg import limits
from fusec.compiler.fg.builtins import builtin_scope
from fusec.compiler.fg.loader import standard_library
from fusec.errors import FusecError
from tests.frontend.programs import build, error_of
from tests.fuzzing import seeded

INPUTS = "x: f32[n, 4], y: f32[m, 4], w: f32[3, 5], i: i32[4], b: bool[4], p: f32[1, 2, 5, 5]"


def in_graph(body):
    return f"graph g({INPUTS}) {{\n{body}\n}}"


def assert_error_at_mark(text, message):
    """A $ in the text marks where the error must point."""
    before = text[: text.index("$")].split("\n")
    heading = error_of(text.replace("$", "")).split("\n")[0]
    assert heading.startswith(f"test.fg:{len(before)}:{len(before[-1]) + 1}: error: "), heading
    assert message in heading


STATEMENTS = {
    "z = x +$": "expected an expression, but found the end of the statement",
    "z = x $y": "expected ',' or the end of the statement, but found 'y'",
    "z = f$(x": "'(' has no matching ')'",
    "z = x $? y": "unexpected character '?'",
    'z = $"abc': "the string does not end",
    'z = "a.{n +$}"': "expected an expression",
    'z = "a.{$layer}"': "unknown name 'layer'",
    'z = "a${"': "this brace has no partner",
    "z = $1__0": "not a valid number",
    "z = sum(axis=0, $x)": "an argument without a name follows a named one",
    "z = sum(x, axis=0, $axis=1)": "the argument 'axis' is given twice",
    "z = $TRUE": "unknown name 'TRUE'; did you mean 'true'?",
    "z = $sofmax(x)": "unknown function 'sofmax'; did you mean 'softmax'?",
    "z = $_norm_axes(x)": "unknown function '_norm_axes'",
    "z = $x(1)": "the tensor f32[n, 4] is not a function",
    "z = x.$sum()": "write sum(x, ...)",
    "z = x.$astype(f16)": "write cast(x, dtype)",
    "z = x.$shap": "no attribute 'shap'; did you mean 'shape'?",
    "z = $sum(x, axes=0)": "no parameter 'axes'; did you mean 'axis'?",
    "z = $softmax(x, over=0)": "no parameter 'over'; call softmax(x, axis=)",
    "z = $conv(p)": "conv: 'w' is missing; call conv(x, w, bias=, stride=",
    "z = $relu(x, x)": "too many arguments (2)",
    "z = $relu(x, x=x)": "'x' is given twice",
    "z = $sum(x, axis=1.0)": "'axis' must be an integer, a list of integers or None, not 1.0",
    'z = $cast(x, "f16")': "'dtype' must be a type, not the string \"f16\"",
    'z = $gelu(x, approximate="fast")': 'gelu: approximate is "none" or "tanh", not "fast"',
    "$a, c = [1, 2, 3]": "cannot unpack the list [1, 2, 3] into 2 names",
    "const K = 1; $K = 2": "'K' is a const",
    "if $b { }": "must be known at compile time, but it is the tensor bool[4]",
    "if n $> 4 { }": "must be known at compile time",
    "for k in 0..$n { }": "not the run-time size n; fix the dimension with --dim",
    "for k in $x { }": "a loop runs over a list",
    '$assert w.ndim == 3, "{w} is flat"': "f32[3, 5] is flat",
    "z = 1 $// 0": "division by zero",
    "z = x.shape$[2]": "index 2 is out of range for a list of 2",
    'z = "a" $* 2.0': 'not defined for the string "a" and 2.0',
    'return x, $"text"': "an output must be a tensor or a number",
    "z = x $+ w": "add: cannot broadcast f32[n, 4] with f32[3, 5]",
    "z = x $+ y": "cannot broadcast f32[n, 4] with f32[m, 4]",
    "z = x $+ full([3, 4], 0)": "cannot broadcast f32[n, 4] with f32[3, 4]",
    "z = x[:2] $+ y": "cannot broadcast f32[min(n, 2), 4] with f32[m, 4]",
    "z = x $* i": "f32[n, 4] and i32[4] have different types; convert one with cast(",
    "z = i $* 0.5": "0.5 is not a value of i32",
    "z = i $+ 2 ** 31": "2147483648 is not a value of i32",
    "z = i $* sqrt(n)": "f32[] does not have type i32",
    "z = x $/ i": "f32[n, 4] and i32[4] have different types",
    "z = x $& x": "cast to bool or an integer type",
    "z = $exp(i)": "cast to a float type",
    "z = $where(x, x, 0)": "the condition must be bool",
    "z = x $+ [[1, 2], [3]]": "differ in length",
    "z = x $@ w": "cannot multiply f32[n, 4] by f32[3, 5]: the inner extents 4 and 3 differ",
    "z = x $@ w[:1]": "the inner extents 4 and 1 differ",
    'z = $einsum("ij,jk->ik", x, w)': "does not fit f32[n, 4], f32[3, 5]",
    'z = $einsum("ijk->i", x)': '"ijk" does not label each axis of f32[n, 4]',
    'z = $einsum("ij->k", x)': "label k is on no operand",
    "z = $sum(x, axis=2)": "f32[n, 4] has no axis 2",
    "z = $sum(x, axis=[1, -1])": "repeats an axis",
    "z = $max(w[:0])": "axis 0 of f32[0, 5] is empty",
    "z = $reshape(w, [4, -1])": "4 does not divide 15",
    "z = $reshape(x, [n, 5])": "cannot reshape f32[n, 4] to [n, 5]",
    "z = $reshape(x, [m, 4])": "cannot reshape f32[n, 4] to [m, 4]",
    "z = $reshape(x, [-1, -1])": "only one extent can be -1",
    "z = $transpose(x, [0, 0])": "does not name each axis of f32[n, 4] once",
    "z = $broadcast_to(w, [5])": "cannot broadcast f32[3, 5] to [5]",
    "z = $concat([x, w])": "cannot join f32[n, 4] and f32[3, 5] along axis 0",
    "z = $split(w, 2)": "into 2 equal parts",
    "z = $pad(w, [[0, -1], [0, 0]])": "the padding -1 is negative",
    "z = $full([-2], 0)": "has a negative extent",
    "z = w$[3]": "index 3 is out of range for axis 0 of f32[3, 5]",
    "z = x$[n]": "index n is out of range",
    "z = w$[0, 0, 0]": "3 indices are too many for f32[3, 5]",
    "z = w$[::0]": "the step of a slice is zero",
    "z = i$[b]": "select by a mask with where()",
    "z = $tril(i)": "i32[4] is not [..., rows, columns]",
    "z = $top_k(w, 6)": "does not have 6 elements",
    "z = $conv(p, p[:, :1])": "take 1 channels, but f32[1, 2, 5, 5] has 2",
    "z = $conv(p, p, x[0])": "the bias f32[4] does not fit 1 channels",
    "z = $conv(p, p, stride=[1, 1, 1])": "stride needs 1 or 2 entries, not 3",
    "z = $conv(p, p, stride=0)": "stride [0, 0] is not positive",
    "z = $conv_grad_input(p, p, p.shape)": "the convolution gives [1, 1, 1, 1], but dy is",
    "z = $max_pool(p, 6)": "a window of 6 does not fit axis 2",
    "z = $layer_norm(x, w, w)": "layer_norm: f32[3, 5] does not match the last axes of f32[n, 4]",
    "z = $batch_norm(p, w[0], w[0], w[0], w[0])": "f32[5] does not fit the channels",
}

FILES = {
    "$": "the file has no graph",
    "$grpah g() { return 1 }": "found 'grpah'; did you mean 'graph'?",
    "graph g() { return 1 }$}": "'}' closes nothing",
    "graph g() ${ return 1": "'{' has no matching '}'",
    "graph g(x$) { return x }": "expected ':'",
    "graph g(x: f32$) { return x }": "expected '['",
    "graph g(x: $fp32[2]) { return x }": "unknown type 'fp32'; did you mean 'f32'?",
    "graph g(x: f32[$1.5]) { return x }": "must be an integer or a size, not 1.5",
    "graph g($x: f32[-2]) { return x }": "has a negative extent",
    "graph g(x: f32[], $x: f32[]) { return x }": "the input 'x' is given twice",
    "graph g($n: f32[n]) { return n }": "names both an input and a dimension",
    "graph g(x: f32[$a * b]) { return x }": "a call cannot tell 'a' from the shapes",
    "graph g(x: f32[$n // 2]) { return x }": "a call cannot tell 'n'",
    "graph $g() { x = 1 }": "ends without a return",
    "graph g() { $return [] }": "returns nothing",
    "graph g() { return 1 }\ngraph $h() { return 1 }": "one 'graph' declaration at most",
    "fn $f() { }\ngraph g() { return f() }": "'f' ends without a return",
    "fn f() { return $y }\ngraph g(y: f32[]) { return f() }": "unknown name 'y'",
    'import $"a\0b"': "cannot hold a null character",
    "fn f(a, $a) { }": "the parameter 'a' is given twice",
    "const f = 1\nfn $f() { }\ngraph g() { return 1 }": "'f' is defined twice",
    'weights $"none.npz"\ngraph g() { return 1 }': "cannot read the weights file none.npz",
    "fn f() { return h() }\nfn h() { return $f() }\ngraph g() { return f() }": "'f' is recursive",
}


# As someone used to Python, NumPy or PyTorch types it.
STATEMENTS |= {
    "z = $cat([x, x])": "unknown function 'cat'; write concat(parts, axis)",
    "z = $unsqueeze(x, 0)": "write expand_dims(x, axis)",
    "z = x.$transpose(0, 1)": "write swapaxes(x, axis1, axis2)",
    "z = x.$size(0)": "write x.shape[axis]",
    "z = x * $math.pi": "there are no modules",
    "z = $softmax(x, dim=0)": "no parameter 'dim'; write axis=",
    "z = x[:$min(n, 4)]": "write minimum(a, b)",
    "z = $layer_norm(x, [4])": "it takes no normalized_shape",
    "z = $rms_norm(x.T, x.shape[:1], x[:, 0])": "it takes no normalized_shape",
    "for k in range(2)$:  # twice": "a block stands in { }",
    "z$: f32[4] = x[0]": "only a graph's inputs declare types",
    "if true { } elif $false { }": "write else if",
    "for k in 0..2 { break $}": "the only loop is for",
    "if x $is None { }": "write == or !=",
    "  items$.append(x)": "write items += [item]",
    "x$[0] = 1": "a tensor never changes",
    "print$(x.shape)": "assert false",
    "relu$(x)": "must be assigned or returned",
    "$// a note": "a comment starts with #",
    "z = b &$& b": "write & or |",
    "z = $!b": "write ~",
    "z = reshape(x, [$*x.shape, 1])": "join lists with +",
    "z = x +$\n x": "spans lines stands in ( )",
    "z = x\n  $+ x": "spans lines stands in ( )",
    "z = x $\\\n + x": "spans lines stands in ( )",
}
FILES |= {
    "$def f(x):": "write fn NAME",
    "$WIDTH = 4": "write const NAME",
    "import $numpy as np": "need no import",
    "$model.fg": "this is a path",
    "graph g(x: f32[4]) $-> f32[4] { return x }": "results are inferred",
    "graph g(x: f32$(4)) { return x }": "a type has a shape",
    "graph g(x: f32[$..., 4]) { return x }": "give each axis a number or a name",
    "graph g(x: f32[$None, 4]) { return x }": "needs a name",
    "graph g(x: f32[$-1, 4]) { return x }": "needs a name",
}


@pytest.mark.parametrize("statement", STATEMENTS)
def test_wrong_statement(statement):
    assert_error_at_mark(in_graph(statement), STATEMENTS[statement])


@pytest.mark.parametrize("text", FILES)
def test_wrong_file(text):
    assert_error_at_mark(text, FILES[text])


def test_the_caret_lines_up_under_tabs_and_in_long_lines():
    _, line, caret = error_of(in_graph("\tz =\twrong")).split("\n")
    assert (line, caret) == ("\tz =\twrong", "\t   \t^")
    _, line, caret = error_of(in_graph("z = " + "1 + " * 500 + "wrong")).split("\n")
    assert len(line) < 200
    assert line[len(caret) - 1 :] == "wrong"


def functions(count, body):
    chain = "".join(f"fn f{n}(x) {{ return {body.format(f'f{n + 1}')} }}\n" for n in range(count))
    return f"{chain}fn f{count}(x) {{ return -x }}\n" + in_graph("return f0(x)")


RUNAWAYS = {
    "source": ("#" * 2_000_001, "2000000 characters"),
    "tokens": (in_graph("z = 1" + " + 1" * 10_000), "20000 tokens"),
    "brackets": (in_graph("z = " + "(" * 5000 + "x" + ")" * 5000), "brackets nest deeper"),
    "signs": (in_graph("z = " + "-" * 5000 + "x"), "nests deeper than the limit"),
    "powers": (in_graph("z = x" + " ** x" * 2000), "nests deeper than the limit"),
    "attributes": (in_graph("z = x" + ".T" * 2000), "nests deeper than the limit"),
    "branches": (in_graph("if false { } else " * 500 + "{ }"), "nests deeper than the limit"),
    "calls": (functions(200, "{0}(x)"), "nests deeper than the limit"),
    "doubling calls": (functions(40, "{0}({0}(x))"), "past the limit"),
    "a long loop": (in_graph("for k in 0..10 ** 30 { }"), "steps"),
    "nested loops": (in_graph("for a in 0..1000 { for c in 0..1000 { } }"), "steps"),
    "operations": (in_graph("for k in 0..500 { x = gelu(x) }"), "operations"),
    "a literal": (in_graph("z = " + "9" * 10_000), "number"),
    "a tower": (in_graph("z = 9 ** 9 ** 9"), "128 bits"),
    "squaring": (in_graph("z = 3; for k in 0..99 { z = z * z }"), "128 bits"),
    "a string": (in_graph('z = "a"; for k in 0..99 { z = "{z}{z}" }'), "string is longer"),
    "a list": (in_graph("z = [0] * 10 ** 30"), "list is longer"),
    "a range": (in_graph("z = range(10 ** 30)"), "list is longer"),
    "shared lists": (in_graph("z = [0]; for k in 0..99 { z = [z, z] }"), "list is longer"),
    "a size": (in_graph("for k in 0..99 { n = n * n + m }"), "a size grows past the limit"),
    "a shape": (in_graph("for k in 0..999 { x = x[1::2] }"), "a size grows past the limit"),
    "a coefficient": (in_graph("for k in 0..99 { x = concat([x, x]) }"), "fit in 64 bits"),
    "rank": (in_graph("for k in 0..99 { x = x[None] }"), "rank 17 is past the limit of 16"),
    "bytes": (in_graph("z = full([10 ** 6, 10 ** 6], 0.0)"), "past the limit of 1 TiB"),
    "an input": ("graph g(x: f32[n, 2 ** 30, 2 ** 30]) { return x }", "past the limit of 1 TiB"),
    "parts": (in_graph("z = split(x, 10 ** 9)"), "from 1 to 10000"),
}


@pytest.mark.sampled(every=9)
@pytest.mark.parametrize("kind", RUNAWAYS)
def test_a_runaway_program_is_refused(kind, monkeypatch):
    # Lower limits are reached sooner.
    monkeypatch.setattr(limits, "STEPS", 200_000)
    monkeypatch.setattr(limits, "OPERATIONS", 2000)
    monkeypatch.setattr(limits, "TOKENS", 20_000)
    text, message = RUNAWAYS[kind]
    heading = error_of(text).split("\n")[0]
    assert re.match(r"test\.fg:\d+:\d+: error: ", heading)
    assert message in heading


def test_long_and_deep_programs_within_the_limits():
    build(in_graph("return x" + " + x" * 2000))
    build(in_graph("return " + "abs(" * 90 + "x" + ")" * 90))
    build(functions(60, "{0}(x)"))


CALLABLE = sorted(
    {*builtin_scope(None).names, *(each.name for each in standard_library().declarations)}
)
ARGUMENTS = """x y w i b p p[0] w[:0] x[1:] i[0] 0 1 2 -1 0.5 nan 2**70 n n-2 -n
    true None f16 u8 bool
    [] [1] [0,1] [2,-1] [n,4] [[1,2],[0,1]] [x,y] [w,w] [2**70] p.shape "" "same" "ij,kj" relu"""
arguments = st.sampled_from(ARGUMENTS.split())
operators = st.sampled_from([*"+-*/%@&|^<", "//", "**", "==", "and"])
subscripts = st.one_of(arguments, st.just("..."), st.builds("{}:{}:{}".format, *[arguments] * 3))
expressions = st.one_of(
    st.builds(
        "{}({})".format, st.sampled_from(CALLABLE), st.lists(arguments, max_size=4).map(",".join)
    ),
    st.builds("({}) {} ({})".format, arguments, operators, arguments),
    st.builds("{}[{}]".format, arguments, st.lists(subscripts, max_size=3).map(",".join)),
)


@pytest.mark.slow
@seeded(600)
@example("len(0)")
@given(expressions)
def test_any_expression_gives_a_valid_graph_or_a_located_error(expression):
    try:
        build(in_graph(f"return {expression}"))
    except FusecError as error:
        assert str(error).startswith("test.fg:2:")
