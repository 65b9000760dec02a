//! Hiding values from drivers that would get them wrong, by mixing in a zero that they cannot know.

use falx_image::vulkan::Setting;

use super::super::{Access, Kind, Scalar, Writer};

impl Writer {
    /// Writes what the start of a function needs if it may load.
    pub fn prepare_loads(&self) {
        let zero = self.and(self.lane(), self.unknown_zero(Setting::HidesUniformity));
        self.shader().zero = Some(self.resize(zero, 64, false));
    }

    /// The same integer, in a form that the driver cannot see through if it [needs that](Setting::Disguises).
    pub fn disguise(&self, x: Scalar) -> Scalar {
        if !self.is_shader() {
            return x;
        }
        self.xor(
            x,
            self.resize(self.unknown_zero(Setting::Disguises), x.bits(), false),
        )
    }

    /// Zero, which a driver can tell only if `setting` is zero too.
    fn unknown_zero(&self, setting: Setting) -> Scalar {
        self.and(self.half_of_frame(0), self.setting(setting))
    }

    /// The same access, at an address that the driver takes to differ between threads if it [needs that](Setting::HidesUniformity).
    pub(super) fn hidden(&self, kind: Kind, access: Access) -> Access {
        let zero = self.shader().zero.expect("the function has prepared");
        let address = self.element(access.address, zero, (kind.bits() / 8).into());
        Access { address, ..access }
    }
}
