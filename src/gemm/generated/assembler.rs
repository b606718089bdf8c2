//! Encodes the few x86-64 instructions that generated kernels are made of. Each method is named
//! after what its instruction does, and takes its operands in Intel's order.

/// A general-purpose register, by its number in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpr(pub u8);

/// The low 16, 32 or 64 `bytes` of a vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector {
    pub number: usize,
    pub bytes: usize,
}

impl Vector {
    /// The same register at another width.
    pub fn with(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Gpr,
    pub offset: isize,
}

impl Address {
    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as isize, ..self }
    }
}

/// The indices of a permute, one for each 4 bytes of its result.
pub type Table = [u32; 16];

/// The last operand of a vector instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Register(Vector),
    Memory(Address),
    /// One element in every lane. Only with AVX-512.
    Broadcast(Address),
}

impl From<Vector> for Source {
    fn from(vector: Vector) -> Self {
        Self::Register(vector)
    }
}

impl From<Address> for Source {
    fn from(address: Address) -> Self {
        Self::Memory(address)
    }
}

/// The prefix that an opcode implies, and its table, as VEX and EVEX number them.
const PLAIN: u8 = 0;
const X66: u8 = 1;
const XF3: u8 = 2;
const XF2: u8 = 3;
const X0F: u8 = 1;
const X0F38: u8 = 2;
const X0F3A: u8 = 3;

#[derive(Clone, Copy)]
struct Opcode {
    prefix: u8,
    table: u8,
    byte: u8,
    /// The bit W: under VEX, and under EVEX.
    wide: [bool; 2],
    /// The mask register that selects its lanes, or zero for none. The others are kept, unless it has
    /// [`ZEROING`] too.
    mask: u8,
}

impl Opcode {
    /// With `wide`, only EVEX sets W.
    fn new(prefix: u8, table: u8, byte: u8, wide: bool) -> Self {
        Self { prefix, table, byte, wide: [false, wide], mask: 0 }
    }
}

const ZEROING: u8 = 0x80;
/// For the operand that an instruction lacks.
const NONE: usize = 0;

/// Writes instructions on elements of one size. One that names 64 bytes, a register above 15 or a
/// broadcast needs AVX-512, and any other AVX2 and FMA.
pub struct Assembler<'a> {
    code: &'a mut [u8],
    len: usize,
    /// In bytes: 4 or 8.
    element: usize,
    is_out_of_range: bool,
}

impl<'a> Assembler<'a> {
    pub fn new(code: &'a mut [u8], element: usize) -> Self {
        Self { code, len: 0, element, is_out_of_range: false }
    }

    /// Where the next instruction will start.
    pub fn here(&self) -> usize {
        self.len
    }

    /// The length of the code, unless one of its numbers did not fit 32 bits. What had no room is left out.
    pub fn finish(self) -> Option<usize> {
        (!self.is_out_of_range).then_some(self.len)
    }

    /// Marks where an indirect call may land.
    pub fn enter(&mut self) {
        self.put(&[0xF3, 0x0F, 0x1E, 0xFA]);
    }

    /// Clears the upper halves of the vectors, which would slow the caller's SSE, and returns.
    pub fn leave(&mut self) {
        self.put(&[0xC5, 0xF8, 0x77, 0xC3]);
    }

    pub fn push(&mut self, from: Gpr) {
        self.put(&[0x40 | from.0 >> 3, 0x50 | from.0 & 7]);
    }

    pub fn pop(&mut self, to: Gpr) {
        self.put(&[0x40 | to.0 >> 3, 0x58 | to.0 & 7]);
    }

    pub fn set(&mut self, to: Gpr, value: usize) {
        self.put(&[0x40 | to.0 >> 3, 0xB8 | to.0 & 7]);
        self.put_number(value as isize);
    }

    pub fn load_word(&mut self, to: Gpr, from: Address) {
        self.on_word(0x8B, to, from);
    }

    pub fn load_address(&mut self, to: Gpr, address: Address) {
        self.on_word(0x8D, to, address);
    }

    /// Sets the flags that the jumps test.
    pub fn subtract(&mut self, from: Gpr, value: i8) {
        self.put(&[0x48 | from.0 >> 3, 0x83, 0xE8 | from.0 & 7, value as u8]);
    }

    /// Jumps back to `target` if the last subtraction left more than zero.
    pub fn repeat_if_positive(&mut self, target: usize) {
        self.put(&[0x0F, 0x8F]);
        self.put_number(target as isize - (self.len + 4) as isize);
    }

    /// Jumps forward if it did not, to where the result is given to [`Self::land`].
    pub fn skip_unless_positive(&mut self) -> usize {
        self.put(&[0x0F, 0x8E, 0, 0, 0, 0]);
        self.len
    }

    /// The same, if `register` has none of these `bits`.
    pub fn skip_if_clear(&mut self, register: Gpr, bits: u8) -> usize {
        self.put(&[
            0x40 | register.0 >> 3,
            0xF6,
            0xC0 | register.0 & 7,
            bits,
            0x0F,
            0x84,
            0,
            0,
            0,
            0,
        ]);
        self.len
    }

    pub fn land(&mut self, jump: usize) {
        let here = core::mem::replace(&mut self.len, jump - 4);
        self.put_number((here - jump) as isize);
        self.len = here;
    }

    /// Puts `tables` among the code, and jumps over them. `to` gets the address of the first, which lies on
    /// a cache line if the code does. Returns how many there are.
    pub fn embed(&mut self, to: Gpr, tables: impl Iterator<Item = Table>) -> usize {
        const LEA: usize = 7;
        const JUMP: usize = 5;
        let start = (self.len + LEA + JUMP).next_multiple_of(size_of::<Table>());
        self.put(&[0x48 | to.0 >> 3 << 2, 0x8D, (to.0 & 7) << 3 | 5]);
        self.put_number((start - (self.len + 4)) as isize);
        self.put(&[0xE9, 0, 0, 0, 0]);
        let jump = core::mem::replace(&mut self.len, start);
        tables.flatten().for_each(|index| self.put(&index.to_le_bytes()));
        self.land(jump);
        (self.len - start) / size_of::<Table>()
    }

    pub fn prefetch(&mut self, address: Address) {
        self.put(&[0x40 | address.base.0 >> 3, 0x0F, 0x18]);
        self.put_address(1, address, 1);
    }

    /// Loads the low 4, 8, 16, 32 or 64 `bytes` of a register, and clears the others.
    pub fn load(&mut self, to: Vector, from: Address, bytes: usize) {
        self.transfer(0x10, to, from, bytes);
    }

    pub fn store(&mut self, to: Address, from: Vector, bytes: usize) {
        self.transfer(0x11, from, to, bytes);
    }

    /// Loads the upper half of `to`, and keeps the lower one.
    pub fn load_upper_half(&mut self, to: Vector, from: Address) {
        match to.bytes {
            16 => self.emit(Opcode::new(PLAIN, X0F, 0x16, false), to, to.number, from.into(), 8),
            _ => self.insert(to, to, from, to.bytes / 2, 1),
        }
    }

    pub fn store_upper_half(&mut self, to: Address, from: Vector) {
        match from.bytes {
            16 => self.emit(Opcode::new(PLAIN, X0F, 0x17, false), from, NONE, to.into(), 8),
            _ => self.extract_upper_half(to, from),
        }
    }

    /// `rest`, with `from` as the part of 16 or 32 `bytes` that has this `index`.
    pub fn insert(
        &mut self,
        to: Vector,
        rest: Vector,
        from: impl Into<Source>,
        bytes: usize,
        index: usize,
    ) {
        let opcode = Opcode::new(X66, X0F3A, if bytes == 16 { 0x18 } else { 0x1A }, bytes == 32);
        self.emit(opcode, to, rest.number, from.into(), bytes);
        self.put(&[index as u8]);
    }

    /// The part of 16 or 32 `bytes` that has this `index`.
    pub fn extract(&mut self, to: impl Into<Source>, from: Vector, bytes: usize, index: usize) {
        let opcode = Opcode::new(X66, X0F3A, if bytes == 16 { 0x19 } else { 0x1B }, bytes == 32);
        self.emit(opcode, from, NONE, to.into(), bytes);
        self.put(&[index as u8]);
    }

    /// Of 32 or 64 bytes.
    pub fn extract_upper_half(&mut self, to: impl Into<Source>, from: Vector) {
        self.extract(to, from, from.bytes / 2, 1);
    }

    /// Sets a mask register, which only AVX-512 has, to the low bits of `from`.
    pub fn set_mask(&mut self, mask: u8, from: Gpr) {
        let from = Vector { number: from.0.into(), bytes: 16 };
        let mask = Vector { number: mask.into(), bytes: 16 };
        self.emit(Opcode::new(PLAIN, X0F, 0x92, false), mask, NONE, from.into(), 1);
    }

    /// Loads the lanes that a mask register has, and clears the others.
    pub fn load_masked(&mut self, to: Vector, mask: u8, from: Address) {
        let opcode = Opcode { mask: mask | ZEROING, ..self.packed(0x10) };
        self.emit(opcode, to, NONE, from.into(), to.bytes);
    }

    /// The same for AVX2, with the words of 4 bytes that are negative in `mask`.
    pub fn load_where(&mut self, to: Vector, mask: Vector, from: Address) {
        self.emit(Opcode::new(X66, X0F38, 0x2C, false), to, mask.number, from.into(), to.bytes);
    }

    pub fn broadcast(&mut self, to: Vector, from: Address) {
        self.repeat(to, from, self.element);
    }

    /// Fills `to` with copies of 4, 8, 16 or 32 `bytes`, which are fewer than it has.
    pub fn repeat(&mut self, to: Vector, from: Address, bytes: usize) {
        let opcode = match (bytes, to.bytes) {
            (8, 16) => Opcode::new(XF2, X0F, 0x12, true),
            _ => Opcode::new(X66, X0F38, 0x16 + bytes.ilog2() as u8, matches!(bytes, 8 | 32)),
        };
        self.emit(opcode, to, NONE, from.into(), bytes);
    }

    /// Copies the words of 4 bytes that a mask register has, and keeps the others.
    pub fn copy_masked(&mut self, to: Vector, mask: u8, from: Vector) {
        let opcode = Opcode { mask, ..Opcode::new(PLAIN, X0F, 0x28, false) };
        self.emit(opcode, to, NONE, from.into(), to.bytes);
    }

    /// Of 32 bytes, in the first 16 registers. It keeps the lower half.
    pub fn copy_upper_half(&mut self, to: Vector, from: Vector) {
        self.compute(Opcode::new(X66, X0F3A, 0x0C, false), to, to, from.into());
        self.put(&[0xF0]);
    }

    pub fn copy(&mut self, to: Vector, from: Vector) {
        self.copy_masked(to, 0, from);
    }

    /// The words of 4 bytes that `indices` name, in 64 bytes.
    pub fn permute(&mut self, to: Vector, indices: Vector, from: Vector) {
        self.compute(Opcode::new(X66, X0F38, 0x16, false), to, indices, from.into());
    }

    /// The same, from the words of `to` and then those of `more`.
    pub fn permute_two(&mut self, to: Vector, indices: Vector, more: Vector) {
        self.compute(Opcode::new(X66, X0F38, 0x7F, false), to, indices, more.into());
    }

    pub fn clear(&mut self, vector: Vector) {
        let low = vector.with(16);
        self.compute(Opcode::new(X66, X0F, 0xEF, false), low, low, low.into());
    }

    pub fn add(&mut self, to: Vector, left: Vector, right: impl Into<Source>) {
        self.compute(self.packed(0x58), to, left, right.into());
    }

    pub fn multiply(&mut self, to: Vector, left: Vector, right: impl Into<Source>) {
        self.compute(self.packed(0x59), to, left, right.into());
    }

    /// `sum += left * right`, rounded once.
    pub fn multiply_add(&mut self, sum: Vector, left: Vector, right: impl Into<Source>) {
        let opcode =
            Opcode { wide: [self.element == 8; 2], ..Opcode::new(X66, X0F38, 0xB8, false) };
        self.compute(opcode, sum, left, right.into());
    }

    /// In each 16 bytes: the lower half from lanes of `left`, and the upper from lanes of `right`.
    /// `lanes` has two bits for each lane of 4 bytes, or one for each of all the lanes of 8.
    pub fn shuffle(&mut self, to: Vector, left: Vector, right: Vector, lanes: u8) {
        self.compute(self.packed(0xC6), to, left, right.into());
        self.put(&[lanes]);
    }

    /// Exchanges each 16 bytes with their neighbours, in 32 or 64 bytes.
    pub fn swap_blocks(&mut self, to: Vector, from: Vector) {
        let opcode = Opcode { wide: [true; 2], ..Opcode::new(X66, X0F3A, 0x01, true) };
        self.emit(opcode, to, NONE, from.into(), to.bytes);
        self.put(&[0x4E]);
    }

    /// An instruction that has a form for each size of element.
    fn packed(&self, byte: u8) -> Opcode {
        Opcode::new(if self.element == 8 { X66 } else { PLAIN }, X0F, byte, self.element == 8)
    }

    fn transfer(&mut self, byte: u8, vector: Vector, address: Address, bytes: usize) {
        let prefix = match bytes {
            4 => XF3,
            8 => XF2,
            _ => PLAIN,
        };
        let opcode = Opcode::new(prefix, X0F, byte, bytes == 8);
        self.emit(opcode, vector.with(bytes.max(16)), NONE, address.into(), bytes);
    }

    /// `right` is taken at the width of `to`, as `left` is.
    fn compute(&mut self, opcode: Opcode, to: Vector, left: Vector, right: Source) {
        let bytes = if matches!(right, Source::Broadcast(_)) { self.element } else { to.bytes };
        self.emit(opcode, to, left.number, right, bytes);
    }

    /// `first` sets the width. If `last` is in memory, the instruction touches `bytes` there.
    fn emit(&mut self, opcode: Opcode, first: Vector, second: usize, last: Source, bytes: usize) {
        let (third, is_broadcast) = match last {
            Source::Register(vector) => (vector.number, false),
            Source::Memory(address) => (address.base.0.into(), false),
            Source::Broadcast(address) => (address.base.0.into(), true),
        };
        // Both prefixes hold the high bits of register numbers inverted.
        let not = |number: usize, bit: u32| (!number >> bit & 1) as u8;
        let (length, second_bits) = ((first.bytes / 32) as u8, (!second & 15) as u8);
        let extensions = not(first.number, 3) << 7 | not(third, 4) << 6 | not(third, 3) << 5;
        let is_evex = first.bytes == 64
            || (first.number | second | third) > 15
            || (is_broadcast || opcode.mask != 0);
        let wide = u8::from(opcode.wide[usize::from(is_evex)]) << 7;
        if is_evex {
            self.put(&[
                0x62,
                extensions | not(first.number, 4) << 4 | opcode.table,
                wide | second_bits << 3 | 4 | opcode.prefix,
                opcode.mask | length << 5 | u8::from(is_broadcast) << 4 | not(second, 4) << 3,
            ]);
        } else {
            let rest = second_bits << 3 | length << 2 | opcode.prefix;
            match (opcode.table, wide, third) {
                (X0F, 0, ..8) => self.put(&[0xC5, extensions & 0x80 | rest]),
                _ => self.put(&[0xC4, extensions | opcode.table, wide | rest]),
            }
        }
        self.put(&[opcode.byte]);
        match last {
            Source::Register(_) => self.put(&[0xC0 | ((first.number & 7) << 3 | third & 7) as u8]),
            Source::Memory(address) | Source::Broadcast(address) => {
                self.put_address(first.number, address, if is_evex { bytes as isize } else { 1 });
            }
        }
    }

    fn on_word(&mut self, opcode: u8, to: Gpr, address: Address) {
        self.put(&[0x48 | to.0 >> 3 << 2 | address.base.0 >> 3, opcode]);
        self.put_address(to.0.into(), address, 1);
    }

    /// With the `register` that shares its first byte. An offset of one byte counts in `unit`s.
    fn put_address(&mut self, register: usize, Address { base, offset }: Address, unit: isize) {
        let short = i8::try_from(offset / unit).ok().filter(|_| offset % unit == 0);
        let mode = if short.is_some() { 0x40 } else { 0x80 };
        self.put(&[mode | (register as u8 & 7) << 3 | base.0 & 7]);
        // The number of rsp and r12 announces an index, so another byte has to say that there is none.
        if base.0 & 7 == 4 {
            self.put(&[0x24]);
        }
        match short {
            Some(short) => self.put(&[short as u8]),
            None => self.put_number(offset),
        }
    }

    fn put_number(&mut self, number: isize) {
        self.is_out_of_range |= i32::try_from(number).is_err();
        self.put(&(number as i32).to_le_bytes());
    }

    fn put(&mut self, bytes: &[u8]) {
        if let Some(room) = self.code.get_mut(self.len..self.len + bytes.len()) {
            room.copy_from_slice(bytes);
        }
        self.len += bytes.len();
    }
}
