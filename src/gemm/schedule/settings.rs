//! A call's options, completed from the environment and the processor.

use core::str::FromStr;

use crate::{
    error::Error,
    gemm::vendor,
    heap::NoMemory,
    options::{Backend, Isa, Options},
};

/// Options with nothing left open. The processor has `isa`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    backend: Backend,
    isa: Isa,
    /// At least one.
    max_threads: usize,
    /// How often the product is expected to run.
    runs: f32,
}

impl Settings {
    /// What holds when nothing is asked for.
    fn fallback() -> Self {
        let isa = Isa::ALL.into_iter().find(|isa| isa.is_available()).unwrap_or(Isa::Portable);
        Self { backend: Backend::Auto, isa, max_threads: usize::MAX, runs: 1.0 }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn new(options: Options) -> Result<Self, Error> {
        let defaults = defaults()?;
        match &defaults.error {
            None => defaults.settings.with(options),
            Some(error) => Err(error.clone()),
        }
    }

    /// For callers that cannot report: what is wrong or unavailable gives way to the native
    /// backend on its best instruction set, and the cap on threads still holds.
    #[inline]
    pub fn lenient(options: Options) -> Self {
        #[cold]
        fn native(options: Options) -> Settings {
            let default = defaults().map_or(1, |defaults| defaults.settings.max_threads);
            let max_threads = options.threads.map_or(default, cap);
            Settings { backend: Backend::Native, max_threads, ..Settings::fallback() }
        }

        let Ok(Defaults { settings, error: None }) = defaults() else { return native(options) };
        let settings = settings.overridden(options);
        let is_usable =
            options.isa.is_none_or(Isa::is_available) && settings.backend.is_available();
        if is_usable { settings } else { native(options) }
    }

    #[cfg_attr(optimised, inline(always))]
    fn with(self, options: Options) -> Result<Self, Error> {
        if let Some(isa) = options.isa.filter(|isa| !isa.is_available()) {
            return Err(Error::IsaUnavailable { isa });
        }
        let settings = self.overridden(options);
        settings.backend.check_usable()?;
        Ok(settings)
    }

    /// With all that `options` asks for, which is yet to be checked.
    #[cfg_attr(optimised, inline(always))]
    fn overridden(self, options: Options) -> Self {
        Self {
            backend: options.backend.unwrap_or(self.backend),
            isa: options.isa.unwrap_or(self.isa),
            max_threads: options.threads.map_or(self.max_threads, cap),
            ..self
        }
    }

    #[inline]
    pub fn backend(&self) -> Backend {
        self.backend
    }

    #[inline]
    pub fn isa(&self) -> Isa {
        self.isa
    }

    #[inline]
    pub fn max_threads(&self) -> usize {
        self.max_threads
    }

    /// The same, for a product that will be run so many times as often: infinitely, if it is planned.
    pub fn repeated(self, times: f32) -> Self {
        Self { runs: self.runs * times, ..self }
    }

    /// The same on the native backend.
    pub(super) fn native(self) -> Self {
        Self { backend: Backend::Native, ..self }
    }

    pub(super) fn runs(&self) -> f32 {
        self.runs
    }

    /// The same, on at most `threads`, which is not zero.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { max_threads: threads, ..self }
    }
}

#[inline]
fn cap(threads: usize) -> usize {
    if threads == 0 { usize::MAX } else { threads }
}

impl Backend {
    /// Whether this backend is built in and can be used.
    ///
    /// ```
    /// assert!(batchgemm::Backend::Native.is_available());
    /// ```
    #[must_use]
    #[inline]
    pub fn is_available(self) -> bool {
        vendor::check(self).is_ok()
    }

    #[inline]
    fn check_usable(self) -> Result<(), Error> {
        vendor::check(self).map_err(|reason| Error::BackendUnavailable { backend: self, reason })
    }
}

const BACKENDS: &str = "auto, native, mkl, openblas or cblas";

/// Parses what `Display` prints, in either case. The backend need not be available.
///
/// ```
/// assert_eq!("OpenBLAS".parse(), Ok(batchgemm::Backend::OpenBlas));
/// ```
impl FromStr for Backend {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|backend| backend.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| Error::Setting {
            name: "the backend",
            value: text.into(),
            expected: BACKENDS,
        })
    }
}

/// Parses what `Display` prints, in either case. The processor need not have it.
///
/// ```
/// assert_eq!("avx2".parse(), Ok(batchgemm::Isa::Avx2));
/// ```
impl FromStr for Isa {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, expected) = ("the instruction set", "portable, avx2, avx512, neon or simd128");
        let found = Self::ALL.into_iter().find(|isa| isa.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| Error::Setting { name, value: text.into(), expected })
    }
}

/// What the environment asks for, as far as it is valid, and its first fault.
struct Defaults {
    settings: Settings,
    error: Option<Error>,
}

#[cfg(not(feature = "std"))]
#[inline]
fn defaults() -> Result<Defaults, NoMemory> {
    Ok(Defaults { settings: Settings::fallback(), error: None })
}

#[cfg(feature = "std")]
#[inline]
fn defaults() -> Result<&'static Defaults, NoMemory> {
    static DEFAULTS: once_cell::race::OnceBox<Defaults> = once_cell::race::OnceBox::new();
    DEFAULTS.get_or_try_init(|| {
        crate::heap::has_room().then(|| read_environment().into()).ok_or(NoMemory)
    })
}

#[cfg(feature = "std")]
#[cold]
fn read_environment() -> Defaults {
    let mut error = None;
    let threads =
        variable("BATCHGEMM_NUM_THREADS", "a whole number", &mut error, |value| value.parse().ok());
    let backend = variable("BATCHGEMM_BACKEND", BACKENDS, &mut error, |value| value.parse().ok());
    let expected = "portable, or whichever of avx2, avx512, neon and simd128 this processor has";
    let isa = variable("BATCHGEMM_ISA", expected, &mut error, |value| {
        value.parse().ok().filter(|isa: &Isa| isa.is_available())
    });
    let is_on = |value: &str| ["0", "1"].contains(&value).then(|| value == "1");
    if variable("BATCHGEMM_JIT", "0 or 1", &mut error, is_on) == Some(false) {
        #[cfg(jit)]
        crate::gemm::generated::stop_generating();
    }
    let fallback = Settings::fallback();
    let settings = Settings {
        backend: backend.unwrap_or(fallback.backend),
        isa: isa.unwrap_or(fallback.isa),
        max_threads: threads.map_or(fallback.max_threads, cap),
        ..fallback
    };
    Defaults { settings, error }
}

/// The value of a variable that is set, not blank, and valid. An invalid one leaves an `error`.
#[cfg(feature = "std")]
fn variable<X>(
    name: &'static str,
    expected: &'static str,
    error: &mut Option<Error>,
    parse: impl Fn(&str) -> Option<X>,
) -> Option<X> {
    let value = std::env::var_os(name)?.to_string_lossy().into_owned();
    let parsed = parse(Some(value.trim()).filter(|value| !value.is_empty())?);
    if parsed.is_none() {
        error.get_or_insert(Error::Setting { name, value, expected });
    }
    parsed
}
