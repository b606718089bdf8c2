//! Tables that say which item or row of an operand each product takes.

use super::Product;
use crate::{
    algorithms::form::{Form, Pairing},
    api::{
        element::ProductOf,
        sparse::{Index, csr::Erased},
    },
    problem::{Indices, table::Table},
};

/// For [`Product::items`]: which items of A, of B and of the output each product takes.
///
/// The lists are equally long. An operand without one has an item for each product, or one for all.
///
/// ```
/// use batchgemm::{Items, Product, TensorRef};
///
/// // C[l] = the sum of A[i] B[j], over the triples (i, j, l).
/// let a = TensorRef::new(&[1.0, 2.0, 3.0], &[3, 1, 1])?;
/// let b = TensorRef::new(&[10.0, 100.0], &[2, 1, 1])?;
/// let items = Items::new().a(&[0_u32, 2, 1]).b(&[0_u32, 1, 1]).output(&[1_u32, 0, 1]);
/// assert_eq!(Product::new(a, b).items(items).eval()?.as_slice(), [300.0, 210.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Items<'a>([Option<Indices<'a>>; 3]);

impl<'a> Items<'a> {
    /// No lists yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The item of A for each product.
    pub fn a<I: Index>(self, indices: &'a [I]) -> Self {
        self.with(0, indices)
    }

    /// The item of B for each product.
    pub fn b<I: Index>(self, indices: &'a [I]) -> Self {
        self.with(1, indices)
    }

    /// The item of the output that each product is added to. They may repeat, and come in any order.
    pub fn output<I: Index>(self, indices: &'a [I]) -> Self {
        self.with(2, indices)
    }

    fn with<I: Index>(mut self, operand: usize, indices: &'a [I]) -> Self {
        self.0[operand] = Some(<I as Erased>::erase(indices));
        self
    }
}

/// For [`Product::rows`]: which items of B each row of A goes to.
///
/// ```
/// use batchgemm::{Product, Rows, TensorRef};
///
/// // Two tokens of one feature, and three experts.
/// let x = TensorRef::new(&[1.0, 2.0], &[2, 1])?;
/// let experts = Product::new(x, TensorRef::new(&[10.0, 20.0, 30.0], &[3, 1, 1])?);
/// let (choices, weights) = ([2_u32, 0, 1, 2], [0.5, 0.5, 1.0, 0.0]);
///
/// assert_eq!(experts.rows(Rows::by_offsets(&[0_u32, 1, 1, 2])).eval()?.as_slice(), [10.0, 60.0]);
/// assert_eq!(experts.rows(Rows::by_index(&choices, 2)).eval()?.as_slice(), [30.0, 10.0, 40.0, 60.0]);
/// assert_eq!(experts.rows(Rows::weighted(&choices, &weights, 2)).eval()?.as_slice(), [20.0, 40.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Rows<'a, T>(Table<'a, T>);

impl<'a, T> Rows<'a, T> {
    /// Rows `offsets[j]..offsets[j + 1]` go to item `j`. So there is one offset more than items, and
    /// they run from zero to the number of rows without falling. The result has a row for each of A's.
    pub fn by_offsets<I: Index>(offsets: &'a [I]) -> Self {
        Self(Table::Offsets(<I as Erased>::erase(offsets)))
    }

    /// Each token chooses `top` items, which `choices` lists token by token. A has a row for each token,
    /// or one for each choice. The result has a row for each choice.
    pub fn by_index<I: Index>(choices: &'a [I], top: usize) -> Self {
        Self(Table::Choices { items: <I as Erased>::erase(choices), top, weights: None })
    }

    /// As [`Self::by_index`], with a weight for each choice. The result has a row for each token: the sum
    /// of its weighted products, in the order of their items.
    pub fn weighted<I: Index>(choices: &'a [I], weights: &'a [T], top: usize) -> Self {
        Self(Table::Choices { items: <I as Erased>::erase(choices), top, weights: Some(weights) })
    }
}

impl<'a, T: ProductOf<A, B>, A: Copy + Sync, B: Copy + Sync> Product<'a, T, A, B> {
    /// Pairs the items of stacks `[items, m, k]` and `[items, k, n]` by [a table](Items). A matrix is a
    /// stack of one.
    ///
    /// Each item of the output is the sum of its products, in the table's order, and then gets alpha, beta
    /// and all the rest once, even if it has none. [`Self::eval`] makes as many items as the indices reach.
    /// A [`Plan`](crate::Plan) keeps the table, sorted. It runs on the native backend.
    ///
    /// The product is an `Err` for an index out of range, and for lists of different lengths.
    pub fn items(self, items: Items<'a>) -> Self {
        self.with_table(Table::Items(items.0))
    }

    /// Sends the rows of a matrix A to the items of a stack `[items, k, n]` by [a table](Rows), as a
    /// mixture of experts does. An item that gets no row is never read.
    ///
    /// The addends broadcast to the result, which is a matrix. A [`Plan`](crate::Plan) keeps the table and
    /// its weights. It runs on the native backend.
    ///
    /// The product is an `Err` for an index out of range, for offsets that fall, and for a table that
    /// does not fit the rows.
    pub fn rows(self, rows: Rows<'a, T>) -> Self {
        self.with_table(rows.0)
    }

    fn with_table(self, table: Table<'a, T>) -> Self {
        let mut form = Form::of_table(table);
        if self.form.is_some() {
            form.pairing = Pairing::Refused("a product takes one table, and a contraction none");
        }
        Self { form: Some(form), ..self }
    }
}
