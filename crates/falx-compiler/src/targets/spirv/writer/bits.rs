//! Scalars as strings of bits.

use rspirv::spirv::Op;

use super::{BYTE, Kind, Library, Scalar, Writer};

impl Writer {
    /// The same bits as another kind of the same width.
    pub fn reinterpret(&self, x: Scalar, kind: Kind) -> Scalar {
        match (x.kind, kind) {
            _ if x.kind == kind => x,
            (Kind::Pointer, _) | (_, Kind::Pointer) if self.is_shader() => x.seen_as(kind),
            (Kind::Pointer, _) => self.op(Op::ConvertPtrToU, kind, &[x]),
            (_, Kind::Pointer) => self.op(Op::ConvertUToPtr, kind, &[x]),
            _ => match self.known(x) {
                Some(bits) => self.constant(kind, bits),
                None => self.op(Op::Bitcast, kind, &[x]),
            },
        }
    }

    pub fn as_int(&self, x: Scalar) -> Scalar {
        self.reinterpret(x, Kind::Int(x.bits()))
    }

    /// `bits` bits of an integer, from the bit `first` up.
    pub fn field(&self, x: Scalar, first: u32, bits: u32) -> Scalar {
        self.resize(self.lshr_by(x, first), bits, false)
    }

    /// One integer of the bits of all `parts`, the lowest first.
    pub(super) fn join(&self, parts: &[Scalar]) -> Scalar {
        let bits = parts.iter().map(|part| part.bits()).sum();
        let (mut whole, mut first) = (
            self.resize(self.as_int(parts[0]), bits, false),
            parts[0].bits(),
        );
        for &part in &parts[1..] {
            whole = self.or(
                whole,
                self.shl_by(self.resize(self.as_int(part), bits, false), first),
            );
            first += part.bits();
        }
        whole
    }

    /// The bits of some lanes of one kind, as lanes of another.
    pub fn regroup(&self, lanes: &[Scalar], kind: Kind) -> Vec<Scalar> {
        if lanes[0].bits() == kind.bits() {
            return lanes
                .iter()
                .map(|&lane| self.reinterpret(lane, kind))
                .collect();
        }
        let fits = |&count: &u32| (count * lanes[0].bits()).is_multiple_of(kind.bits());
        let count = (1..=kind.bits()).find(fits).expect("the last count fits");
        let split = |whole: Scalar| {
            let firsts = (0..whole.bits()).step_by(kind.bits() as usize);
            firsts.map(move |first| self.reinterpret(self.field(whole, first, kind.bits()), kind))
        };
        lanes
            .chunks(count as usize)
            .flat_map(|group| split(self.join(group)))
            .collect()
    }

    pub fn count_ones(&self, x: Scalar) -> Scalar {
        let pieces = self
            .pieces(self.resize(x, x.bits().max(8), false))
            .into_iter();
        let counts = pieces.map(|piece| self.op(Op::BitCount, piece.kind, &[piece]));
        let total = counts
            .reduce(|a, b| self.add(a, b))
            .expect("an integer has a piece");
        self.resize(total, x.bits(), false)
    }

    pub fn leading_zeros(&self, x: Scalar) -> Scalar {
        let pieces = self.pieces(self.resize(x, x.bits().max(8), false));
        let zeros = |piece| self.library(Library::clz, &[piece]);
        let total = pieces[1..].iter().fold(zeros(pieces[0]), |below, &limb| {
            let is_empty = self.equal(limb, self.like(limb, 0));
            self.add(
                zeros(limb),
                self.select(is_empty, below, self.like(limb, 0)),
            )
        });
        let spare = pieces.len() as u32 * total.bits() - x.bits();
        self.resize(
            self.sub(total, self.like(total, spare.into())),
            x.bits(),
            false,
        )
    }

    pub fn trailing_zeros(&self, x: Scalar) -> Scalar {
        self.count_ones(self.and(self.sub(x, self.like(x, 1)), self.not(x)))
    }

    pub fn swap_bytes(&self, x: Scalar) -> Scalar {
        let mut bytes = self.regroup(&[x], BYTE);
        bytes.reverse();
        self.join(&bytes)
    }

    pub fn reverse_bits(&self, x: Scalar) -> Scalar {
        let padded = self.resize(x, x.bits().next_multiple_of(8), false);
        let swap = |piece: Scalar, (by, mask): (u32, u64)| {
            let mask = self.like(piece, u64::MAX / 0xff * mask);
            self.or(
                self.and(self.lshr_by(piece, by), mask),
                self.shl_by(self.and(piece, mask), by),
            )
        };
        let pieces = self.pieces(self.swap_bytes(padded)).into_iter();
        let mut pieces = pieces.map(|piece| {
            [(4, 0x0f), (2, 0x33), (1, 0x55)]
                .into_iter()
                .fold(piece, swap)
        });
        self.field(
            self.assemble(padded.kind, &mut pieces),
            padded.bits() - x.bits(),
            x.bits(),
        )
    }

    /// Shifts the pair of `high` and `low`, and keeps the half that it is shifted towards.
    pub fn funnel(&self, is_left: bool, high: Scalar, low: Scalar, by: Scalar) -> Scalar {
        let bits = high.bits();
        let by = match bits.is_power_of_two() {
            true => self.and(by, self.like(by, (bits - 1).into())),
            false => {
                let by = self.resize(by, 64, false);
                self.resize(
                    self.divide(Op::UMod, by, self.like(by, bits.into())),
                    bits,
                    false,
                )
            }
        };
        let rest = self.sub(self.like(by, (bits - 1).into()), by);
        match is_left {
            true if high == low && [8, 16, 32, 64].contains(&bits) => {
                self.library(Library::rotate, &[high, by])
            }
            true => self.or(self.shl(high, by), self.lshr(self.lshr_by(low, 1), rest)),
            false => self.or(self.lshr(low, by), self.shl(self.shl_by(high, 1), rest)),
        }
    }
}
