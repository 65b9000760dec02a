//! Making exact quotients and roots of a device's estimates.

use falx_image::vulkan::Setting;
use rspirv::spirv::{GlslStd450Op as Glsl, Op};

use super::{Format, Parts};
use crate::targets::spirv::writer::{BOOL, Scalar};

impl Format<'_> {
    /// `whole - a * b`, rounded once.
    fn residual(&self, whole: Scalar, a: Scalar, b: Scalar) -> Scalar {
        self.fma(self.w.op(Op::FNegate, self.kind, &[a]), b, whole)
    }

    /// How many steps take an estimate, which Vulkan promises to 22 bits, to within one unit of the last place.
    fn steps(&self) -> std::ops::Range<u32> {
        0..self.bits / 32
    }

    /// Of the two numbers around the quotient, the one with the smaller residual is the nearer.
    pub(super) fn divide(&self, a: Scalar, b: Scalar) -> Scalar {
        let w = self.w;
        let inverse = w.op(Op::FDiv, self.kind, &[self.power(0), b]);
        let near = self.steps().fold(self.times(a, inverse), |near, _| {
            self.fma(self.residual(a, near, b), inverse, near)
        });
        let left = self.residual(a, near, b);
        let differ = w.xor(w.as_int(left), w.as_int(a));
        let step = w.or(
            w.ashr(differ, self.int((self.bits - 1).into())),
            self.int(1),
        );
        let other = self.of_bits(w.add(w.as_int(near), step));
        let sizes = [self.residual(a, other, b), left].map(|it| w.glsl(Glsl::FAbs, &[it]));
        w.select(w.op(Op::FOrdLessThan, BOOL, &sizes), other, near)
    }

    /// A root within one unit of the last place. With a fine estimate, it is rounded correctly.
    fn near_root(&self, x: Scalar) -> Scalar {
        let inverse = self.w.glsl(Glsl::InverseSqrt, &[x]);
        let half = self.times(inverse, self.power(-1));
        self.steps().fold(self.times(x, inverse), |near, _| {
            self.fma(self.residual(x, near, near), half, near)
        })
    }

    /// A root is rounded to the nearest if `x` is between its products with its two neighbours.
    fn root(&self, x: Scalar) -> Scalar {
        let (w, near) = (self.w, self.near_root(x));
        let [below, above] =
            [u64::MAX, 1].map(|it| self.of_bits(w.add(w.as_int(near), self.int(it))));
        let exceeds = |it| {
            w.op(
                Op::FOrdGreaterThan,
                BOOL,
                &[self.residual(x, it, near), self.like(0)],
            )
        };
        w.select(exceeds(above), above, w.select(exceeds(below), near, below))
    }

    /// The root of a finite number that is no smaller than the [middling](Self::is_middling) ones.
    fn middling_root(&self, x: Scalar) -> Scalar {
        match self.bits {
            32 => self.either(
                self.w.is_set(Setting::HasFineEstimates),
                || self.near_root(x),
                || self.root(x),
            ),
            _ => self.root(x),
        }
    }

    /// The root of any number, if products keep subnormals. No root is subnormal, so scaling it back is exact.
    ///
    /// It has no branch: a driver would copy the rare way to every root, and a large loop waits for its instructions.
    pub(super) fn scaled_root(&self, x: Scalar) -> Scalar {
        let (w, scale) = (self.w, 3 * (self.bias + 1) / 4);
        let is_less = |a, b| w.op(Op::FOrdLessThan, BOOL, &[a, b]);
        let is_small = is_less(x, self.power(-self.middling_edge()));
        let scaled = |it, by| w.select(is_small, self.times(it, self.power(by)), it);
        let (x, zero) = (scaled(x, scale), self.like(0));
        w.select(
            w.and(is_less(zero, x), is_less(x, self.like(self.infinity))),
            scaled(self.middling_root(x), -scale / 2),
            w.select(is_less(x, zero), w.float(self.kind, f64::NAN), x),
        )
    }

    /// The root of any number, from that of one between 1 and 4.
    pub(super) fn root_by_parts(&self, x: Scalar) -> Scalar {
        let (w, parts) = (self.w, self.parts(x));
        let leading = w.add(parts.exponent, self.count(self.precision as i32 - 1));
        let field = |it| w.shl_by(w.resize(it, self.bits, true), self.precision - 1);
        let odd = w.and(leading, self.count(1));
        let scaled = w.add(
            field(w.add(odd, self.count(self.bias - 1))),
            parts.significand,
        );
        let root = w.as_int(self.middling_root(self.of_bits(scaled)));
        w.select(
            self.is_between(w.as_int(x), 1, self.infinity),
            self.of_bits(w.add(root, field(w.ashr(leading, self.count(1))))),
            self.special_root(x),
        )
    }

    /// One step of Newton's from an estimate, for a significand between 1 and 8.
    pub(super) fn cube_root(&self, x: Scalar) -> Scalar {
        let (
            w,
            Parts {
                significand,
                exponent,
            },
        ) = (self.w, self.parts(x));
        // This is positive, and more than the exponent of the leading bit by three times `bias`.
        let raised = w.add(
            exponent,
            self.count(self.precision as i32 - 1 + 3 * self.bias),
        );
        let [third, rest] = [Op::UDiv, Op::UMod].map(|op| w.divide(op, raised, self.count(3)));
        let field = |it| w.shl_by(w.resize(it, self.bits, false), self.precision - 1);
        let scaled =
            self.of_bits(w.add(field(w.add(rest, self.count(self.bias - 1))), significand));
        let logarithm = self.times(w.glsl(Glsl::Log2, &[scaled]), w.float(self.kind, 1.0 / 3.0));
        let near = w.glsl(Glsl::Exp2, &[logarithm]);
        let square = self.times(near, near);
        let slope = self.times(square, w.float(self.kind, 3.0));
        let step = w.op(
            Op::FDiv,
            self.kind,
            &[self.residual(scaled, square, near), slope],
        );
        let root = w.op(Op::FAdd, self.kind, &[near, step]);
        self.times(root, self.signed(self.sign_of(x), field(third)))
    }
}
