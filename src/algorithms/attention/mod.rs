//! Attention with an online softmax, on the dense engine.
//!
//! Some queries of one group pass over the keys a block at a time. Each keeps its greatest score so
//! far, and the sums of its weights and of its weighted values, which shrink whenever that peak
//! grows. So only the scores of one strip of queries against one block ever exist.
//!
//! Few queries against many keys form several such partial sums, which threads may share out. They
//! are merged in the order of the keys, whoever formed them.

mod blocking;

mod matrix;
mod softmax;
mod sums;

pub(crate) use self::blocking::Blocking;
use self::{matrix::Kept, softmax::Pass, sums::Sums};
use crate::{
    error::Error,
    gemm::{Factor, Settings},
    heap::NoMemory,
    machine::Machine,
    number::Number,
    options::Isa,
    parallel::{
        self, Cut, Extent, Task,
        scratch::{Purpose, Room, Scratch, Shared, bytes_for},
    },
    problem::attention::{Attention, AttentionViews},
    simd::float::Real,
    view::TensorMut,
};

/// Checks an attention, and writes all of `output` without reading it.
pub(crate) fn attend<T, K>(
    views: &AttentionViews<'_, T, K>,
    output: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error>
where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    let (attention, isa) = (&views.check(output)?, settings.isa());
    if views.scale.is_some_and(|scale| !scale.is_finite()) {
        return Err(Error::Unsupported { reason: "the scale of an attention must be finite" });
    }
    let scale = views.scale.unwrap_or(<T as Real>::narrow((attention.dim as f64).sqrt().recip()));
    if attention.groups == 0 {
        return Ok(());
    }
    let blocking = Blocking::new(attention, Machine::host());
    let (call, work) = (Call { attention, blocking, scale, isa }, blocking.work(attention));
    let bytes = bytes_for::<T, 6>(softmax::buffer_lens(attention, &blocking, blocking.rows, isa));
    // SAFETY: settings name an instruction set of this processor, and the tasks cover the work once.
    unsafe {
        let threads = parallel::worth(work.cycles, settings.max_threads());
        let cut = (threads > 1).then(|| parallel::cut(work, Machine::host(), threads));
        let needs = (Purpose::Operands, bytes + bytes_for::<T, 2>(call.sum_lens(blocking.rows)));
        match cut {
            Some(cut) if cut.shares_out_sums() => call.in_partial_sums(&cut, bytes),
            Some(cut) => cut.run(needs, &|task, room| call.whole(task, room)),
            None => Scratch::take(needs.0, needs.1)
                .map(|mut scratch| call.whole(work.whole(), scratch.room())),
        }
    }
    .map_err(Error::from)
}

/// It is valid if the processor has `isa`.
struct Call<'a, T, K> {
    attention: &'a Attention<'a, T, K>,
    blocking: Blocking,
    scale: T,
    isa: Isa,
}

impl<T, K> Call<'_, T, K>
where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    /// Of the sums of `rows` so far, and of the next partial sum.
    fn sum_lens(&self, rows: usize) -> [usize; 2] {
        let len = sums::len(rows, self.attention.value_dim);
        [len, if self.blocking.partial_sums > 1 { len } else { 0 }]
    }

    /// Computes the results of a task, from all keys.
    ///
    /// # Safety
    /// The call must be valid, and no other task may have those results.
    unsafe fn whole(&self, task: Task, mut room: Room<'_>) {
        let &Self { attention, ref blocking, scale, isa } = self;
        let kept = &mut [Kept::new(), Kept::new()];
        for number in task.part.items {
            let group = attention.group(number);
            for rows in blocking.rows_of(attention, task.part.rows.clone()) {
                let mut room = room.reborrow();
                let [total, next] = room
                    .carve(self.sum_lens(rows.len()))
                    .map(|start| Sums::new(start, rows.len(), group.value_dim));
                // SAFETY: these are whole strips, and each of the sums is written before it is read.
                unsafe {
                    let pass = Pass::new(&group, blocking, scale, rows.clone(), isa, &mut room);
                    pass.over(blocking.keys_of(0, group.keys), total, kept);
                    for sum in 1..blocking.partial_sums {
                        pass.over(blocking.keys_of(sum, group.keys), next, kept);
                        total.merge(&next, isa);
                    }
                    total.finish(&group, rows.start, isa);
                }
            }
        }
    }

    /// Computes all results, by a cut that shares out the sums. A pass takes `bytes`.
    ///
    /// # Safety
    /// The call must be valid.
    unsafe fn in_partial_sums(&self, cut: &Cut, bytes: usize) -> Result<(), NoMemory> {
        let &Self { attention, ref blocking, scale, isa } = self;
        let (all, width, count) = (attention.rows(), attention.value_dim, blocking.partial_sums);
        let (_scratch, shared) = Shared::new(attention.groups * count * sums::len(all, width))?;
        let sums_of = |group: usize, sum: usize| {
            Sums::new(shared.at((group * count + sum) * sums::len(all, width)), all, width)
        };
        cut.run((Purpose::Operands, bytes), &|Task { part, sums }, mut room| {
            let kept = &mut [Kept::new(), Kept::new()];
            for number in part.items {
                let group = attention.group(number);
                for rows in blocking.rows_of(attention, part.rows.clone()) {
                    // SAFETY: these are whole strips, and no other task has these sums of them.
                    unsafe {
                        let pass = Pass::new(
                            &group,
                            blocking,
                            scale,
                            rows.clone(),
                            isa,
                            &mut room.reborrow(),
                        );
                        for sum in sums.clone() {
                            pass.over(
                                blocking.keys_of(sum, group.keys),
                                sums_of(number, sum).of(rows.clone()),
                                kept,
                            );
                        }
                    }
                }
            }
        })?;

        parallel::for_each(
            Extent::new(attention.groups * all),
            cut.work.merging,
            cut.threads(),
            &|rows| {
                for group in rows.start / all..rows.end.div_ceil(all) {
                    let rows =
                        rows.start.saturating_sub(group * all)..all.min(rows.end - group * all);
                    let total = sums_of(group, 0).of(rows.clone());
                    // SAFETY: the first round has written all sums, and no other task has these rows.
                    unsafe {
                        (1..count).for_each(|sum| {
                            total.merge(&sums_of(group, sum).of(rows.clone()), isa)
                        });
                        total.finish(&attention.group(group), rows.start, isa);
                    }
                }
            },
        );
        Ok(())
    }
}
