//! The flags of `analyze` for a job that is still running.

use super::inputs::Inputs;
use super::output::Output;
use crate::analysis::{Analysis, Loaded};

#[derive(Debug, clap::Args)]
pub struct Flags {}

impl Flags {
    pub fn load(&self, inputs: &Inputs, analysis: &Analysis) -> anyhow::Result<Loaded> {
        inputs.load(analysis)
    }

    /// Where the report goes.
    pub fn output(&self, output: Output) -> Output {
        output
    }
}
