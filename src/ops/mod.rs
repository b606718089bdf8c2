//! The tensor entry points: the general product on views, and the frameworks' names for its cases.

mod named;
mod packed;
mod plan;
mod product;
#[cfg(feature = "mixed")]
mod quantized;

pub use named::{addbmm, addmm, addmv, addr, affine, baddbmm, bmm, dot, matmul};
pub use packed::{Packed, RightOperand};
pub use plan::{Plan, PlanInputs};
pub use product::Product;
