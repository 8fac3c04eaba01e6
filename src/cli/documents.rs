//! `ncclscope schema`, `completions` and `man`, which are generated from the types and the flags.

use std::io;

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man as Manual;
use schemars::generate::SchemaSettings;

use super::output::Output;
use crate::jobs::JobsReport;
use crate::report::Report;

/// Print the JSON Schema of `analyze --format json`, or that of `jobs`
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  ncclscope schema -o report.schema.json")]
pub struct Schema {
    /// The command whose JSON it describes
    #[arg(value_enum, default_value_t)]
    command: Described,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
enum Described {
    #[default]
    Analyze,
    Jobs,
}

/// Print a shell's completion script
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  ncclscope completions bash > ~/.local/share/bash-completion/completions/ncclscope")]
pub struct Completions {
    shell: Shell,
    #[command(flatten)]
    output: Output,
}

/// Print the man page
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  ncclscope man | man -l -")]
pub struct Man {
    #[command(flatten)]
    output: Output,
}

impl Schema {
    pub fn run(self) -> anyhow::Result<u8> {
        let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
        let schema = match self.command {
            Described::Analyze => generator.into_root_schema_for::<Report>(),
            Described::Jobs => generator.into_root_schema_for::<JobsReport>(),
        };
        self.output.write_json(&schema).map(|()| 0)
    }
}

impl Completions {
    pub fn run(self, mut program: Command) -> anyhow::Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "ncclscope", &mut script);
        self.output.write(script).map(|()| 0)
    }
}

impl Man {
    /// One page, with a section for each command.
    pub fn run(self, program: Command) -> anyhow::Result<u8> {
        let mut program = program.disable_help_subcommand(true);
        program.build();
        let manual = Manual::new(program.clone());
        let mut page = Vec::new();
        manual.render_title(&mut page)?;
        manual.render_name_section(&mut page)?;
        manual.render_synopsis_section(&mut page)?;
        manual.render_options_section(&mut page)?;
        let mut page = String::from_utf8(page)?;
        for command in program.get_subcommands() {
            page += &section(command)?;
        }
        self.output.write(page + ENVIRONMENT).map(|()| 0)
    }
}

const ENVIRONMENT: &str = "\
.SH ENVIRONMENT
.TP
.B NO_COLOR
Turns colour off. So does output that is not a terminal, unless CLICOLOR_FORCE is set.
.SH FILES
.TP
.B ncclscope.toml
What is normal at this site. Read from the working folder by analyze, jobs, bandwidth, diff and render.
";

fn section(command: &Command) -> io::Result<String> {
    let manual = Manual::new(command.clone());
    let mut body = Vec::new();
    manual.render_synopsis_section(&mut body)?;
    manual.render_options_section(&mut body)?;
    let body = String::from_utf8_lossy(&body).replace(".SH ", ".SS ");
    let literal = |text: String| -> String {
        text.lines().map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-"))).collect()
    };
    let [about, examples] = [command.get_about(), command.get_after_help()]
        .map(|text| text.map_or(String::new(), |text| literal(text.to_string())));
    Ok(format!(".SH \"COMMAND: {}\"\n{about}{body}.PP\n.nf\n{examples}.fi\n", command.get_name()))
}
