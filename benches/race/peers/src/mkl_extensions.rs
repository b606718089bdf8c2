//! MKL's calls beyond CBLAS: packed weights, 8-bit integers, sparse products and vector functions.
//!
//! Every matrix is dense and row-major, but for the sparse one. MKL lays packed weights out for the
//! number of threads that is set as it packs them.

use std::ffi::{c_int, c_void};

use crate::dynamic::{Cblas, ROW_MAJOR, int};
use crate::narrow::Route;
use crate::{Mkl, Shape};

const NOT_TRANSPOSED: c_int = 111;
const PACKED: c_int = 151;
const B_MATRIX: c_int = 162;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

impl Mkl {
    /// Room for the packed B of `routine`.
    fn packing_room(&self, routine: &str, &Shape { m, n, k, .. }: &Shape) -> Vec<CacheLine> {
        type Size = unsafe extern "C" fn(c_int, c_int, c_int, c_int) -> usize;
        // SAFETY: this is the signature in mkl_cblas.h, and the function only computes a size.
        let bytes = unsafe {
            let size: Size = self.library.function(&format!("cblas_{routine}_pack_get_size"));
            size(B_MATRIX, int(m), int(n), int(k))
        };
        vec![CacheLine([0; 64]); bytes.div_ceil(size_of::<CacheLine>())]
    }

    /// One product with `b`, which is k by n, packed beforehand.
    ///
    /// # Panics
    /// If `b` is shorter than that.
    pub fn packed(&self, shape: &Shape, b: &[f32]) -> Route<f32, f32> {
        #[rustfmt::skip]
        type Pack = unsafe extern "C" fn(
            c_int, c_int, c_int, c_int, c_int, c_int, f32, *const f32, c_int, *mut CacheLine,
        );
        #[rustfmt::skip]
        type Compute = unsafe extern "C" fn(
            c_int, c_int, c_int, c_int, c_int, c_int,
            *const f32, c_int, *const CacheLine, c_int, f32, *mut f32, c_int,
        );
        // SAFETY: these are the signatures in mkl_cblas.h.
        let (pack, compute): (Pack, Compute) = unsafe {
            (
                self.library.function("cblas_sgemm_pack"),
                self.library.function("cblas_sgemm_compute"),
            )
        };
        let Cblas::<f32> { m, n, k, .. } = Cblas::new(shape);
        let (b, mut packed) = (b[..shape.k * shape.n].as_ptr(), self.packing_room("sgemm", shape));
        // SAFETY: B is k by n, and the room is what MKL asked for.
        unsafe {
            pack(ROW_MAJOR, B_MATRIX, NOT_TRANSPOSED, m, n, k, 1.0, b, n, packed.as_mut_ptr())
        };
        Route::new("packed", shape, move |a, c| {
            let (a, b, c) = (a.as_ptr(), packed.as_ptr(), c.as_mut_ptr());
            // SAFETY: the route has checked A and C, and B was packed for these sizes.
            unsafe { compute(ROW_MAJOR, NOT_TRANSPOSED, PACKED, m, n, k, a, k, b, n, 0.0, c, n) };
        })
    }

    /// As [`Self::packed`], for u8 times i8. Without VNNI it is exact only for an A under 128.
    pub fn packed_int8(&self, shape: &Shape, b: &[i8]) -> Route<u8, i32> {
        #[rustfmt::skip]
        type Pack = unsafe extern "C" fn(
            c_int, c_int, c_int, c_int, c_int, c_int, *const i8, c_int, *mut CacheLine,
        );
        #[rustfmt::skip]
        type Compute = unsafe extern "C" fn(
            c_int, c_int, c_int, c_int, c_int, c_int, c_int,
            f32, *const u8, c_int, i8, *const CacheLine, c_int, i8, f32, *mut i32, c_int, &i32,
        );
        const ONE_OFFSET: c_int = 173;
        // SAFETY: these are the signatures in mkl_cblas.h.
        let (pack, compute): (Pack, Compute) = unsafe {
            (
                self.library.function("cblas_gemm_s8u8s32_pack"),
                self.library.function("cblas_gemm_s8u8s32_compute"),
            )
        };
        let Cblas::<f32> { m, n, k, .. } = Cblas::new(shape);
        let b = b[..shape.k * shape.n].as_ptr();
        let mut packed = self.packing_room("gemm_s8u8s32", shape);
        // SAFETY: B is k by n, and the room is what MKL asked for.
        unsafe { pack(ROW_MAJOR, B_MATRIX, NOT_TRANSPOSED, m, n, k, b, n, packed.as_mut_ptr()) };
        Route::new("packed", shape, move |a, c| {
            let (a, b, c) = (a.as_ptr(), packed.as_ptr(), c.as_mut_ptr());
            // SAFETY: the route has checked A and C, and B was packed for these sizes.
            #[rustfmt::skip]
            unsafe {
                compute(
                    ROW_MAJOR, NOT_TRANSPOSED, PACKED, ONE_OFFSET, m, n, k,
                    1.0, a, k, 0, b, n, 0, 0.0, c, n, &0,
                );
            };
        })
    }

    /// `S D`, or `S' D` if `transposed`, for an S of m by k in CSR form and a D of n columns.
    ///
    /// # Panics
    /// If the arrays do not describe such an S, or MKL reports a failure.
    pub fn sparse(
        &self,
        [m, n, k]: [usize; 3],
        (offsets, columns, values): (&[u32], &[u32], &[f32]),
        transposed: bool,
    ) -> Route<f32, f32> {
        /// `matrix_descr`: the kind of matrix, its triangle and its diagonal.
        #[repr(C)]
        struct Description(c_int, c_int, c_int);
        const GENERAL: Description = Description(20, 42, 50);
        type Handle = *mut c_void;
        #[rustfmt::skip]
        type Create = unsafe extern "C" fn(
            &mut Handle, c_int, c_int, c_int, *const c_int, *const c_int, *const c_int, *const f32,
        ) -> c_int;
        #[rustfmt::skip]
        type Multiply = unsafe extern "C" fn(
            c_int, f32, Handle, Description, c_int, *const f32, c_int, c_int, f32, *mut f32, c_int,
        ) -> c_int;
        type Destroy = unsafe extern "C" fn(Handle) -> c_int;
        // SAFETY: these are the signatures in mkl_spblas.h.
        let (create, multiply, destroy): (Create, Multiply, Destroy) = unsafe {
            (
                self.library.function("mkl_sparse_s_create_csr"),
                self.library.function("mkl_sparse_s_mm"),
                self.library.function("mkl_sparse_destroy"),
            )
        };
        assert!(offsets.len() == m + 1 && offsets.is_sorted());
        assert_eq!([columns.len(), values.len()], [offsets[m] as usize; 2]);
        assert!(columns.iter().all(|&column| (column as usize) < k));
        let [offsets, columns] = [offsets, columns]
            .map(|indices| Vec::from_iter(indices.iter().map(|&index| int(index as usize))));
        let values = values.to_vec();
        let (operation, lens) =
            if transposed { (11, [m * n, k * n]) } else { (10, [k * n, m * n]) };
        let [m, n, k] = [m, n, k].map(int);
        Route::with_lens("sparse", lens, move |dense, out| {
            let (starts, ends) = (offsets.as_ptr(), offsets[1..].as_ptr());
            let (dense, out, mut s) = (dense.as_ptr(), out.as_mut_ptr(), std::ptr::null_mut());
            // SAFETY: S was checked above, and the route has checked D and the output. The handle
            // only borrows the arrays, and MKL changes them only if asked to order or set values.
            unsafe {
                assert_eq!(
                    create(&mut s, 0, m, k, starts, ends, columns.as_ptr(), values.as_ptr()),
                    0
                );
                assert_eq!(
                    multiply(operation, 1.0, s, GENERAL, ROW_MAJOR, dense, n, n, 0.0, out, n),
                    0
                );
                destroy(s);
            }
        })
    }

    /// The exponentials of `len` elements, within 4 ulps as batchgemm's are.
    pub fn exp(&self, len: usize) -> Route<f32, f32> {
        const LOW_ACCURACY: i64 = 1;
        // SAFETY: this is the signature in mkl_vml_functions.h.
        let exp: unsafe extern "C" fn(c_int, *const f32, *mut f32, i64) =
            unsafe { self.library.function("vmsExp") };
        Route::with_lens("vector", [len; 2], move |x, out| {
            // SAFETY: the route has checked both lengths.
            unsafe { exp(int(len), x.as_ptr(), out.as_mut_ptr(), LOW_ACCURACY) };
        })
    }
}
