//! The answer to "how will this product run?".

use core::fmt;

use crate::options::{Backend, Isa};

/// Which backend, instruction set and kernel a product uses. For a contraction of
/// [more than two operands](crate::Product::and) they are those of the last step, and its text ends in
/// the order of the steps.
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
    pub(crate) order: Order,
}

/// The first of the pairs in which several operands are contracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Order {
    pairs: [[u16; 2]; 15],
    count: u32,
}

impl Order {
    pub const NONE: Self = Self { pairs: [[0; 2]; _], count: 0 };

    pub fn push(&mut self, pair: [usize; 2]) {
        if let Some(place) = self.pairs.get_mut(self.count as usize) {
            *place = pair.map(|operand| operand as u16);
        }
        self.count += 1;
    }
}

impl Route {
    pub(crate) fn native(isa: Isa, kernel: &'static str) -> Self {
        Self {
            backend: Backend::Native,
            isa: Some(isa),
            kernel,
            is_generated: false,
            order: Order::NONE,
        }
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
        formatter.write_str(if self.is_generated { ", generated" } else { "" })?;
        let Order { pairs, count } = self.order;
        for (step, [left, right]) in pairs.iter().take(count as usize).enumerate() {
            write!(formatter, "{} ({left}, {right})", if step == 0 { ", last of" } else { "" })?;
        }
        formatter.write_str(if count as usize > pairs.len() { " …" } else { "" })
    }
}
