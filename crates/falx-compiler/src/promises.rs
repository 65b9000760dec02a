//! Holding each member of a set to its promise that it runs on devices.

use std::collections::BTreeMap;

use falx_image::catalog::{Obstacle, ObstacleKind, Requirement};

use crate::descriptors::Descriptors;
use crate::llvm::{Error, Result};
use crate::passes::lower;
use crate::sets::Set;
use crate::symbols::{Symbols, demangle};
use crate::{collect, report};

/// What the members of each set need of a device. Fails if one needs the host.
pub fn check<'c>(
    symbols: &mut Symbols<'c>,
    descriptors: &Descriptors<'c>,
) -> Result<BTreeMap<Set, Vec<Requirement>>> {
    let mut needs: BTreeMap<Set, Vec<Requirement>> = BTreeMap::new();
    let mut errors = Vec::new();
    for (method, set) in descriptors.members.values() {
        let (name, module) = (demangle(method.name()), symbols.context.module());
        lower::prepare(&module);
        let findings = collect::kernel(symbols, descriptors, &module, *method, &name, &[], None)?;
        // It answers for what it calls directly, not for other methods.
        let is_fault = |it: &Obstacle| {
            it.kind == ObstacleKind::HostOnly && !it.indirect && !it.behind_detection
        };
        if findings.obstacles.iter().any(is_fault) {
            let remaining = lower::reachable_obstacles(symbols, &module)?;
            let mut obstacles = remaining.into_iter().map(|it| &findings.obstacles[it]);
            if let Some(obstacle) = obstacles.find(|it| is_fault(it)) {
                errors.push(report::broken_promise(
                    &name,
                    findings.source.as_ref(),
                    obstacle,
                ));
            }
        }
        needs
            .entry(set.clone())
            .or_default()
            .extend(findings.requirements);
    }
    match errors.is_empty() {
        true => Ok(needs),
        false => Err(Error(errors.join("\n\nerror: "))),
    }
}
