//! Normalises lines that are short or strided, with one in each lane of a vector. They are copied into
//! panels, and take the steps of a [`Line`] in the same order.

use core::slice;

use super::{
    Norm,
    line::{Line, sound_squares},
};
use crate::{
    number::Number,
    options::Isa,
    problem::advance,
    simd::{
        MOST_LANES, end_of_step,
        float::{Fma, Real},
        rows::{self, Lanes},
        series::decay,
        target::{enter, enter_with_fma},
    },
    view::{
        cursor::{BLOCK, Cursor, Stage},
        grid::Grid,
    },
};

/// A contiguous line of fewer elements does not repay the sums across its lanes.
const SHORT: usize = 48;
/// The panels should stay in L1.
const CACHED_BYTES: usize = 16 << 10;
/// But less of a row than this is slow to fetch.
const ROW_BYTES: usize = 256;
/// Lines whose panels would be larger go one at a time.
const MOST_BYTES: usize = 2 << 20;

/// How many of `count` lines of `len` elements to take together, if more than one. Their elements lie
/// `stride` apart, and their starts in runs of `run`.
pub(super) fn width<T>(count: usize, len: usize, stride: isize, run: usize) -> Option<usize> {
    let bytes = (CACHED_BYTES / len).max(ROW_BYTES);
    let width = (bytes / size_of::<T>()).min(count).min(BLOCK).next_multiple_of(MOST_LANES);
    let fits = len <= MOST_BYTES / size_of::<T>() / width;
    (count >= MOST_LANES / 2 && (len < SHORT || (stride != 1 && run >= MOST_LANES)) && fits)
        .then_some(width)
}

/// Where an operand's next lines start, and the stride along them.
type Starts<'a, T> = Option<(Cursor<'a, T>, isize)>;
/// Of x, the output, the weight and the bias.
type Cursors<'a, T> = [Starts<'a, T>; 4];

/// One element of each of the next lines.
#[inline(always)]
fn across<'a, T: Copy>(operand: &Starts<'a, T>, element: usize) -> Option<Cursor<'a, T>> {
    operand.as_ref().map(|(starts, stride)| starts.moved_to(advance(starts.next, *stride, element)))
}

/// `width` lines, at most a [`BLOCK`]. It is valid if the processor has `isa`, and `panels` has room for
/// `len` vectors for each [`MOST_LANES`] of them, rounded up.
pub(super) struct Abreast<T> {
    pub isa: Isa,
    pub len: usize,
    pub width: usize,
    pub panels: *mut Lanes<T>,
}

#[inline(always)]
fn each<S: Copy>(value: impl Fn(usize) -> S) -> Lanes<S> {
    // `array::from_fn` may stay a call, which would not have the caller's instructions.
    let mut lanes = [value(0); MOST_LANES];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}

impl<T: Real + Number> Abreast<T> {
    /// Passes the next lines of each operand.
    ///
    /// # Safety
    /// This must be valid, and the cursors have so many lines left. Those of the output must be ours
    /// alone, and may be those of x.
    pub unsafe fn normalize(&self, norm: Norm, cursors: &mut Cursors<'_, T>) {
        // SAFETY: the panels are written before they are read, and all of x is read before the output
        // is written.
        unsafe {
            self.read(cursors);
            enter_with_fma(
                self.isa,
                #[inline(always)]
                |fma| {
                    for panel in 0..self.width.div_ceil(MOST_LANES) {
                        let panel = slice::from_raw_parts_mut(self.vector(panel, 0), self.len);
                        match norm {
                            Norm::Softmax => softmax(fma, panel),
                            Norm::Deviation { centres, epsilon } => {
                                self.standardize(panel, centres, epsilon)
                            }
                        }
                    }
                },
            );
            self.write(cursors);
        }
        cursors.iter_mut().flatten().for_each(|(starts, _)| starts.visit(self.width, |_, _| {}));
    }

    #[inline(always)]
    fn vector(&self, panel: usize, element: usize) -> *mut Lanes<T> {
        self.panels.wrapping_add(panel * self.len + element)
    }

    /// Copies x into the panels. Inlined, its stage would stay on the stack beside those of a [`Line`].
    ///
    /// # Safety
    /// As [`Self::normalize`].
    #[inline(never)]
    unsafe fn read(&self, [x, ..]: &Cursors<'_, T>) {
        let mut stage = Stage::new();
        // SAFETY: each row is one element of each line, and fits a stage.
        unsafe {
            enter(
                self.isa,
                #[inline(always)]
                || {
                    for element in 0..self.len {
                        let row = across(x, element)
                            .expect("there is an x")
                            .slice(self.width, &mut stage);
                        let (vectors, rest) = row.as_chunks::<MOST_LANES>();
                        for (panel, vector) in vectors.iter().enumerate() {
                            self.vector(panel, element).write(*vector);
                        }
                        if let Some(last) = rest.last() {
                            self.vector(vectors.len(), element)
                                .write(each(|lane| *rest.get(lane).unwrap_or(last)));
                        }
                    }
                },
            );
        }
    }

    /// Copies the panels to the output, with the weight and the bias.
    ///
    /// # Safety
    /// As [`Self::normalize`], and the panels must be written.
    #[inline(never)]
    unsafe fn write(&self, [_, out, weight, bias]: &Cursors<'_, T>) {
        let (mut stage, mut room, width) = (Stage::<T>::new(), Stage::new(), self.width);
        // SAFETY: each row is one element of each line, and fits a stage in whole vectors.
        unsafe {
            enter(
                self.isa,
                #[inline(always)]
                || {
                    for element in 0..self.len {
                        let row = stage.as_mut_ptr();
                        for panel in 0..width.div_ceil(MOST_LANES) {
                            row.cast::<Lanes<T>>().add(panel).write(*self.vector(panel, element));
                        }
                        let row = slice::from_raw_parts_mut(row, width);
                        if let Some(mut weights) = across(weight, element) {
                            let weights = weights.slice(width, &mut room);
                            row.iter_mut()
                                .zip(weights)
                                .for_each(|(value, &weight)| *value = *value * weight);
                        }
                        if let Some(mut biases) = across(bias, element) {
                            let biases = biases.slice(width, &mut room);
                            row.iter_mut()
                                .zip(biases)
                                .for_each(|(value, &bias)| *value = *value + bias);
                        }
                        across(out, element)
                            .expect("there is an output")
                            .write(width, |line| *row.get_unchecked(line));
                    }
                },
            );
        }
    }

    /// # Safety
    /// The processor must have `isa`.
    #[inline(always)]
    unsafe fn standardize(&self, panel: &mut [Lanes<T>], centres: bool, epsilon: f64) {
        let len = panel.len() as f64;
        let mean_of = |sums: Lanes<f64>| each(|lane| sums[lane] / len);
        let mean = if centres {
            mean_of(sum(panel, |x, _| -> f64 { x.into() }))
        } else {
            [0.0; MOST_LANES]
        };
        let mut high = each(|lane| <T as Real>::narrow(mean[lane]));
        let low = match centres && T::either(false, true) {
            true => mean_of(sum(panel, |x, lane| x - high[lane])),
            false => each(|lane| mean[lane] - high[lane].into()),
        };
        let mut low = each(|lane| <T as Real>::narrow(low[lane]));
        let squares = mean_of(sum(panel, |x, lane| {
            let deviation = x - high[lane] - low[lane];
            deviation * deviation
        }));
        let mut inverse =
            each(|lane| <T as Real>::narrow((squares[lane] + epsilon).sqrt().recip()));
        let is_sound = |lane: usize| sound_squares::<T>().contains(&(squares[lane] + epsilon));
        if !(0..MOST_LANES).fold(true, |all, lane| all & is_sound(lane)) {
            for lane in (0..MOST_LANES).filter(|&lane| !is_sound(lane)) {
                let origin = panel.as_mut_ptr().cast::<T>().wrapping_add(lane).cast_const();
                let x = Grid { origin, row: 0, col: MOST_LANES as isize };
                let line =
                    Line { isa: self.isa, len: self.len, x, out: x, weight: None, bias: None };
                // SAFETY: that is one lane of the panel.
                unsafe { line.normalize(Norm::Deviation { centres, epsilon }) };
                (high[lane], low[lane], inverse[lane]) = (T::ZERO, T::ZERO, T::ONE);
            }
        }
        map(panel, |x, lane| (x - high[lane] - low[lane]) * inverse[lane]);
    }
}

#[inline(always)]
fn softmax<T: Real>(fma: Fma, panel: &mut [Lanes<T>]) {
    let peaks = rows::peaks(panel, T::NEG_INFINITY);
    map(
        panel,
        #[inline(always)]
        |x, lane| decay(fma, x - peaks[lane]),
    );
    let totals = sum(panel, |weight, _| weight);
    let totals = each(|lane| T::narrow(totals[lane]));
    map(panel, |weight, lane| weight / totals[lane]);
}

#[inline(always)]
fn map<T: Copy>(panel: &mut [Lanes<T>], function: impl Fn(T, usize) -> T) {
    for vector in panel {
        for (lane, value) in vector.iter_mut().enumerate() {
            *value = function(*value, lane);
        }
        end_of_step();
    }
}

/// Of a term for each element of each lane.
#[inline(always)]
fn sum<T: Copy, S: Real>(panel: &[Lanes<T>], term: impl Fn(T, usize) -> S) -> Lanes<f64> {
    let mut totals = [0.0; MOST_LANES];
    for block in panel.chunks(BLOCK) {
        let sums = rows::fold(
            block,
            [S::narrow(0.0); MOST_LANES],
            #[inline(always)]
            |vector| each(|lane| term(vector[lane], lane)),
            #[inline(always)]
            |sums, terms| {
                end_of_step();
                each(|lane| sums[lane] + terms[lane])
            },
        );
        totals = each(|lane| totals[lane] + sums[lane].into());
    }
    totals
}
