//! MKL and OpenBLAS on a number of threads that changes during a run.

use std::ffi::c_int;

use crate::dynamic::{ROW_MAJOR, SharedLibrary, int};
use crate::float::Float;
use crate::openblas::OpenBlas;
use crate::route::Routes;
use crate::{Library, Mkl, Peers, Route, Shape, narrow};

/// The peers that [`Peers::blases`] gives.
pub const BLAS_PEERS: [&str; 3] = ["mkl", "mkl-intel", "openblas"];

pub(crate) const MKL_SET_THREADS: &str = "MKL_Set_Num_Threads_Local";

/// A library, and the threads that it may use. Its calls keep to them after [`Self::set_threads`].
#[derive(Clone, Copy)]
pub struct Blas<'a> {
    pub name: &'static str,
    threads: usize,
    maker: Maker<'a>,
}

#[derive(Clone, Copy)]
enum Maker<'a> {
    Mkl(&'a Mkl),
    OpenBlas(&'a OpenBlas),
}

impl Peers {
    /// Those of [`BLAS_PEERS`] that are present, each on `threads` threads.
    ///
    /// # Errors
    /// If a copy of MKL was linked without the functions for this.
    pub fn blases(&self, threads: usize) -> Result<Vec<Blas<'_>>, String> {
        let blases = self.present.iter().filter_map(|&(name, ref library)| match library {
            Library::Mkl(mkl) if !mkl.library.has(MKL_SET_THREADS) => {
                Some(Err(format!("{name} is out of date; run `benches/install-peers.sh {name}`")))
            }
            Library::Mkl(mkl) => Some(Ok(Blas { name, threads, maker: Maker::Mkl(mkl) })),
            Library::OpenBlas(openblas) => {
                Some(Ok(Blas { name, threads, maker: Maker::OpenBlas(openblas) }))
            }
            _ => None,
        });
        blases.collect()
    }
}

impl<'a> Blas<'a> {
    /// Makes the library's next calls from this thread use its number of threads.
    pub fn set_threads(self) {
        match self.maker {
            Maker::Mkl(mkl) => mkl.thread_setter()(self.threads),
            Maker::OpenBlas(openblas) => openblas.thread_setter()(self.threads),
        }
    }

    /// The library, if it is MKL.
    pub fn mkl(self) -> Option<&'a Mkl> {
        match self.maker {
            Maker::Mkl(mkl) => Some(mkl),
            Maker::OpenBlas(_) => None,
        }
    }

    fn library(self) -> SharedLibrary {
        match self.maker {
            Maker::Mkl(mkl) => mkl.library,
            Maker::OpenBlas(openblas) => openblas.library,
        }
    }

    fn routes<T: Float>(self, shape: &Shape) -> Vec<Route<T>> {
        let mut routes = Routes::new(self.name, *shape, self.threads);
        match self.maker {
            Maker::Mkl(mkl) => {
                mkl.offer(&mut routes);
                let (set_threads, gemm_loop) = (mkl.thread_setter(), mkl.library.cblas_loop(shape));
                routes.on_rayon("loop", move |items| {
                    set_threads(1);
                    gemm_loop(items);
                });
            }
            Maker::OpenBlas(openblas) => openblas.offer(&mut routes),
        }
        routes.finish()
    }

    /// Every route to a strided batch of f32.
    pub fn routes_f32(self, shape: &Shape) -> Vec<Route<f32>> {
        self.routes(shape)
    }

    /// Every route to a strided batch of f64.
    pub fn routes_f64(self, shape: &Shape) -> Vec<Route<f64>> {
        self.routes(shape)
    }

    /// The upper triangle of `X' X`, for a row-major X.
    pub fn gram(self, [rows, columns]: [usize; 2]) -> narrow::Route<f32, f32> {
        #[rustfmt::skip]
        type Syrk = unsafe extern "C" fn(
            c_int, c_int, c_int, c_int, c_int, f32, *const f32, c_int, f32, *mut f32, c_int,
        );
        const UPPER: c_int = 121;
        const TRANSPOSED: c_int = 112;
        // SAFETY: this is CBLAS's signature with 32-bit integers.
        let syrk: Syrk = unsafe { self.library().function("cblas_ssyrk") };
        let (n, k) = (int(columns), int(rows));
        narrow::Route::with_lens("syrk", [rows * columns, columns * columns], move |x, out| {
            // SAFETY: the route has checked that X is k by n, and the output n by n.
            unsafe {
                syrk(
                    ROW_MAJOR,
                    UPPER,
                    TRANSPOSED,
                    n,
                    k,
                    1.0,
                    x.as_ptr(),
                    n,
                    0.0,
                    out.as_mut_ptr(),
                    n,
                );
            }
        })
    }

    /// The 2-norm of `len` elements.
    pub fn norm(self, len: usize) -> narrow::Route<f32, f32> {
        // SAFETY: this is CBLAS's signature with 32-bit integers.
        let nrm2: unsafe extern "C" fn(c_int, *const f32, c_int) -> f32 =
            unsafe { self.library().function("cblas_snrm2") };
        narrow::Route::with_lens("nrm2", [len, 1], move |x, out| {
            // SAFETY: the route has checked the length.
            out[0] = unsafe { nrm2(int(len), x.as_ptr(), 1) };
        })
    }
}
