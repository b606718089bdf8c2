//! How many threads a call may use.

use batchgemm::Options;

/// The threads that a product may use. One that is too small to gain from them uses none.
#[derive(Clone, Copy, Debug)]
pub enum Parallelism {
    /// Only the calling thread.
    None,
    /// At most this many, with help from the current rayon pool; zero means the size of the pool.
    /// `BATCHGEMM_NUM_THREADS` caps either.
    #[cfg(feature = "rayon")]
    Rayon(usize),
}

impl Parallelism {
    #[inline(always)]
    pub(crate) fn options(self) -> Options {
        match self {
            Self::None => Options::new().threads(1),
            #[cfg(feature = "rayon")]
            Self::Rayon(0) => Options::new(),
            #[cfg(feature = "rayon")]
            Self::Rayon(threads) => Options::new().threads(threads.min(users_cap())),
        }
    }
}

/// A count in the options would override the variable. But here the count comes from a library,
/// which usually passes the number of cores, and the variable from the person who runs it.
#[cfg(feature = "rayon")]
fn users_cap() -> usize {
    // Not a `LazyLock`, which a `fork` could catch locked.
    static CAP: once_cell::race::OnceBox<usize> = once_cell::race::OnceBox::new();
    *CAP.get_or_init(|| {
        let value = std::env::var("BATCHGEMM_NUM_THREADS").unwrap_or_default();
        value.trim().parse().ok().filter(|&cap| cap > 0).unwrap_or(usize::MAX).into()
    })
}

#[cfg(all(test, feature = "rayon"))]
mod tests {
    use super::*;

    #[test]
    fn the_users_cap_holds_whatever_the_caller_asks_for() {
        // SAFETY: this is the only test of its process.
        unsafe { std::env::set_var("BATCHGEMM_NUM_THREADS", "3") };
        assert_eq!(Parallelism::Rayon(0).options(), Options::new());
        assert_eq!(Parallelism::Rayon(8).options(), Options::new().threads(3));
        assert_eq!(Parallelism::Rayon(2).options(), Options::new().threads(2));
        assert_eq!(Parallelism::None.options(), Options::new().threads(1));
    }
}
