//! Products of a sparse matrix in compressed rows (CSR) and a dense matrix or vector.
//!
//! | product | call |
//! |---|---|
//! | `S D` | `Product::sparse_dense(s, d)` |
//! | `S' D` | `Product::sparse_dense(s.transposed(), d)` |
//! | `D S` | `Product::dense_sparse(d, s)` |
//! | `D S'` | `Product::dense_sparse(d, s.transposed())` |
//!
//! ```
//! use batchgemm::{TensorMut, TensorRef, sparse::{Csr, Product}};
//!
//! // An embedding lookup: two tokens pick rows 2 and 0 of a table.
//! let tokens = Csr::new([2, 3], &[0_u32, 1, 2], &[2, 0], &[1.0_f32, 1.0])?;
//! let mut table = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
//! let found = Product::sparse_dense(tokens, TensorRef::new(&table, &[3, 2])?).eval()?;
//! assert_eq!(found.as_slice(), [5.0, 6.0, 1.0, 2.0]);
//!
//! // A step down its gradient, in place.
//! let gradient = TensorRef::new(&[2.0, 2.0, 4.0, 4.0], &[2, 2])?;
//! let step = Product::sparse_dense(tokens.transposed(), gradient).alpha(-0.5).beta(1.0);
//! step.write_to(TensorMut::new(&mut table, &[3, 2])?)?;
//! assert_eq!(table, [-1.0, 0.0, 3.0, 4.0, 4.0, 5.0]);
//! # Ok::<(), batchgemm::Error>(())
//! ```
//!
//! The [crate's rules](crate#the-rules) hold, with one addition: only stored entries take part. A
//! NaN in `D` reaches the output through a stored zero, but not through an absent entry.
//!
//! Every [`Element`](crate::Element) is taken. The real floating-point types have vector kernels;
//! integers and complex numbers run in plain loops. Sparse products always run natively.

pub(super) mod csr;
mod product;

pub use csr::{Csr, Index};
pub use product::Product;
