"""From any number of feature columns to a few hundred at most, without labels."""

import torch
from torch import Tensor, nn

from zoo.architectures.universal.algebra import NOISE, by_block, orthonormal, spectrum
from zoo.architectures.universal.ranking import Ranking
from zoo.nn.linear import Features
from zoo.nn.sparse import Sparse

# More columns than this are words or an embedding, where a row's direction counts, not its length.
WIDE = 64
_SAMPLE_ROWS = 20_000


class Projection(nn.Module):
    """Principal components of the features, after putting the columns on one scale.

    Where many columns have zeros they are read as counts: damped, weighted by rarity, and scaled
    to unit rows. The others are measurements: centred on the median, with long tails squashed.
    """

    rarity: Tensor  # 0 for a measurement
    median: Tensor
    spread: Tensor
    gain: Tensor  # 0 for a count
    basis: Tensor
    centre: Tensor

    def __init__(self, in_feats: int, width: int) -> None:
        super().__init__()
        for name in ("rarity", "median", "spread", "gain"):
            self.register_buffer(name, torch.zeros(in_feats))
        self.register_buffer("basis", torch.zeros(in_feats, width))
        self.register_buffer("centre", torch.zeros(width))

    def forward(self, x: Features) -> Tensor:
        return _Columns(self, x).times(self.basis) - self.centre

    def fit(self, x: Features, ranking: Ranking) -> Tensor:
        """Sets the buffers from `x`, and returns its projection."""
        self._fit_scales(x, ranking)
        columns, (in_feats, width) = _Columns(self, x), self.basis.shape
        if in_feats <= width:
            basis = torch.eye(in_feats, width, device=x.device)
        else:
            basis = orthonormal(columns.transposed_times(ranking.noise(width, distinct=True)))
            basis = orthonormal(columns.transposed_times(_centre(columns.times(basis))), 1e-4)
        out = columns.times(basis)
        mean = out.mean(0)
        variances, axes = spectrum(out.sub_(mean).T @ out / len(out))
        total = variances.sum().sqrt()
        axes = axes / total if total > NOISE else axes.zero_()
        self.basis.copy_(basis @ axes)
        self.centre.copy_(mean @ axes)
        return out @ axes

    def amounts(self, x: Features) -> Tensor:
        """What scaling a row to length 1 hides: how much it holds and, of counts, how rare."""
        columns = _Columns(self, x)
        if columns.counts is None:
            return columns.measurements.norm(dim=1, keepdim=True).log1p()
        counts = columns.counts
        sizes = _with_values(x, (counts.entries() if isinstance(counts, Sparse) else counts).abs())
        total, rarity = (sizes @ torch.stack([self.rarity.sign(), self.rarity], 1)).chunk(2, 1)
        usual = rarity.sum() / total.sum().clamp_min(NOISE)
        return torch.cat([total.log1p(), (rarity + usual) / (total + 1)], 1)

    def _fit_scales(self, x: Features, ranking: Ranking) -> None:
        n = x.shape[0]
        if isinstance(x, Sparse):
            present = x.pattern.indices[x.entries() != 0].bincount(minlength=x.shape[1])
        else:
            present = x.count_nonzero(0)
        counts = present < 0.95 * n
        if counts.sum() <= WIDE:
            counts.zero_()
        self.rarity.copy_(counts * (1 + ((1 + n) / (1 + present)).log()).sqrt())

        self.gain.zero_()
        measured = (~counts).nonzero()[:, 0]
        if not len(measured):
            return
        sample = _take_columns(x, measured)[ranking.rank < _SAMPLE_ROWS]
        median = sample.median(0).values
        spread = 2 * (sample - median).abs().mean(0)
        spread = spread.masked_fill(spread == 0, 1)
        squashed = ((sample - median) / spread).asinh()
        # The floor keeps a rare flag from outweighing every other column of its row.
        scale = squashed.std(0, correction=0).maximum(squashed.abs().amax(0) / 6).clamp_min(0.1)
        # Beside counts, whose rows have length 1, a few measurements weigh a little, many as much.
        share = max(len(measured), 16) ** -0.5 if counts.any() else 1.0
        self.median[measured], self.spread[measured] = median, spread
        self.gain[measured] = share / scale


class _Columns:
    """The scaled feature matrix, known by its products, so that counts stay sparse."""

    def __init__(self, projection: Projection, x: Features) -> None:
        self.rarity = projection.rarity[:, None]
        self.measured = index = projection.gain.nonzero()[:, 0]
        median, spread = projection.median[index], projection.spread[index]
        self.measurements = by_block(
            lambda rows: ((rows - median) / spread).asinh() * projection.gain[index],
            _take_columns(x, index),
        )
        self.counts: Features | None = None
        if len(index) < x.shape[1]:
            values = (x.entries() if isinstance(x, Sparse) else x).asinh()
            self.counts = _with_values(x, values)
            squares = _with_values(x, values.square()) @ self.rarity.square()
            self.inverse_length = squares.clamp_min(1e-30).rsqrt() * (squares > 0)

    def times(self, matrix: Tensor) -> Tensor:
        out = self.measurements @ matrix[self.measured]
        if self.counts is not None:
            out += (self.counts @ (matrix * self.rarity)) * self.inverse_length
        return out

    def transposed_times(self, matrix: Tensor) -> Tensor:
        out = matrix.new_zeros(len(self.rarity), matrix.shape[1])
        if self.counts is not None:
            out = (self.counts.T @ (matrix * self.inverse_length)) * self.rarity
        return out.index_add_(0, self.measured, self.measurements.T @ matrix)


def _centre(x: Tensor) -> Tensor:
    return x.sub_(x.mean(0))


def _with_values(x: Features, values: Tensor) -> Features:
    return Sparse(x.pattern, values) if isinstance(x, Sparse) else values


def _take_columns(x: Features, index: Tensor) -> Tensor:
    if isinstance(x, Tensor):
        return x if len(index) == x.shape[1] else x[:, index]
    if not len(index):
        return torch.zeros(x.shape[0], 0, device=x.device)
    chooser = torch.zeros(x.shape[1], len(index), device=x.device)
    chooser[index, torch.arange(len(index))] = 1
    return x @ chooser
