//! Which argument of a call is bad, and why.

use std::{ffi::c_int, fmt};

/// The arguments of each kind of routine, in order. A grouped call has an array for most.
pub(crate) const SINGLE: &str = "layout transa transb m n k alpha a lda b ldb beta c ldc";
pub(crate) const GROUPED: &str =
    "layout transa transb m n k alpha a lda b ldb beta c ldc group_count group_size";
pub(crate) const STRIDED: &str =
    "layout transa transb m n k alpha a lda stridea b ldb strideb beta c ldc stridec batch_size";
pub(crate) const FORTRAN: &str = "transa transb m n k alpha a lda b ldb beta c ldc";
pub(crate) const INT8: &str =
    "layout transa transb offsetc m n k alpha a lda ao b ldb bo beta c ldc co";

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Null,
    Unknown { value: c_int },
    UnknownLetter { letter: u8 },
    TooSmall { value: c_int, minimum: c_int },
    Overlap { value: c_int },
}

#[derive(Clone, Copy)]
pub(crate) struct Fault {
    argument: &'static str,
    cause: Cause,
    group: Option<usize>,
}

impl Fault {
    #[cold]
    pub fn new(argument: &'static str, cause: Cause) -> Self {
        Self { argument, cause, group: None }
    }

    pub fn in_group(self, group: usize) -> Self {
        Self { group: Some(group), ..self }
    }

    /// The place of the argument in a routine's list, counted from one.
    #[cold]
    pub fn position(&self, arguments: &str) -> c_int {
        let mut numbered = arguments.split(' ').zip(1..);
        numbered.find(|(name, _)| *name == self.argument).map_or(0, |(_, position)| position)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.argument)?;
        if let Some(group) = self.group {
            write!(formatter, " of group {group}")?;
        }
        match self.cause {
            Cause::Null => write!(formatter, " is null"),
            Cause::Unknown { value } => write!(formatter, " is {value}, which means nothing"),
            Cause::UnknownLetter { letter } => {
                write!(formatter, " is '{}', which means nothing", letter.escape_ascii())
            }
            Cause::TooSmall { value, minimum } => {
                write!(formatter, " is {value}, but must be at least {minimum}")
            }
            Cause::Overlap { value } => write!(formatter, " is {value}, so the outputs overlap"),
        }
    }
}

#[inline(always)]
pub(crate) fn at_least(name: &'static str, value: c_int, minimum: c_int) -> Result<usize, Fault> {
    match usize::try_from(value) {
        Ok(size) if value >= minimum => Ok(size),
        _ => Err(Fault::new(name, Cause::TooSmall { value, minimum })),
    }
}

#[inline(always)]
pub(crate) fn not_null<T>(name: &'static str, pointer: *const T) -> Result<*const T, Fault> {
    if pointer.is_null() { Err(Fault::new(name, Cause::Null)) } else { Ok(pointer) }
}
