//! MKL, through its strided batch call, its grouped one and its plain one.
//!
//! On another maker's processor MKL holds back its best kernels. So it runs twice: as Intel ships
//! it, and as a second copy that is told that the processor is Intel's.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;

use crate::Shape;
use crate::blas::MKL_SET_THREADS;
use crate::dynamic::{Cblas, ROW_MAJOR, SharedLibrary, int};
use crate::float::Float;
use crate::route::{Items, Routes};

#[rustfmt::skip]
type Strided<T> = unsafe extern "C" fn(
    c_int, c_int, c_int, c_int, c_int, c_int,
    T, *const T, c_int, c_int, *const T, c_int, c_int, T, *mut T, c_int, c_int, c_int,
);
type Ints = *const c_int;
#[rustfmt::skip]
type Grouped<T> = unsafe extern "C" fn(
    c_int, Ints, Ints, Ints, Ints, Ints,
    *const T, *const *const T, Ints, *const *const T, Ints, *const T, *const *mut T, Ints, c_int, Ints,
);

/// The loaded library.
pub struct Mkl {
    pub(crate) description: String,
    pub(crate) library: SharedLibrary,
}

impl Mkl {
    pub(crate) fn environment(threads: usize) -> Vec<(&'static str, String)> {
        let layer = if threads > 1 { "INTEL" } else { "SEQUENTIAL" };
        vec![("MKL_THREADING_LAYER", layer.to_owned()), ("MKL_NUM_THREADS", threads.to_string())]
    }

    pub(crate) fn load(threads: usize) -> Result<Self, String> {
        if threads > 1 {
            // MKL asks for it by name, and its folder is not on the search path.
            SharedLibrary::open("mkl", "libiomp5.so")?;
        }
        let library = SharedLibrary::open("mkl", "libmkl_rt.so.3")?;
        // SAFETY: this is the signature in mkl_service.h.
        unsafe {
            // 32-bit integers, whatever the environment says.
            library.function::<unsafe extern "C" fn(c_int) -> c_int>("MKL_Set_Interface_Layer")(0);
        }
        Ok(Self::start("mkl", library, threads))
    }

    /// The copy that takes its Intel code path on any processor, described as `name`.
    pub(crate) fn load_intel_path(name: &str, threads: usize) -> Result<Self, String> {
        let file = if threads > 1 {
            // As above.
            SharedLibrary::open("mkl-intel", "libiomp5.so")?;
            "libmkl_intel_thread.so"
        } else {
            "libmkl_sequential.so"
        };
        Ok(Self::start(name, SharedLibrary::open("mkl-intel", file)?, threads))
    }

    fn start(name: &str, library: SharedLibrary, threads: usize) -> Self {
        let mut text = [0_u8; 256];
        // SAFETY: this is the signature in mkl_service.h, and `text` is longer than MKL is told.
        unsafe {
            library.function::<unsafe extern "C" fn(*mut u8, c_int)>("MKL_Get_Version_String")(
                text.as_mut_ptr(),
                255,
            );
        }
        // The first product loads the kernels, which must not count as a slow turn.
        let mut routes = Routes::new("mkl", Shape::cube(1, 1), threads);
        routes.whole("loop", library.cblas_loop::<f32>(&routes.shape));
        routes.finish()[0].run(&[1.0], &[1.0], &mut [0.0]);

        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        let version = text.split([' ', '-']).skip_while(|word| *word != "Version").nth(1);
        Self { description: format!("{name} {}", version.unwrap_or_default()), library }
    }

    /// Sets how many threads the calling thread's calls use.
    pub(crate) fn thread_setter(&self) -> impl Fn(usize) + Copy + use<> {
        // SAFETY: this is the signature in mkl_service.h.
        let set_threads: unsafe extern "C" fn(c_int) -> c_int =
            unsafe { self.library.function(MKL_SET_THREADS) };
        move |threads| {
            // SAFETY: it takes any count, and changes only the calling thread's state.
            unsafe { set_threads(int(threads)) };
        }
    }

    pub(crate) fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        let shape = routes.shape;
        routes.whole("loop", self.library.cblas_loop(&shape));
        if shape.batch == 1 {
            return;
        }

        // SAFETY: this is the signature in mkl_cblas.h.
        let strided: Strided<T> =
            unsafe { self.library.function(&format!("cblas_{}gemm_batch_strided", T::LETTER)) };
        let Cblas { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = Cblas::new(&shape);
        let [bsa, bsb, bsc] = shape.storage().map(|operand| int(operand.batch_stride));
        // SAFETY: `Items` vouches for `count` items of this shape.
        routes.whole("strided batch", move |Items { a, b, c, count, .. }| unsafe {
            strided(
                ROW_MAJOR,
                transa,
                transb,
                m,
                n,
                k,
                alpha,
                a,
                lda,
                bsa,
                b,
                ldb,
                bsb,
                beta,
                c,
                ldc,
                bsc,
                int(count),
            );
        });

        let mut arrays = Arrays::new(self.library, &[shape]);
        routes.whole("grouped batch", move |items| {
            // The buffers stay put during a race, so only the first call pays for the pointers.
            if arrays.c.is_empty() || (arrays.a[0], arrays.b[0], arrays.c[0]) != items.at(0) {
                (arrays.a, arrays.b, arrays.c) =
                    (0..items.count).map(|index| items.at(index)).collect();
            }
            // SAFETY: the arrays hold the pointers that `Items` vouches for.
            unsafe { arrays.run() };
        });
    }

    /// Prepares `cblas_sgemm_batch` over `groups`.
    ///
    /// # Panics
    /// If a list or a matrix does not fit its group's shape.
    pub fn grouped<'a>(&self, groups: Vec<Group<'a>>) -> GroupedCall<'a> {
        let shapes: Vec<_> = groups.iter().map(|group| group.shape).collect();
        let mut arrays = Arrays::new(self.library, &shapes);
        for Group { shape, a, b, c } in groups {
            let [extent_a, extent_b, extent_c] = shape.storage().map(|operand| operand.extent);
            assert_eq!([a.len(), b.len(), c.len()], [shape.batch; 3]);
            arrays.a.extend(a.into_iter().map(|a| a[..extent_a].as_ptr()));
            arrays.b.extend(b.into_iter().map(|b| b[..extent_b].as_ptr()));
            arrays.c.extend(c.into_iter().map(|c| c[..extent_c].as_mut_ptr()));
        }
        GroupedCall { arrays, matrices: PhantomData }
    }
}

/// Items of one shape that lie anywhere in memory.
pub struct Group<'a> {
    pub shape: Shape,
    pub a: Vec<&'a [f32]>,
    pub b: Vec<&'a [f32]>,
    pub c: Vec<&'a mut [f32]>,
}

/// A call of `cblas_sgemm_batch` with its arrays filled in.
pub struct GroupedCall<'a> {
    arrays: Arrays<f32>,
    matrices: PhantomData<&'a mut [f32]>,
}

impl GroupedCall<'_> {
    /// Computes every group.
    pub fn run(&mut self) {
        // SAFETY: each pointer came from a slice that is long enough and still borrowed.
        unsafe { self.arrays.run() };
    }
}

/// The arguments of `cblas_?gemm_batch`.
struct Arrays<T> {
    function: Grouped<T>,
    /// For each group: transa, transb, m, n, k, lda, ldb, ldc and its number of items.
    integers: [Vec<c_int>; 9],
    alpha: Vec<T>,
    beta: Vec<T>,
    a: Vec<*const T>,
    b: Vec<*const T>,
    c: Vec<*mut T>,
}

impl<T: Float> Arrays<T> {
    fn new(library: SharedLibrary, shapes: &[Shape]) -> Self {
        let mut integers: [Vec<c_int>; 9] = Default::default();
        let (mut alphas, mut betas) = (Vec::new(), Vec::new());
        for shape in shapes {
            let Cblas { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = Cblas::new(shape);
            let values = [transa, transb, m, n, k, lda, ldb, ldc, int(shape.batch)];
            integers.iter_mut().zip(values).for_each(|(array, value)| array.push(value));
            alphas.push(alpha);
            betas.push(beta);
        }
        Self {
            // SAFETY: this is the signature in mkl_cblas.h.
            function: unsafe { library.function(&format!("cblas_{}gemm_batch", T::LETTER)) },
            integers,
            alpha: alphas,
            beta: betas,
            a: Vec::new(),
            b: Vec::new(),
            c: Vec::new(),
        }
    }

    /// # Safety
    /// `a`, `b` and `c` must point to a valid matrix for every item of every group.
    unsafe fn run(&self) {
        let [transa, transb, m, n, k, lda, ldb, ldc, sizes] =
            self.integers.each_ref().map(|array| array.as_ptr());
        let (alpha, beta, groups) =
            (self.alpha.as_ptr(), self.beta.as_ptr(), int(self.alpha.len()));
        let (a, b, c) = (self.a.as_ptr(), self.b.as_ptr(), self.c.as_ptr());
        // SAFETY: the caller's promise; the other arrays have one entry for each group.
        unsafe {
            (self.function)(
                ROW_MAJOR, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, groups,
                sizes,
            );
        }
    }
}
