//! Generates dot products: vectors run along k, and each result ends in a sum across the lanes.

use super::{
    assembler::{Address, Vector},
    descriptor::Stream,
    kernel::{Kernel, Tile},
    writer::{RAGGED, Writer},
};
use crate::gemm::kernel::DOT_COLS;

impl Kernel<'_> {
    /// The elements in the last step, if they do not fill it.
    fn ragged(&self) -> Option<usize> {
        Some(self.depth % (self.vector / self.element)).filter(|&len| len > 0)
    }

    /// Without mask registers, the mask takes the last vector.
    fn mask(&self) -> Option<Vector> {
        self.tiling.needs_mask().then(|| self.whole(self.tiling.registers - 1))
    }

    pub(super) fn mask_last_step(&self, writer: &mut Writer<'_>) {
        if let Some(len) = self.ragged() {
            writer.make_mask(len, self.mask());
        }
    }

    /// Leaves the results of `tile` in the first registers, one for each span.
    pub(super) fn dot_products(&self, writer: &mut Writer<'_>, tile: Tile) {
        let (spans, lanes) = (self.spans(tile.cols), self.vector / self.element);
        let (rows, cols) = (tile.rows, self.tiling.sums_in_row(tile.cols));
        let free = |number: usize| self.whole(rows * cols + number);
        let columns = spans.clone().flat_map(|span| span.first..span.first + span.len);
        (0..rows * cols).for_each(|sum| writer.code.clear(self.whole(sum)));

        let len = Some(rows * cols + rows + cols);
        self.along_k(writer, (tile, self.step.times(lanes)), len, |writer, at, index| {
            let is_ragged = (index + 1) * lanes > self.depth;
            let load = |writer: &mut Writer<'_>, to: Vector, from: Address| match self.mask() {
                _ if !is_ragged => writer.code.load(to, from, to.bytes),
                Some(mask) => writer.code.load_where(to, mask, from),
                None => writer.code.load_masked(to, RAGGED, from),
            };
            for row in 0..rows {
                load(writer, free(row), writer.address(Stream::A, at.plus(row, self.row)));
            }
            for (col, column) in columns.clone().enumerate() {
                let from = writer.address(Stream::B, at.plus(column, self.col));
                if rows == 1 && !is_ragged {
                    writer.code.multiply_add(self.whole(col), free(0), from);
                    continue;
                }
                load(writer, free(rows), from);
                for row in 0..rows {
                    writer.code.multiply_add(self.whole(row * cols + col), free(row), free(rows));
                }
            }
        });
        let mut first = 0;
        for (to, span) in (0..rows).flat_map(|_| spans.clone()).enumerate() {
            let sum = |lane| self.whole(first + span.element_in(lane) - span.first);
            // Lanes that hold no result repeat the first two.
            let sums = if span.len > 2 { [0, 1, 2, 3] } else { [0, 1, 0, 1] }.map(sum);
            self.reduce(writer, to, sums, free(0));
            first += span.len;
        }
    }

    /// Sets register `to` to the sum of the lanes of each of four `sums`, in the order of
    /// [`Reduce::sums`](crate::simd::Reduce::sums): within each four lanes, and then by halves.
    fn reduce(&self, writer: &mut Writer<'_>, to: usize, [a, b, c, d]: [Vector; 4], spare: Vector) {
        let (code, has_two_pairs) = (&mut writer.code, c.number != a.number);
        // Adds two picks from `left` and `right`, into `left`.
        let mut pair = |left: Vector, right: Vector, [first, second]: [u8; 2]| {
            code.shuffle(spare, left, right, first);
            code.shuffle(left, left, right, second);
            code.add(left, left, spare);
        };
        let to = Vector { number: to, bytes: DOT_COLS * self.element };
        if self.element == 4 {
            pair(a, b, [0x44, 0xEE]);
            if has_two_pairs {
                pair(c, d, [0x44, 0xEE]);
            }
            pair(a, c, [0x88, 0xDD]);
            if self.vector == 64 {
                code.extract_upper_half(spare, a);
                code.add(a.with(32), a, spare);
            }
            code.extract_upper_half(spare, a.with(32));
            code.add(to, a, spare);
            return;
        }
        pair(a, b, [0x00, 0xFF]);
        if has_two_pairs {
            pair(c, d, [0x00, 0xFF]);
        }
        // Four lanes are two blocks of 16 bytes.
        for sum in [a, c].into_iter().take(1 + usize::from(has_two_pairs)) {
            code.swap_blocks(spare, sum);
            code.add(sum, sum, spare);
            if self.vector == 64 {
                code.extract_upper_half(spare, sum);
                code.add(sum.with(16), sum, spare);
            }
        }
        code.insert(to, a, c, 16, 1);
    }
}
