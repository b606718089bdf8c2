//! Each instruction of the assembler, as an independent decoder reads it back.

use alloc::{format, string::String, vec::Vec};

use iced_x86::{Decoder, DecoderOptions, FastFormatter, Mnemonic, Register};

use super::assembler::{Address, Assembler, Gpr, Source, Vector};

const GPRS: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];
/// On both sides of what a byte holds, in each unit.
const OFFSETS: [isize; 16] =
    [0, 4, -8, 24, 127, 128, -128, -132, 508, 512, 1016, 2032, 4064, 8128, -8192, 0x7654_3210];

/// Requires that `write` gives exactly the instructions of `expected`.
#[track_caller]
fn check(element: usize, expected: &str, write: impl FnOnce(&mut Assembler<'_>)) {
    let mut room = [0; 64];
    let mut code = Assembler::new(&mut room, element);
    write(&mut code);
    let len = code.finish().unwrap();
    let mut formatter = FastFormatter::new();
    formatter.options_mut().set_use_hex_prefix(true);
    let lines =
        Decoder::new(64, &room[..len], DecoderOptions::NONE).into_iter().map(|instruction| {
            let mut line = String::new();
            formatter.format(&instruction, &mut line);
            line
        });
    assert_eq!(lines.collect::<Vec<_>>().join("; "), expected);
}

fn name(Vector { number, bytes }: Vector) -> String {
    format!("{}mm{number}", ["x", "y", "z"][bytes / 32])
}

fn place(Address { base, offset }: Address) -> String {
    let base = GPRS[usize::from(base.0)];
    match offset {
        0 => format!("[{base}]"),
        _ => format!("[{base}{}{:#X}]", if offset < 0 { '-' } else { '+' }, offset.abs()),
    }
}

fn addresses() -> impl Iterator<Item = Address> {
    (0..16).flat_map(|base| OFFSETS.map(|offset| Address { base: Gpr(base), offset }))
}

#[test]
fn instructions_on_words() {
    check(4, "endbr64; vzeroupper; ret", |code| {
        code.enter();
        code.leave();
    });
    for (number, text) in GPRS.into_iter().enumerate() {
        let (gpr, is_old) = (Gpr(number as u8), number < 8);
        let low = if is_old { text.replace('r', "e") } else { format!("{text}d") };
        let byte =
            if is_old { format!("{}l", text[1..].replace('x', "")) } else { format!("{text}b") };
        check(4, &format!("push {text}"), |code| code.push(gpr));
        check(4, &format!("pop {text}"), |code| code.pop(gpr));
        check(4, &format!("mov {low},0x12345"), |code| code.set(gpr, 0x12345));
        check(4, &format!("kmovw k{},{low}", number % 8), |code| code.set_mask(gpr.0 % 8, gpr));
        check(4, &format!("sub {text},0xFFFFFFFFFFFFFFFD"), |code| code.subtract(gpr, -3));
        check(4, &format!("test {byte},0x3F; je 0xC; pop {text}"), |code| {
            let jump = code.skip_if_clear(gpr, 63);
            code.pop(gpr);
            code.land(jump);
        });
        for at in addresses() {
            check(4, &format!("mov {text},{}", place(at)), |code| code.load_word(gpr, at));
            check(4, &format!("lea {text},{}", place(at)), |code| code.load_address(gpr, at));
            check(4, &format!("prefetcht0 {}", place(at)), |code| code.prefetch(at));
        }
    }
    check(4, "jle 0x10; sub rax,0x1; jg 0x6", |code| {
        let (jump, top) = (code.skip_unless_positive(), code.here());
        code.subtract(Gpr(0), 1);
        code.repeat_if_positive(top);
        code.land(jump);
    });
}

#[test]
fn instructions_on_vectors() {
    let mut rng = fastrand::Rng::with_seed(1);
    let kinds = [4, 8].into_iter().flat_map(|element| [16, 32, 64].map(|bytes| (element, bytes)));
    for ((element, bytes), at) in kinds.flat_map(|kind| addresses().map(move |at| (kind, at))) {
        let registers = if rng.bool() { 16 } else { 32 };
        let [x, y, z] = [(); 3].map(|()| Vector { number: rng.usize(..registers), bytes });
        let ([a, b, c], m) = ([x, y, z].map(name), place(at));
        let (low, half) = (name(x.with(16)), name(z.with((bytes / 2).max(16))));
        let [p, s] = if element == 4 { ["ps", "ss"] } else { ["pd", "sd"] };
        let check =
            |expected: String, write: &dyn Fn(&mut Assembler<'_>)| check(element, &expected, write);
        // Some mnemonics differ under EVEX.
        let either = |vex, evex, used: &[Vector]| {
            if bytes == 64 || used.iter().any(|vector| vector.number > 15) { evex } else { vex }
        };

        for (mnemonic, register, len) in
            [("vmovss", &low, 4), ("vmovsd", &low, 8), ("vmovups", &a, bytes)]
        {
            check(format!("{mnemonic} {register},{m}"), &|code| code.load(x, at, len));
            check(format!("{mnemonic} {m},{register}"), &|code| code.store(at, x, len));
        }
        let mask = rng.u8(1..8);
        check(format!("vmovu{p} {a}{{k{mask}}}{{z}},{m}"), &|code| code.load_masked(x, mask, at));
        check(format!("vmovaps {a}{{k{mask}}},{b}"), &|code| code.copy_masked(x, mask, y));
        if bytes == 32 && registers == 16 {
            check(format!("vblendps {a},{a},{b},0xF0"), &|code| code.copy_upper_half(x, y));
        }
        if bytes < 64 && registers == 16 {
            check(format!("vmaskmovps {a},{b},{m}"), &|code| code.load_where(x, y, at));
        }
        let broadcast =
            if (element, bytes) == (8, 16) { "vmovddup".into() } else { format!("vbroadcast{s}") };
        check(format!("{broadcast} {a},{m}"), &|code| code.broadcast(x, at));
        let xor = if x.number > 15 { "vpxord" } else { "vpxor" };
        check(format!("{xor} {low},{low},{low}"), &|code| code.clear(x));
        check(format!("vshuf{p} {a},{b},{c},0xDD"), &|code| code.shuffle(x, y, z, 0xDD));

        let repeated = format!("{} bcst {m}", if element == 4 { "dword" } else { "qword" });
        for (right, text) in [(z.into(), &c), (at.into(), &m), (Source::Broadcast(at), &repeated)] {
            check(format!("vadd{p} {a},{b},{text}"), &|code| code.add(x, y, right));
            check(format!("vmul{p} {a},{b},{text}"), &|code| code.multiply(x, y, right));
            check(format!("vfmadd231{p} {a},{b},{text}"), &|code| code.multiply_add(x, y, right));
        }

        check(format!("vmovaps {a},{b}"), &|code| code.copy(x, y));
        if bytes == 64 {
            check(format!("vbroadcastf64x4 {a},{m}"), &|code| code.repeat(x, at, 32));
            check(format!("vpermps {a},{b},{c}"), &|code| code.permute(x, y, z));
            check(format!("vpermt2ps {a},{b},{c}"), &|code| code.permute_two(x, y, z));
        }

        if bytes == 16 {
            check(format!("vmovhps {a},{a},{m}"), &|code| code.load_upper_half(x, at));
            check(format!("vmovhps {m},{a}"), &|code| code.store_upper_half(at, x));
            continue;
        }
        let repeat = either("vbroadcastf128", "vbroadcastf32x4", &[x]);
        check(format!("{repeat} {a},{m}"), &|code| code.repeat(x, at, 16));
        let part =
            |used: &[Vector]| if bytes == 64 { "f64x4" } else { either("f128", "f32x4", used) };
        check(format!("vinsert{} {a},{a},{m},0x1", part(&[x])), &|code| {
            code.load_upper_half(x, at)
        });
        check(format!("vextract{} {m},{a},0x1", part(&[x])), &|code| code.store_upper_half(at, x));
        check(format!("vextract{} {half},{a},0x1", part(&[x, z])), &|code| {
            code.extract_upper_half(z, x)
        });
        let (block, index) = (name(z.with(16)), bytes / 16 - 1);
        let extract = either("vextractf128", "vextractf32x4", &[x, z]);
        check(format!("{extract} {block},{a},{index:#X}"), &|code| code.extract(z, x, 16, index));
        let insert = either("vinsertf128", "vinsertf32x4", &[x, y, z]);
        check(format!("{insert} {a},{b},{block},{index:#X}"), &|code| {
            code.insert(x, y, z, 16, index)
        });
        let insert = either("vinsertf128", "vinsertf32x4", &[x, y]);
        check(format!("{insert} {a},{b},{m},{index:#X}"), &|code| code.insert(x, y, at, 16, index));
        check(format!("vpermpd {a},{b},0x4E"), &|code| code.swap_blocks(x, y));
    }
}

#[test]
fn tables_lie_on_cache_lines_and_are_jumped_over() {
    let tables = [1, 100].map(|first| core::array::from_fn(|index| first + index as u32));
    for (number, pushes) in (0..16).zip((0..).step_by(2)) {
        let mut room = [0; 320];
        let mut code = Assembler::new(&mut room, 4);
        (0..pushes).for_each(|_| code.push(Gpr(0)));
        assert_eq!(code.embed(Gpr(number), tables.into_iter()), 2);
        let end = code.finish().unwrap();

        let mut decoder = Decoder::new(64, &room, DecoderOptions::NONE).into_iter().skip(pushes);
        let [lea, jump] = [(); 2].map(|()| decoder.next().unwrap());
        assert_eq!([lea.mnemonic(), jump.mnemonic()], [Mnemonic::Lea, Mnemonic::Jmp]);
        assert_eq!(lea.op0_register(), Register::RAX + u32::from(number));
        let start = lea.memory_displacement64() as usize;
        assert!(lea.memory_base() == Register::RIP && start >= jump.next_ip() as usize);
        assert_eq!([start % 64, jump.near_branch64() as usize], [0, end]);
        let words = room[start..end].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        assert!(words.eq(tables.into_iter().flatten()));
    }
}

#[test]
fn an_offset_beyond_32_bits_spoils_the_code() {
    for (offset, fits) in
        [(i32::MAX as isize, true), (1 << 31, false), (i32::MIN as isize - 1, false)]
    {
        let mut code = Assembler::new(&mut [], 4);
        code.prefetch(Address { base: Gpr(0), offset });
        assert_eq!(code.finish().is_some(), fits);
    }
}
