//! Which kernels exist for each lane type and instruction set: tile shapes as data.

use super::kernel::Kernel;
use crate::{number::Number, options::Isa};

/// Every panel's width in bytes divides this.
pub(super) const WIDEST_PANEL_BYTES: usize = 256;

/// The kernels for one vector type.
pub(crate) struct Table<L: 'static> {
    pub lanes: usize,
    /// The vectors across the main tile, and so across a panel of packed B.
    pub panel: usize,
    /// Tiles by vectors, then by rows, each counted from one. Every width up to `panel + 1` has
    /// some; a wider one may have none.
    pub tiles: &'static [&'static [Kernel<L>]],
    /// Tiles of two overlapping half vectors, by rows.
    pub halves: &'static [Kernel<L>],
    /// Kernels that keep B in registers, by depth: for two halves, one vector and two vectors.
    pub resident: [&'static [Kernel<L>]; 3],
    pub pack: Kernel<L>,
    pub transpose: Kernel<L>,
    /// For a B of 2 by 2 and of 4 by 4.
    pub squares: Option<[Kernel<L>; 2]>,
    /// Only an instruction set's widest table has these.
    pub thin: Option<Thin<L>>,
    /// The table for rows that fill at most half a vector. The last one serves a single column.
    pub narrower: Option<&'static Self>,
}

/// Kernels for an A of few rows.
pub(crate) struct Thin<L> {
    /// For one row, and for more.
    pub dots: [Kernel<L>; 2],
    pub dot: Kernel<L>,
    pub sweep: Kernel<L>,
}

impl<L> Table<L> {
    /// This table or a narrower one: the one for rows of `cols` elements.
    #[inline]
    pub fn fitting(&'static self, cols: usize) -> &'static Self {
        let mut table = self;
        while let Some(narrower) = table.narrower.filter(|narrower| cols <= narrower.lanes) {
            table = narrower;
        }
        table
    }

    /// The vectors that a row of `cols` elements takes.
    #[inline]
    pub fn vectors(&self, cols: usize) -> usize {
        // `lanes` is a power of two, and a division would show in the time of a tiny product.
        (cols + self.lanes - 1) >> self.lanes.trailing_zeros()
    }

    /// The elements across a panel.
    #[inline]
    pub fn width(&self) -> usize {
        self.panel * self.lanes
    }
}

/// A type that vectors hold.
pub(crate) trait Lane: Number<Part = Self> + Default {
    /// The widest table of `isa`, which the processor must have for its kernels to be called.
    fn table(isa: Isa) -> &'static Table<Self>;
}

/// A [`Table`] for vector type `$simd`, each kernel compiled by way of the function `$enter`.
macro_rules! table {
    (
        $enter:ident, $simd:ty, panel: $panel:literal, $(dots: $dots:literal,)?
        halves: [$($half_rows:literal)+],
        tiles: { $($vectors:literal: [$($rows:literal)*])+ },
        resident: { 1: [$($depth:literal)*] 2: [$($wide_depth:literal)*] },
        narrower: $narrower:expr
    ) => {
        Table {
            lanes: <$simd as Simd>::LANES,
            panel: {
                assert!(super::WIDEST_PANEL_BYTES.is_multiple_of($panel * size_of::<$simd>()));
                $panel
            },
            tiles: &[$(&[$($enter::<_, Tiles<$simd, $rows, $vectors, false, $panel>>),*]),+],
            halves: &[$($enter::<_, Tiles<$simd, $half_rows, 1, true, $panel>>),+],
            resident: [
                &[$($enter::<_, Resident<$simd, $depth, 1, true>>),*],
                &[$($enter::<_, Resident<$simd, $depth, 1, false>>),*],
                &[$($enter::<_, Resident<$simd, $wide_depth, 2, false>>),*],
            ],
            pack: $enter::<_, Pack<$simd, $panel>>,
            transpose: $enter::<_, Transpose<$simd, $panel>>,
            squares: None,
            thin: table!(@optional $(super::Thin {
                dots: [$enter::<_, Dots<$simd, 1>>, $enter::<_, Dots<$simd, $dots>>],
                dot: $enter::<_, Dot<$simd>>,
                sweep: $enter::<_, Sweep<$simd>>,
            })?),
            narrower: $narrower,
        }
    };
    (@optional) => { None };
    (@optional $kernel:expr) => { Some($kernel) };
}

/// For rows of at most one vector.
macro_rules! narrow_table {
    ($enter:ident, $simd:ty, [$($size:literal)+], $narrower:expr) => {
        table!(
            $enter, $simd, panel: 1,
            halves: [$($size)+],
            tiles: { 1: [$($size)+] },
            resident: { 1: [$($size)+] 2: [] },
            narrower: $narrower
        )
    };
}

/// Few kernels, for types and targets where build time counts for more than the last of the speed.
macro_rules! compact_table {
    ($enter:ident, $simd:ty, $narrower:expr) => {
        table!(
            $enter, $simd, panel: 2, dots: 2,
            halves: [1 2],
            tiles: { 1: [1 2] 2: [1 2 3 4] 3: [1 2] },
            resident: { 1: [] 2: [] },
            narrower: $narrower
        )
    };
}

/// For 32 registers: 24 sums in the main tile.
#[allow(unused_macros, reason = "a target may have no instruction set but the portable one")]
macro_rules! table_of_32_registers {
    ($enter:ident, $simd:ty, $narrower:expr) => {
        table!(
            $enter, $simd, panel: 4, dots: 4,
            halves: [1 2 3 4 5 6 7 8],
            tiles: {
                1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4 5 6 7 8] 3: [1 2 3 4 5 6]
                4: [1 2 3 4 5 6] 5: [1 2 3 4] 6: [] 7: [] 8: [1]
            },
            resident: { 1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4 5 6 7 8] },
            narrower: $narrower
        )
    };
}

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
mod portable;
#[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
mod x86;

macro_rules! lanes {
    ($($lane:ty: $portable:ident, $avx2:ident, $avx512:ident $(, $neon:ident)?;)+) => {$(
        impl Lane for $lane {
            #[inline]
            fn table(isa: Isa) -> &'static Table<Self> {
                match isa {
                    #[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
                    Isa::Avx2 => &x86::$avx2,
                    #[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
                    Isa::Avx512 => &x86::$avx512,
                    $(
                        #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
                        Isa::Neon => &neon::$neon,
                    )?
                    _ => &portable::$portable,
                }
            }
        }
    )+};
}

lanes! {
    f32: F32, AVX2_F32, AVX512_F32, F32;
    f64: F64, AVX2_F64, AVX512_F64, F64;
    i32: I32, AVX2_I32, AVX2_I32;
}

/// No common vector unit multiplies 64-bit integers faster than the scalar one does.
impl Lane for i64 {
    fn table(_: Isa) -> &'static Table<Self> {
        &portable::I64
    }
}
