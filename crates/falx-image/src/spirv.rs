//! Code for OpenCL and Vulkan devices: the forms of one kernel, and which of them a device can take.

use std::ops::BitOr;

use serde::{Deserialize, Serialize};

use crate::catalog::Needs;
use crate::constants::Constants;
use crate::inputs::Input;
use crate::vulkan::Substitute;

/// What a module relies on that not every device has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Features(u16);

impl Features {
    /// What every device has.
    pub const NONE: Self = Self(0);
    /// The type of 64-bit floats. A driver without it rejects a module that so much as names it.
    pub const FP64: Self = Self(1);
    /// Barriers and loops under branches that a whole group takes.
    pub const SHARED_BRANCHES: Self = Self(2);
    /// Functions that call themselves.
    pub const RECURSION: Self = Self(4);
    /// `SPV_INTEL_function_pointers`.
    pub const FUNCTION_POINTERS: Self = Self(8);
    /// Grids that are not a whole number of work-groups. Such a module must be given exactly its
    /// range, because it does not test its ids.
    pub const PARTIAL_GROUPS: Self = Self(16);
    /// Atomics and fences of the whole device that acquire or release.
    pub const ACQ_REL: Self = Self(32);
    /// Those that are sequentially consistent.
    pub const SEQ_CST: Self = Self(64);
    /// Vulkan's `shaderBufferInt64Atomics`.
    pub const ATOMIC64: Self = Self(128);
    /// Vulkan's `shaderSharedInt64Atomics`.
    pub const LOCAL_ATOMIC64: Self = Self(256);
    /// Branches that a driver may nest over 80 deep. lavapipe ignores those, and every other driver is taken to keep them.
    pub const DEEP_NESTING: Self = Self(512);

    /// These if `condition` holds, and else none.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    /// Whether all of `other` are among these.
    pub fn contains(self, other: Self) -> bool {
        self | other == self
    }
}

impl BitOr for Features {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The forms of a kernel, the best first. Each gives the same results.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spirv(pub Vec<Form>);

impl Spirv {
    /// The best form for a device with `features`, and the modules to link for it.
    pub fn choose(&self, features: Features) -> Option<(&Form, Vec<&Image>)> {
        (self.0.iter()).find_map(|form| Some((form, form.link(features)?)))
    }

    /// The images of all the forms.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.0.iter().flat_map(|form| &form.images)
    }
}

/// One way to run a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Form {
    /// The kernel's, then those of the sets that it calls through pointers. A set that needs 64-bit
    /// floats may be followed by a twin, whose methods that need them only fail.
    pub images: Vec<Image>,
    /// The functions that a shader leaves to its interpreter, along with all that they call.
    pub interpreted: Vec<String>,
    /// The data that they read.
    pub constants: Constants,
    /// What it asks of the launch. Its `stack` is only what it may put on the explicit stack beyond
    /// the launch's limit.
    pub needs: Needs,
}

impl Form {
    fn link(&self, features: Features) -> Option<Vec<&Image>> {
        let usable = |set: Option<&String>| {
            (self.images.iter()).find(|it| it.set.as_ref() == set && features.contains(it.features))
        };
        let (mut linked, mut next) = (vec![usable(None)?], 0);
        while let Some(&image) = linked.get(next) {
            for set in &image.uses {
                if !linked.iter().any(|it| it.set.as_ref() == Some(set)) {
                    linked.push(usable(Some(set))?);
                }
            }
            next += 1;
        }
        Some(linked)
    }
}

/// A module, with the properties by which it is chosen and linked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The module, as a file would hold it.
    pub module: Vec<u8>,
    /// What it relies on.
    pub features: Features,
    /// The set whose methods it exports, unless it holds the kernel.
    pub set: Option<String>,
    /// The sets whose methods it imports.
    pub uses: Vec<String>,
    /// For Vulkan, in the order of the module.
    pub substitutes: Vec<Substitute>,
    /// For Vulkan, the inputs that a pipeline can [fix](crate::vulkan::fixing).
    pub holes: Vec<Input>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_gets_the_sets_that_are_used_and_nothing_that_it_lacks() {
        let (fp64, pointers) = (Features::FP64, Features::FUNCTION_POINTERS);
        let image = |name: u8, features, set: Option<&str>, uses: &[&str]| Image {
            module: vec![name],
            features,
            set: set.map(Into::into),
            uses: uses.iter().map(|&it| it.into()).collect(),
            substitutes: Vec::new(),
            holes: Vec::new(),
        };
        let form = |images| Form {
            interpreted: Vec::new(),
            images,
            constants: Constants::default(),
            needs: Needs::default(),
        };
        let spirv = Spirv(vec![
            form(vec![
                image(b'k', pointers, None, &["A"]),
                image(b'A', pointers | fp64, Some("A"), &["B"]),
                image(b'a', Features::NONE, Some("A"), &[]),
                image(b'B', pointers, Some("B"), &["A"]),
            ]),
            form(vec![image(b's', fp64, None, &[])]),
        ]);
        let chosen = |features| {
            let (_, images) = spirv.choose(features)?;
            Some(String::from_iter(
                images.iter().map(|it| it.module[0] as char),
            ))
        };
        assert_eq!(chosen(pointers | fp64).unwrap(), "kAB");
        assert_eq!(chosen(pointers).unwrap(), "ka");
        assert_eq!(chosen(fp64).unwrap(), "s");
        assert_eq!(chosen(Features::NONE), None);
    }
}
