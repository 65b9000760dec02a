//! The numbers that stand for a kernel's source lines while it is compiled and cached.
//!
//! They count the lines in the order in which they were met. An edit that only moves the kernel's code
//! therefore leaves its module and its hash as they were, and changes just these tables.

use std::fmt::Write;

use falx_image::catalog::Source;
use falx_image::image::Ptx;
use memchr::memmem;

/// The line that each number stands for.
#[derive(Default)]
pub struct Numbers {
    /// For instructions. These count from 1, since 0 stands for no line.
    pub instructions: Vec<u32>,
    /// As [`Images::lines`](falx_image::catalog::Images::lines).
    pub locations: Vec<u32>,
}

impl Numbers {
    fn line(&self, number: u32) -> u32 {
        let index = (number as usize).wrapping_sub(1);
        self.instructions.get(index).copied().unwrap_or(0)
    }

    /// Gives its line to a place that was read from an instruction of the module.
    pub fn restore(&self, source: &mut Source) {
        source.line = self.line(source.line);
    }

    /// Gives its line to each directive `.loc FILE LINE COLUMN`, which profilers read. LLVM 23 may end one with
    /// `inlined_at FILE LINE COLUMN`, which has to repeat an earlier one.
    pub fn restore_in_ptx(&self, ptx: &mut Ptx) {
        let old = std::mem::take(&mut ptx.text);
        let (mut copied, mut holes) = (0, ptx.holes.iter_mut().peekable());
        let ends =
            |word: &'static str| memmem::find_iter(old.as_bytes(), word).map(|at| at + word.len());
        let mut places = Vec::from_iter(ends("\t.loc\t").chain(ends(", inlined_at ")));
        places.sort();
        let numbers = places.into_iter().filter_map(|at| {
            let (file, rest) = old[at..].split_once(' ')?;
            let (number, _) = rest.split_once(' ')?;
            let start = at + file.len() + 1;
            Some((start..start + number.len(), number.parse().ok()))
        });
        for (bytes, number) in numbers.chain([(old.len()..old.len(), None)]) {
            while let Some(hole) = holes.next_if(|it| it.bytes.start < bytes.start) {
                let start = ptx.text.len() + hole.bytes.start - copied;
                hole.bytes = start..start + hole.bytes.len();
            }
            ptx.text += &old[copied..bytes.start];
            copied = bytes.start;
            if let Some(number) = number {
                _ = write!(ptx.text, "{}", self.line(number));
                copied = bytes.end;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use falx_image::image::Hole;
    use falx_image::inputs::Input;

    use super::*;

    #[test]
    fn holes_move_with_the_text_when_lines_are_restored() {
        let text = "\t.loc\t1 2 0\n\tmov %r1, A;\n\t.loc\t3 0 0\n\t.loc\t3 1 0, inlined_at 1 2 0\n\tmov %r2, B;\n";
        let hole = |name| Hole {
            bytes: text.find(name).map(|at| at..at + 1).unwrap(),
            input: Input::Range(0),
        };
        let mut ptx = Ptx {
            text: text.into(),
            holes: vec![hole('A'), hole('B')],
            needs: Default::default(),
            strides: false,
        };
        let numbers = Numbers {
            instructions: vec![40, 1234],
            ..Numbers::default()
        };
        numbers.restore_in_ptx(&mut ptx);
        assert_eq!(
            ptx.filled(|_| Some(7)),
            "\t.loc\t1 1234 0\n\tmov %r1, 0x7;\n\t.loc\t3 0 0\n\t.loc\t3 40 0, inlined_at 1 1234 0\n\tmov %r2, 0x7;\n"
        );
    }
}
