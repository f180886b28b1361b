"""The one decoding loop. Streams join and leave the batch at any step.

A sample's text depends on its prompt, options, seed and number, and on no other sample.
"""

from collections.abc import Iterator

import numpy as np

from model_core.nn.model import Transformer
from model_core.sampling.cache import MAX_ROWS, Cache
from model_core.sampling.choice import Floats
from model_core.sampling.drafting import Drafter
from model_core.sampling.orders import Order, Stream
from model_core.sampling.writing import Piece, odds_of
from model_core.text.vocabulary import MARKER_ID, RARE_ID, Vocabulary

# A row that has more unread tokens than this, and than the batch is long, reads them alone.
SHORT_BACKLOG = 4
# While an order has no row at all, no stream keeps its own for longer.
TURN_STEPS = 32


class Decoder:
    def __init__(self, model: Transformer, vocabulary: Vocabulary, rows: int = MAX_ROWS) -> None:
        self.cache, self.symbols = Cache(model, rows), vocabulary.symbols
        self.drafter = Drafter(self.symbols, model.multiplied_weights, self.cache.row_floats)
        self.banned = np.zeros(vocabulary.size, np.float32)
        self.banned[[RARE_ID] if vocabulary.records else [RARE_ID, MARKER_ID]] = -np.inf
        self.orders: list[Order] = []
        self.streams: list[Stream] = []  # row by row
        self.steps = 0

    def step(self) -> None:
        self._seat()
        if self.streams:
            self._write(self.drafter.length(len(self.streams)))
        self.orders = [order for order in self.orders if not order.done]
        self.steps += 1

    def clear(self) -> None:
        self.orders, self.streams, self.cache.readings = [], [], []

    def run(self, order: Order) -> Iterator[list[Piece]]:
        """For a caller with one order and no other thread."""
        self.orders.append(order)
        while not order.done:
            self.step()
            yield order.take()

    def _seat(self) -> None:
        """Share the rows out among the orders."""
        starved, unwanted = 0, False
        for order in self.orders:
            order.prepare()
            starved += not order.rows and order.waiting
            unwanted |= not order.wanted
        starved -= self.cache.capacity - len(self.streams)
        for row in reversed(range(len(self.streams) if unwanted or starved > 0 else 0)):
            stream = self.streams[row]
            if not stream.order.wanted or (starved > 0 and self.steps - stream.since > TURN_STEPS):
                self._unseat(row)
                stream.order.parked.append(stream)
                self.orders.sort(key=lambda order: order is stream.order)
                starved -= 1

        while len(self.streams) < self.cache.capacity:
            waiting = (order for order in self.orders if order.waiting)
            if not (neediest := min(waiting, key=lambda order: order.rows, default=None)):
                break
            stream = neediest.next_stream()
            stream.since, neediest.rows = self.steps, neediest.rows + 1
            self.streams.append(stream)
            self.cache.add(stream.reading)

    def _unseat(self, row: int) -> None:
        self.streams[row].order.rows -= 1
        self.streams[row] = self.streams[-1]
        self.streams.pop()
        self.cache.remove(row)

    def _write(self, length: int) -> None:
        cache, context = self.cache, self.cache.config.context
        feeds, known = [], []
        for row, stream in enumerate(self.streams):
            reading, alone = stream.reading, len(self.streams) == 1
            feed = reading.tokens[reading.read :]
            if len(feed) > max(length, SHORT_BACKLOG) and not alone:
                cache.keep(row, [len(feed) - 1], cache.run(row, [feed[:-1]])[1:])
                feed = feed[-1:]
            known.append(len(feed))
            room = min(length - 1 + len(feed) if alone else length, context - reading.read)
            if (spare := min(room - len(feed), stream.writer.left - 1)) > 0:
                noise = stream.noise.ahead(spare) if stream.noise else None
                feed += self.drafter.guess(stream.tail, spare, noise)
            feeds.append(feed[:room])

        logits, *traces = cache.run(0, feeds)
        allowed = logits + self.banned
        counts, finished = [], []
        for row, (stream, feed, count) in enumerate(zip(self.streams, feeds, known, strict=True)):
            if count > len(feed):
                counts.append(len(feed))
                continue
            span = row, slice(count - 1, len(feed))
            written, ended = self._pick(stream, feed[count:], logits[span], allowed[span], length)
            counts.append(count - 1 + written)
            if ended:
                finished.append(row)
        cache.keep(0, counts, traces)
        for row in reversed(finished):
            self._unseat(row)

    def _pick(
        self, stream: Stream, guesses: list[int], logits: Floats, allowed: Floats, length: int
    ) -> tuple[int, bool]:
        """Write the model's picks up to the first unguessed one: how many, and if it ended."""
        order, noise = stream.order, stream.noise
        if stream.empty:
            allowed[0, MARKER_ID], stream.empty = -np.inf, False
        ids = order.choice.pick(allowed, noise.ahead(len(allowed)) if noise else None)
        count = 1
        while count <= len(guesses) and ids[count - 1] == guesses[count - 1]:
            count += 1
        del ids[count:]
        text = "".join([self.symbols[id] for id in ids])
        if length > 1:
            self.drafter.learn(stream.tail, text, allowed, len(guesses))
        if noise:
            noise.use(count)
        stream.tail = (stream.tail + text)[-16:]
        stream.reading.tokens += ids
        wanted = order.alternatives
        odds = () if wanted is None else odds_of(logits, ids, self.symbols, wanted)
        piece = stream.writer.add(text, odds)
        if piece.text or piece.finish_reason:
            order.pieces.append(piece)
        return count, piece.finish_reason is not None
