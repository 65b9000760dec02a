//! Declaring the inputs that the runtime may write into the code as constants.
//!
//! A *hole* is the operand of a `mov` that otherwise just passes the input on.

use falx_image::image::Hole;
use falx_image::inputs::Input;

use crate::analysis::inputs::worth_fixing;
use crate::llvm::{Module, Opcode, Value};

/// Larger kernels take the driver too long to compile more than once.
const MOST_INSTRUCTIONS: usize = 3000;
/// In the text, these stand round a hole. Its number follows the first.
const OPENING: &str = "/*hole ";
const CLOSING: &str = "/*end*/";

/// Puts a hole after each read of an input that is worth one. Returns those inputs, by number.
pub fn open<'c>(module: &Module<'c>, entry: Value<'c>, is_grouped: bool) -> Vec<Input> {
    if module.instructions().len() > MOST_INSTRUCTIONS {
        return Vec::new();
    }
    let group_size = |read: Value<'c>| {
        let name = |axis: u8| {
            format!(
                "llvm.nvvm.read.ptx.sreg.ntid.{}",
                ["z", "y", "x"][usize::from(axis)]
            )
        };
        (0..3)
            .find(|&axis| is_grouped && read.is_call_to(&name(axis)))
            .map(Input::GroupSize)
    };
    let mut inputs = Vec::new();
    for (read, input) in worth_fixing(entry, group_size, |it| it.is(Opcode::LLVMAddrSpaceCast)) {
        let bits = read.ty().scalar_bits().expect("an input is a number");
        let (number, register) = (inputs.len(), if bits == 32 { 'r' } else { 'l' });
        let text = format!("mov.b{bits} $0, {OPENING}{number}*/$1{CLOSING};");
        let builder = module
            .context
            .before(read.next().expect("it does not end a block"));
        let passed = builder.assembly(
            read.ty(),
            &text,
            &format!("={register},{register}"),
            &[read],
        );
        read.replace_uses(passed);
        passed.set_operand(0, read);
        inputs.push(input);
    }
    inputs
}

/// Finds the holes in the text that was generated, given the `inputs` of [`open`].
pub fn find(text: &str, inputs: &[Input]) -> Vec<Hole> {
    let hole = |(start, _)| {
        let rest: &str = &text[start..];
        let number: usize = rest[OPENING.len()..].split_once('*')?.0.parse().ok()?;
        Some(Hole {
            bytes: start..start + rest.find(CLOSING)? + CLOSING.len(),
            input: *inputs.get(number)?,
        })
    };
    // A file's name is the only text of the user's, and those come after all code.
    let code = text.split("\n\t.file").next().unwrap_or(text);
    code.match_indices(OPENING).filter_map(hole).collect()
}
