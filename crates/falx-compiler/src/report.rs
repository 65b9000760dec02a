//! Warnings about kernels, in rustc's style.

use std::collections::BTreeSet;

use falx_image::catalog::{Images, Obstacle};

/// One cause often leads to many obstacles. `cargo falx inspect` lists them all.
const OBSTACLES_SHOWN: usize = 2;

/// Says which kernels have no GPU code, and which call something that needs the host. A method
/// that needs the host may never be called on a device, so that draws no warning.
pub fn warnings<'a>(kernels: impl Iterator<Item = &'a Images>) -> Vec<String> {
    // Sorted by place, and once for a closure that is launched in several ways.
    let mut all = BTreeSet::new();
    for kernel in kernels {
        let place = kernel.source.as_ref().map(|it| (it.file.clone(), it.line));
        let arrow = (kernel.source.as_ref()).map_or_else(String::new, |it| format!("\n  --> {it}"));
        let name = &kernel.name;
        if let Err(reason) = &kernel.ptx {
            let text = format!(
                "warning: kernel `{name}` cannot run on a GPU{arrow}\n   \
                 = note: {reason}\n   = note: it still runs on `cpu`"
            );
            all.insert((place.clone(), text));
        }
        for obstacle in kernel
            .obstacles
            .iter()
            .filter(|it| !it.indirect)
            .take(OBSTACLES_SHOWN)
        {
            let (what, detail) = (&obstacle.what, detail(obstacle));
            let text = format!("warning: kernel `{name}` can reach {what}{arrow}{detail}");
            all.insert((place.clone(), text));
        }
    }
    all.into_iter().map(|(_, text)| text).collect()
}

fn detail(obstacle: &Obstacle) -> String {
    let mut text = String::new();
    for (index, frame) in obstacle.chain.iter().enumerate() {
        let lead = if index == 0 {
            "= note: from"
        } else {
            "        through"
        };
        text += &format!("\n   {lead} `{}`", frame.function);
        if let Some(source) = &frame.source {
            text += &format!(" at {source}");
        }
    }
    let help = &obstacle.help;
    format!(
        "{text}\n   = note: on any device but `cpu`, a work-item that gets there fails\n   = help: {help}"
    )
}
