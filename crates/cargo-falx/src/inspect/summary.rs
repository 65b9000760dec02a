//! Describes a kernel in a few lines.

use std::fmt::{self, Display, Formatter};

use falx_image::catalog::{Images, Needs, Obstacle, ObstacleKind, Source};
use falx_image::image::{Code, Grouping, Host, Image, Lanes, Level};
use falx_image::spirv::{Features, Form};

/// A kernel's name and place.
pub struct Title<'a>(pub &'a Images);

impl Display for Title<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.name, at(self.0.source.as_ref()))
    }
}

/// Its title, a line for each image, and its obstacles.
pub struct Summary<'a>(pub &'a Images);

impl Display for Summary<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(kernel) = self;
        writeln!(f, "{}", Title(kernel))?;
        match &kernel.stays {
            Some(reason) => writeln!(f, "  is a parallel iterator that stays on cpu: {reason}")?,
            None if kernel.is_site => writeln!(f, "  is a parallel iterator")?,
            None => {}
        }
        (kernel.images.iter()).try_for_each(|image| describe_image(image, f))?;
        for need in &kernel.requirements {
            writeln!(f, "  needs {}, for {}", need.aspect, need.function)?;
        }
        if let Some(reason) = &kernel.invalid {
            writeln!(f, "  is refused everywhere: {reason}")?;
        }
        kernel
            .obstacles
            .iter()
            .try_for_each(|obstacle| describe(obstacle, f))
    }
}

fn describe_image(image: &Image, f: &mut Formatter<'_>) -> fmt::Result {
    write!(f, "  {:5} ", image.backend)?;
    if image.guard.is_some() {
        write!(f, "guarded, ")?;
    }
    match &image.code {
        Ok(Code::Ptx(ptx)) => writeln!(f, "{} bytes of PTX, {}", ptx.text.len(), list(ptx.needs)),
        Ok(Code::Spirv(spirv)) => {
            let size: usize = spirv.images().map(|it| it.module.len()).sum();
            let is_deep = |it: &&Form| it.images[0].features.contains(Features::DEEP_NESTING);
            let deep = spirv.0.first().filter(is_deep);
            let needs = deep.or(spirv.0.last()).map(|it| it.needs);
            writeln!(
                f,
                "{size} bytes of SPIR-V, {}",
                list(needs.unwrap_or_default())
            )?;
            for name in spirv.0.iter().take(1).flat_map(|it| &it.interpreted) {
                writeln!(f, "        interprets {name}")?;
            }
            let there = match spirv.0.iter().all(|it| is_deep(&it)) {
                true => "which refuses it",
                false => "which interprets all of it",
            };
            deep.map_or(Ok(()), |_| {
                writeln!(f, "        nests too deep for lavapipe, {there}")
            })
        }
        Ok(Code::Host(host)) => describe_host(host, f),
        Err(reason) if image.backend == "cpu" => writeln!(f, "runs as a closure: {reason}"),
        Err(reason) => writeln!(f, "no code: {reason}"),
    }
}

fn describe_host(host: &Host, f: &mut Formatter<'_>) -> fmt::Result {
    match host.level {
        Level::Baseline => return writeln!(f, "compiled, {}", list(host.needs)),
        Level::Neon | Level::V3 => writeln!(f, "compiled, {}", list(host.needs)),
        Level::V4 => writeln!(f, "compiled for AVX-512, {}", list(host.needs)),
    }?;
    match &host.grouping {
        Grouping::None => Ok(()),
        Grouping::Whole => writeln!(
            f,
            "        is split at its barriers into loops over work-items"
        ),
        Grouping::Fibers(reason) => writeln!(f, "        runs work-items on fibers: {reason}"),
    }?;
    match &host.lanes {
        Lanes::None => Ok(()),
        Lanes::Many(count) => writeln!(f, "        is vectorized across {count} work-items"),
        Lanes::One(reason) => writeln!(f, "        is a plain loop over work-items: {reason}"),
    }
}

fn describe(obstacle: &Obstacle, f: &mut Formatter<'_>) -> fmt::Result {
    let way = if obstacle.indirect {
        ", through an indirect call"
    } else if obstacle.behind_detection {
        ", behind feature detection"
    } else {
        ""
    };
    match obstacle.kind {
        ObstacleKind::MissingAspect { aspect, .. } => writeln!(
            f,
            "  can reach `{}`{way}, which needs {aspect}",
            obstacle.what
        ),
        _ => writeln!(f, "  can reach {}{way}", obstacle.what),
    }?;
    for frame in &obstacle.chain {
        writeln!(f, "    in {}{}", frame.function, at(frame.source.as_ref()))?;
    }
    writeln!(f, "    help: {}", obstacle.help)
}

fn at(source: Option<&Source>) -> String {
    source.map_or_else(String::new, |source| format!(" at {source}"))
}

fn list(needs: Needs) -> String {
    let mut text = format!("{} bytes of stack", needs.stack);
    for (needed, word) in [
        (needs.recursion, ", recurses"),
        (needs.heap, ", allocates"),
        (needs.output, ", prints"),
    ] {
        if needed {
            text += word;
        }
    }
    text
}

#[cfg(test)]
pub mod tests {
    use falx_image::catalog::{Aspect, Frame, Requirement};
    use falx_image::image::Ptx;

    use super::*;

    pub fn kernel() -> Images {
        let source = |line| {
            Some(Source {
                file: "src/main.rs".into(),
                line,
            })
        };
        let needs = Needs {
            heap: true,
            stack: 48,
            ..Needs::default()
        };
        Images {
            name: "app::main::{closure#0}".into(),
            source: source(12),
            cache_key: String::new(),
            lines: Vec::new(),
            requirements: vec![Requirement {
                aspect: Aspect::Fp64,
                function: "app::area".into(),
            }],
            invalid: None,
            is_site: false,
            stays: None,
            mirrored: None,
            obstacles: vec![Obstacle {
                kind: ObstacleKind::HostOnly,
                what: "the C function `open`".into(),
                help: "do this on the host".into(),
                chain: vec![Frame {
                    function: "app::log".into(),
                    source: source(3),
                }],
                indirect: true,
                behind_detection: false,
            }],
            images: [
                (
                    "cuda",
                    Ok(Code::Ptx(Ptx {
                        strides: false,
                        text: "ret;".into(),
                        holes: Vec::new(),
                        needs,
                    })),
                ),
                ("opencl", Err("a reason".into())),
                ("cpu", Err("it reaches the host".into())),
                (
                    "sim",
                    Ok(Code::Host(Host {
                        entry: 0,
                        level: Level::Baseline,
                        needs,
                        grouping: Grouping::None,
                        lanes: Lanes::None,
                    })),
                ),
            ]
            .map(|(backend, code)| Image {
                backend: backend.into(),
                guard: None,
                code,
            })
            .into(),
        }
    }

    #[test]
    fn a_summary_says_why_a_site_stays() {
        let mut site = kernel();
        let second_line = |it: &Images| Summary(it).to_string().lines().nth(1).map(String::from);
        site.is_site = true;
        assert_eq!(second_line(&site).unwrap(), "  is a parallel iterator");
        site.stays = Some("it can reach x".into());
        assert_eq!(
            second_line(&site).unwrap(),
            "  is a parallel iterator that stays on cpu: it can reach x"
        );
    }

    #[test]
    fn a_summary_has_every_target_and_obstacle() {
        let expected = "\
app::main::{closure#0} at src/main.rs:12
  cuda  4 bytes of PTX, 48 bytes of stack, allocates
  opencl no code: a reason
  cpu   runs as a closure: it reaches the host
  sim   compiled, 48 bytes of stack, allocates
  needs fp64, for app::area
  can reach the C function `open`, through an indirect call
    in app::log at src/main.rs:3
    help: do this on the host
";
        assert_eq!(Summary(&kernel()).to_string(), expected);
    }
}
