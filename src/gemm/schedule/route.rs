//! The answer to "how will this product run?".

use core::fmt;

use crate::options::{Backend, Isa};

/// Which backend, instruction set and kernel a product uses.
///
/// ```
/// use batchgemm::{Backend, Product, Tensor, TensorRef};
///
/// let a = TensorRef::new(&[1.0_f32; 16], &[4, 4])?;
/// let mut out = Tensor::zeros(&[4, 4])?;
/// let route = Product::new(a, a).backend(Backend::Native).route(&out.view_mut())?;
/// assert_eq!(route.backend(), Backend::Native);
/// println!("{route}"); // native (avx2): small squares
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub(crate) backend: Backend,
    pub(crate) isa: Option<Isa>,
    pub(crate) kernel: &'static str,
    pub(crate) is_generated: bool,
}

impl Route {
    pub(super) fn native(isa: Isa, kernel: &'static str) -> Self {
        Self { backend: Backend::Native, isa: Some(isa), kernel, is_generated: false }
    }

    /// The backend that does the work: never [`Backend::Auto`], and [`Backend::Native`] where the
    /// vendor library that was asked for cannot take the product.
    #[must_use]
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The instruction set, or `None` for a vendor library, which chooses its own.
    #[must_use]
    pub fn isa(&self) -> Option<Isa> {
        self.isa
    }

    /// The kernel, as text for diagnosis. It may change in any release.
    #[must_use]
    pub fn kernel(&self) -> &str {
        self.kernel
    }

    /// Whether that kernel has been generated for this very shape. Where one can be, a
    /// [`Plan`](crate::Plan) gets it at once, and other calls when they have repaid it. The result has
    /// the same bits either way, and a thread with only a part of an item may use the static kernel.
    /// The blocks of a larger product get kernels once they have repaid them, which this does not show.
    #[must_use]
    pub fn is_generated(&self) -> bool {
        self.is_generated
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.isa {
            Some(isa) => write!(formatter, "{} ({isa}): {}", self.backend, self.kernel),
            None => write!(formatter, "{}: {}", self.backend, self.kernel),
        }?;
        formatter.write_str(if self.is_generated { ", generated" } else { "" })
    }
}
