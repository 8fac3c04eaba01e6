//! The flags of `analyze` for a job that is still running.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::inputs::Inputs;
use super::{CANNOT_WORK, complain};
use crate::analysis::{Analysis, Loaded};
use crate::follow::{self, News, Options, tee};
use crate::input::Input;
use crate::report::{self, TextOptions};

/// Set for the process that analyzes what `--tee` passes through.
const BEHIND_TEE: &str = "_NCCLSCOPE_BEHIND_TEE";
const SAME_SIGNAL_WITHIN: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Watch growing files, folders or a pipe, and print findings to standard error as they become known;
    /// the report comes when the pipe ends, or on Ctrl-C
    #[arg(short, long)]
    follow: bool,
    /// Also print findings that rest on absence, once NCCL has said nothing new for this long
    #[arg(long, value_name = "SECONDS", requires = "follow", value_parser = parse_seconds)]
    stall: Option<Duration>,
    /// Copy standard input to standard output unchanged; the report goes to standard error or -o
    #[arg(long)]
    tee: bool,
}

impl Flags {
    pub fn load(&self, inputs: &Inputs, analysis: &Analysis) -> anyhow::Result<Loaded> {
        if !self.follow && !self.tee {
            return inputs.load(analysis);
        }
        anyhow::ensure!(
            !self.tee || !io::stdin().is_terminal(),
            "--tee needs a job: `JOB 2>&1 | ncclscope analyze --tee`"
        );
        let analysis = if self.tee { analysis.clone().input(Input::Stdin) } else { analysis.clone() };
        // Behind --tee, Ctrl-C arrives as the end of input, after all that was passed through.
        let stop = on_interrupt().context("cannot handle signals")?;
        let stop = if self.tee { Arc::default() } else { stop };
        let options = Options { is_live: self.follow, stall: self.stall };
        Ok(follow::follow(&analysis, options, &stop, &mut tell)?)
    }
}

/// Does the work of `--tee` if the arguments ask for it. This comes before they are parsed, so that not even a
/// mistyped flag breaks the job's pipe.
pub fn tee_if_asked() -> Option<u8> {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let has = |word: &str| {
        arguments.iter().take_while(|&argument| argument != "--").any(|argument| argument == word)
    };
    let is_asked = has("analyze") && has("--tee") && !has("--help") && !has("-h");
    if !is_asked || env::var_os(BEHIND_TEE).is_some() || io::stdin().is_terminal() {
        return None;
    }
    let mut analyst = Command::new(env::current_exe().unwrap_or_else(|_| "ncclscope".into()));
    analyst.args(&arguments).env(BEHIND_TEE, "1");
    let problem = match tee::pass_through(analyst, on_interrupt().unwrap_or_default(), complain) {
        Ok(status) => match status.code().and_then(|code| u8::try_from(code).ok()) {
            Some(code @ 0..=4) => return Some(code),
            _ => status.to_string(),
        },
        Err(error) => error.to_string(),
    };
    complain(&format!("the analysis failed ({problem}); the job's output was passed through"));
    Some(CANNOT_WORK)
}

/// A flag that Ctrl-C or SIGTERM sets. A later signal ends the process, but not one that comes at once:
/// `timeout` and schedulers signal both a process and its group.
fn on_interrupt() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::<AtomicBool>::default();
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let flag = stop.clone();
    thread::Builder::new().spawn(move || {
        let mut first = None;
        for signal in &mut signals {
            flag.store(true, Ordering::Relaxed);
            if first.get_or_insert_with(Instant::now).elapsed() > SAME_SIGNAL_WITHIN {
                let _ = emulate_default_handler(signal);
            }
        }
    })?;
    Ok(stop)
}

fn tell(news: News<'_>) {
    match news {
        News::Notice(notice) => complain(&notice),
        News::Finding(finding) => {
            let text = report::finding_text(finding, TextOptions::default());
            let _ = writeln!(anstream::stderr(), "{}", text.trim_start_matches('\n'));
        }
    }
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|seconds| !seconds.is_zero()).ok_or("expected a number of seconds above 0")
}
