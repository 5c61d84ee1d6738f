"""The skeleton for attention: the scores exist one tile of keys at a time, in registers.

Weights are taken relative to the largest score so far. When that grows, the sums are scaled down.
"""

from math import inf

from xdsl.ir import SSAValue

from fusec.dialects import term
from fusec.dialects.analysis import volume
from fusec.dialects.index import Index, ceil_div, estimate
from fusec.dialects.products import Attention
from fusec.dialects.schedule import LocalTiles, OnlineSoftmax
from fusec.dialects.term import Change, Read
from fusec.lowering.gpu.contraction import Tile, is_long, line, operand_elements, tile_bytes
from fusec.lowering.gpu.frame import Ahead, Frame, Held
from fusec.lowering.gpu.runs import Run
from fusec.lowering.points import Place


def local_bytes(schedule: OnlineSoftmax, score_bytes: int, mix_bytes: int) -> int:
    scores, mix = schedule.scores, schedule.mix
    exchanged = sum(
        _lines(n, scores) for n in (scores.columns, scores.columns // scores.thread_columns)
    )
    mixing = exchanged + operand_elements(mix.columns, mix.depth)
    return tile_bytes(scores, score_bytes) + mixing * mix_bytes


def _lines(count: int, scores: LocalTiles) -> int:
    return estimate(line(count, scores.rows))


def lower_attention(frame: Frame, schedule: OnlineSoftmax) -> None:
    attention = Attention.of(frame.kernel)
    assert attention is not None
    _Stream(frame, attention, schedule).run()


class _Stream:
    def __init__(self, frame: Frame, attention: Attention, schedule: OnlineSoftmax) -> None:
        self.frame, self.attention, self.schedule = frame, attention, schedule
        builder = self.builder = frame.builder
        first, second, size = attention.first, attention.second, schedule.scores
        batch, down, self.across = frame.grid(
            batch=volume(first.batch),
            tile_row=ceil_div(volume(first.rows), size.rows),
            tile_column=ceil_div(volume(second.columns), schedule.mix.columns),
        )
        start = Run().at(first.batch, batch)
        self.scoring = Tile(frame, size, first, start, down)
        self.mixing = Tile(frame, schedule.mix, second, start, down)
        self.rows, self.keys = self.scoring.rows, self.scoring.columns
        self.dtype = second.reduction.dtype
        self.row_threads = self.keys.size // self.keys.count
        self.weights = self._array("local", _lines(size.columns, size), "weights")
        self.exchange = self._array("local", _lines(self.row_threads, size), "by_thread")
        self.top = self._array("private", self.rows.count, "top")
        self.total = self._array("private", self.rows.count, "total")
        builder.fill(self.top, self.rows.count, -inf)
        builder.fill(self.total, self.rows.count, 0)
        self.mixed = self.mixing.zeros("mixed")

    def _array(self, space: str, size: int, hint: str) -> Place:
        return Place(self.builder.array(space, self.dtype, size, hint), 0)

    def run(self) -> None:
        builder, length, rows = self.builder, volume(self.attention.first.columns), self.rows
        steps = self.keys.size // self.schedule.mix.depth
        for block in builder.loop(ceil_div(length, self.keys.size), "keys"):
            builder.comment("Score this tile of keys.")
            scores = self._scores(block)
            if self.attention.top:
                builder.comment("Raise each row's maximum, and rescale its sums to match.")
                self._weigh(scores)
            builder.comment("Share the weights, and mix the values by them.")
            for i in builder.unrolled(rows.count, "i"):
                for j in builder.unrolled(self.keys.count, "j"):
                    weight = scores.after(i * self.keys.count + j)
                    self._update(self.total.after(i), "add", builder.read(weight))
                    position = line(self.keys.position(j), rows.size) + rows.position(i)
                    builder.write(
                        self._for_mixing(builder.read(weight)), self.weights.after(position)
                    )
            # Its first step only loads, and the barrier after that publishes the weights.
            sums = self.mixing.zeros("part") if is_long(length, self.dtype) else self.mixed
            self.mixing.multiply(sums, self.across, block * steps, steps, self.weights)
            if sums is not self.mixed:
                self.mixing.add(sums, self.mixed)
        builder.comment("Total each row's weights, and finish.")
        self._combine("add", self.total)
        for _ in builder.when(length - 1) if self.attention.top else ():
            for i in builder.unrolled(rows.count, "i"):
                # This is 1, unless every score is -inf: then softmax is NaN.
                top = builder.read(self.top.after(i))
                self._rescale(i, builder.apply("exp", builder.apply("sub", top, top)))
        self._finish()

    def _scores(self, block: Index) -> Place:
        """Or, where there is no maximum to wait for, the weights."""
        attention, builder = self.attention, self.builder
        first, root = attention.first, attention.scores.nest.body
        if not attention.top:
            keys = Change.renaming({attention.second.depth[0]: first.columns[0]})
            score = Read(attention.scores.result, attention.scores.nest.store)
            root = term.replace(
                keys.of_term(attention.second.left),
                lambda node, body=root: body if node is score else None,
            )
        sums, count = self.scoring.zeros("sums"), self.rows.count * self.keys.count
        steps = ceil_div(volume(first.depth), self.schedule.scores.depth)
        self.scoring.multiply(sums, block, 0, steps)
        scores = self._array("private", count, "scores")
        builder.fill(scores, count, -inf if attention.top else 0)
        for run, own in self.scoring.results(block):
            held: Held = {first.reduction: sums.after(own + run.lane)}
            ahead = Ahead(self.frame, root, lambda _, run=run: run, 1, held)
            ahead.load()
            self.frame.evaluate(root, run, ahead.held(0), scores.after(own + run.lane))
        return scores

    def _weigh(self, scores: Place) -> None:
        builder, count = self.builder, self.keys.count
        highest = self._array("private", self.rows.count, "highest")
        for i in builder.unrolled(self.rows.count, "i"):
            builder.copy(self.top.after(i), highest.after(i), 1)
            for j in builder.unrolled(count, "j"):
                self._update(highest.after(i), "maximum", builder.read(scores.after(i * count + j)))
        self._combine("maximum", highest)
        lowest, zero = (builder.constant(x, self.dtype) for x in (-inf, 0.0))
        for i in builder.unrolled(self.rows.count, "i"):
            top = builder.read(highest.after(i))
            # Until a row has a key that counts, -inf - -inf would spoil its sums.
            shift = builder.apply("where", builder.apply("eq", top, lowest), zero, top)
            shift.name_hint = "shift"

            def weight(score: Place, shift: SSAValue = shift) -> SSAValue:
                return builder.apply("exp", builder.apply("sub", builder.read(score), shift))

            self._rescale(i, weight(self.top.after(i)))
            builder.write(top, self.top.after(i))
            for j in builder.unrolled(count, "j"):
                builder.write(weight(scores.after(i * count + j)), scores.after(i * count + j))

    def _update(self, place: Place, op: str, value: SSAValue) -> None:
        self.builder.write(self.builder.apply(op, self.builder.read(place), value), place)

    def _rescale(self, row: Index, factor: SSAValue) -> None:
        factor.name_hint, count = "factor", self.mixing.columns.count
        self._update(self.total.after(row), "mul", factor)
        factor = self._for_mixing(factor)
        for j in self.builder.unrolled(count, "j"):
            self._update(self.mixed.after(row * count + j), "mul", factor)

    def _for_mixing(self, weight: SSAValue) -> SSAValue:
        if not self.attention.drops_nan:
            return weight
        builder = self.builder
        zero = builder.constant(0.0, self.dtype)
        return builder.apply("where", builder.apply("isnan", weight), zero, weight)

    def _combine(self, op: str, values: Place) -> None:
        """Among the threads that share each of this thread's rows."""
        builder, rows = self.builder, self.rows
        for i in builder.unrolled(rows.count, "i"):
            builder.copy(
                values.after(i),
                self.exchange.after(line(self.keys.thread, rows.size) + rows.position(i)),
                1,
            )
        builder.barrier()
        builder.fill(values, rows.count, -inf if op == "maximum" else 0)
        for other in builder.loop(self.row_threads, "other", unroll=4):
            theirs = self.scoring.gather(
                rows, self.exchange.after(line(other, rows.size)), "theirs"
            )
            for i in builder.unrolled(rows.count, "i"):
                self._update(values.after(i), op, builder.read(theirs.after(i)))

    def _finish(self) -> None:
        attention, count = self.attention, self.mixing.columns.count
        for run, own in self.mixing.results(self.across):
            held = {attention.second.reduction: self.mixed.after(own + run.lane)}
            for stage in attention.between:
                if reduction := stage.nest.reduction:
                    sums = self.top if stage is attention.top else self.total
                    held[reduction] = sums.after(own // count)
            self.frame.finish([*attention.between, attention.mix], run, {**held})
